import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { tensor } from '../../src/index.js';
import { load, save } from '../../src/io/index.js';
import { adamW, parseNet, parseSolver, sgd } from '../../src/nn/index.js';
import { temporaryFolder } from '../package/support.js';
import { assertClose } from '../graph/support.js';
import { bitsOf, bySlope, smallRun, weightOf } from './support.js';

const path = join(temporaryFolder(), 'checkpoint.safetensors');
const KEY = 'demitensor.checkpoint';
const fixture = (name: string) => readFileSync(new URL(`fixtures/${name}.safetensors`, import.meta.url));
const withMomentum = (w = tensor([0, 0])) =>
  bySlope(w, { optimizer: sgd({ rate: 0.5, momentum: 0.5 }), lossScale: { initial: 4, growthInterval: 2 } });

for (const policy of [
  {},
  { dtype: 'float16', lossScale: { initial: 2 ** 20, growthInterval: 3 } },
  { dtype: 'bfloat16', masterWeights: false },
]) {
  it(`goes on with the same bits under ${JSON.stringify(policy)}`, async () => {
    const [whole, first, second] = [smallRun(policy), smallRun(policy), smallRun({ ...policy, seed: 99 })];
    const results = whole.runTo(20);
    first.runTo(7);
    await first.trainer.save(path, { metadata: { note: 'é' } });
    second.runTo(3);
    assert.equal((await second.trainer.restore(path)).metadata.note, 'é');
    assert.deepEqual(second.runTo(20), results.slice(7));
    assert.deepEqual(second.bits(), whole.bits());
    assert.equal(
      results.slice(7).some(({ skipped }) => skipped),
      policy.dtype === 'float16',
    );
  });
}

it('opens version 1 of sgd with a loss scale', async () => {
  // From [8, 16], after one step with the gradient [2, 4] and the seed 1.
  const trainer = withMomentum();
  await trainer.restore(fixture('checkpoint-v1'));
  assert.deepEqual([weightOf(trainer), trainer.steps, trainer.seed, trainer.lossScale], [[7, 14], 1, 1, 4]);
  trainer.step(tensor([2, 4]));
  assert.deepEqual([weightOf(trainer), trainer.lossScale], [[5.5, 11], 8]);
});

const net = parseNet('layer { type: "Input" top: "data" input_param { shape { dim: 1 } } }');
const solverOf = (text: string) => parseSolver(`base_lr: 0.5 momentum: 0.5 ${text}`, net).trainerOptions.optimizer;

// Python's safetensors wrote these from the documented layout: [8, 16] after one step with the gradient [2, 4].
// Under a steady gradient, each of Adam's steps is as long as the rate.
for (const [name, options, next] of [
  ['adamw', { optimizer: adamW({ rate: 0.5, betas: [0.5, 0.75], weightDecay: 0 }) }, [7, 15]],
  ['caffe-adam', { optimizer: solverOf('type: "Adam" momentum2: 0.75') }, [7, 15]],
  ['caffe-sgd-bfloat16', { optimizer: solverOf(''), dtype: 'bfloat16', masterWeights: false }, [5.5, 11]],
] as const) {
  it(`reads and writes version 1 of ${name}`, async () => {
    const [slope, file] = [tensor([2, 4]), fixture(`${name}-v1`)];
    const [writer, reader] = [
      [8, 16],
      [0, 0],
    ].map((w) => bySlope(tensor(w), { ...options, state: { count: tensor([3n]) } }));
    writer.step(slope);
    await writer.save(path);
    const [ours, theirs] = (await Promise.all([load(path), load(file)])).map(({ tensors, metadata }) => [
      bitsOf(tensors).sort(),
      JSON.parse(metadata[KEY] as string),
    ]);
    assert.deepEqual(ours, theirs);
    await reader.restore(file);
    reader.step(slope);
    assertClose(reader.params.get('w')!.to('float32'), tensor([...next]), 1e-6);
  });
}

it('starts from its initial loss scale after a checkpoint that had none', async () => {
  await bySlope(tensor([0, 0]), { optimizer: sgd({ rate: 1, momentum: 0.5 }) }).save(path);
  const trainer = withMomentum();
  await trainer.restore(path);
  assert.equal(trainer.lossScale, 4);
});

it('refuses the checkpoint of another run, and then changes nothing', async () => {
  await withMomentum(tensor([5, 6])).save(path);
  const { tensors, metadata } = await load(path);
  const record = (changes) => ({ [KEY]: JSON.stringify({ ...JSON.parse(metadata[KEY] as string), ...changes }) });
  for (const [own, ownMetadata, message] of [
    [tensors, {}, /is not a checkpoint/],
    [tensors, { [KEY]: '{' }, /not JSON/],
    [tensors, record({ version: 2 }), /of version 2, and this demitensor reads version 1/],
    [tensors, record({ optimizer: 'adamW' }), /optimiser "adamW"/],
    [tensors, record({ steps: -1 }), /-1 for steps/],
    [new Map([...tensors].slice(0, 1)), metadata, /no tensor "optimizer\/momentum\/w"/],
    [new Map([...tensors, ['extra', tensor(1)]]), metadata, /"extra".*no part of/],
    [new Map([...tensors, ['w', tensor([1, 2, 3])]]), metadata, /\[3\].*\[2\]/],
  ] as const) {
    await save(path, own, { metadata: ownMetadata });
    const trainer = withMomentum();
    await assert.rejects(trainer.restore(path), { message });
    assert.deepEqual(weightOf(trainer), [0, 0]);
  }
});

it('takes no step while it is saving', async () => {
  const trainer = withMomentum();
  const saving = trainer.save(path);
  assert.throws(() => trainer.step(tensor([1, 1])), /save has not finished/);
  await saving;
});
