/** Whole programs and their gradients, against the CPU in float64. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  attention,
  categorical,
  lengthMask,
  linear,
  ones,
  prepare,
  quantize,
  rotary,
  tensor,
  valueAndGrad,
  zeros,
  type Tensor,
} from '../../src/index.js';
import { Context, crossEntropy, layers, parseNet } from '../../src/nn/index.js';
import { CASES, inputsOf } from '../graph/cases.js';
import { randomProgram } from '../graph/programs.js';
import { assertClose, assertCloseAtUnitScale, uniform } from '../graph/support.js';
import { seeded } from '../support/random.js';
import { ALL, BARE, onGpu, run, SEED, some } from './support.js';

const as = (dtype: string) => (x: Tensor) => x.to(dtype);

onGpu('graphs', (gpu, limited) => {
  const bare = limited(BARE);
  const random = seeded(SEED);

  for (const each of new Set([
    ...some(CASES, 16),
    ...CASES.filter(({ name }) => /^(conv2d|maxPool2d) of/.test(name)),
  ])) {
    it(`the gradient of ${each.name}`, async () => {
      // With the usual inputs, this one's terms cancel to 1/1483 of their sizes, and one rounding of theirs is past the bound.
      const inputs = inputsOf(each, each.name.startsWith('layerNorm over two axes') ? 2 : 1).map(as('float32'));
      const fn = (...params: Tensor[]) =>
        valueAndGrad((own: Tensor[]) =>
          each
            .run(...own)
            .tanh()
            .sum(),
        )(params).flat();
      const expected = fn(...inputs.map(as('float64')));
      (await run(gpu, fn, ...inputs)).forEach((actual, at) =>
        assertClose(actual, expected[at].to('float32'), 2e-5, `result ${at}`),
      );
    });
  }

  it('random programs', async () => {
    for (let seed = 1000 * SEED; seed < 1000 * SEED + (ALL ? 150 : 8); seed++) {
      const own = seeded(seed);
      const shape = own.pick([[], [19], [0, 3], [4, 4], [5, 7], [33, 1], [2, 3, 5], [70, 64]]);
      const inputs = [shape, shape, shape.slice(1)].map((each) => uniform(own, each).to('float32'));
      const program = randomProgram(seed, own.integer(1, 12));
      const expected = program(...inputs);
      (await run(own.pick([gpu, bare]), program, ...inputs)).forEach((actual, at) =>
        assertCloseAtUnitScale(actual, expected[at], 1e-4, `seed ${seed}`),
      );
    }
  });

  it('update, at a position that is a tensor', async () => {
    const fn = (x: Tensor, at: Tensor) => x.update(tensor([[7, 8]]), { axis: 1, at });
    const at = (place: number) => tensor(place, { dtype: 'int32' });
    assert.deepEqual((await run(gpu, fn, ones([1, 4]), at(1))).toArray(), [[1, 7, 8, 1]]);
    await assert.rejects(run(gpu, fn, ones([1, 4]), at(3)), { code: 'INDEX_OUT_OF_RANGE' });
  });

  it('a prepared weight, uploaded or captured', async () => {
    const [x, weight] = [
      [3, 96],
      [20, 96],
    ].map((shape) => uniform(random, shape).to('float32'));
    const prepared = prepare(quantize(weight, 'q4_0'));
    const expected = linear(x, prepared);
    assertClose(await run(gpu, (own) => linear(x, own), gpu.upload(prepared)), expected, 1e-5);
    assertClose(await run(gpu, (input) => linear(input, prepared), x), expected, 1e-5);
  });

  it('a step of decoding over a cache of q8_0', async () => {
    const [query, rows] = [
      [4, 1, 32],
      [2, 9, 32],
    ].map((shape) => uniform(random, shape).to('float32'));
    const cache = quantize(rows, 'q8_0');
    const fn = (length: Tensor) => {
      const mixed = attention(rotary(query, { at: length }), cache, cache, { length, causal: true });
      return mixed.gather(categorical(mixed, { seed: 1 }).reshape([4, 1, 1]));
    };
    const length = tensor(6, { dtype: 'int32' });
    assertClose(await run(gpu, fn, length), fn(length), 1e-3);
  });

  it('a donated cache is written in place, unless another tensor shows it', async () => {
    const at = (place: number) => tensor(place, { dtype: 'int32' });
    const append = gpu.compile(
      (cache: Tensor, place: Tensor) => cache.update(ones([2, 1, 2]), { axis: 1, at: place }),
      { donate: [0] },
    );
    const first = gpu.upload(zeros([2, 50_000, 2], { dtype: 'float16' }));
    const kept = gpu.upload(first);
    let cache = append(first, at(0));
    const held = () => gpu.info().usedBytes + gpu.info().idleBytes;
    const before = held();
    for (const place of [1, 3]) cache = append(cache, at(place));
    assert.ok(held() - before < cache.byteLength);
    assert.deepEqual(
      (await cache.read())
        .slice(0, 5, { axis: 1 })
        .sum({ axis: [0, 2] })
        .toArray(),
      [4, 4, 0, 4, 0],
    );
    assert.equal((await kept.read()).sum().item(), 0);
    await assert.rejects(first.read(), { code: 'BUFFER_GONE' });
    await assert.rejects(append(cache, at(50_000)).read(), { code: 'INDEX_OUT_OF_RANGE' });
  });

  it('a chain of more tensors than a shader can bind', async () => {
    const inputs = Array.from({ length: 20 }, (_, at) => tensor([at, 1]));
    assert.deepEqual((await run(bare, (all) => all.reduce((sum, x) => sum.add(x)), inputs)).toArray(), [190, 20]);
  });

  it("drops the CPU's values in a model with dropout, for each kind of seed", async () => {
    const model = layers.sequential([layers.dropout('first', 0.5), layers.dropout('second', 0.5)]);
    const group = { rank: 1, size: 2 };
    const fn = (x, seed) => model.apply(x, new Context({ params: {}, training: true, seed, group }));
    for (const seed of [2 ** 40 + 1, tensor(7, { dtype: 'int32' })]) {
      const expected = fn(ones([3, 50]), seed);
      assert.deepEqual(new Set(expected.toFloat32Array()), new Set([0, 4]));
      assertClose(await run(gpu, fn, ones([3, 50]), seed), expected, 0);
    }
  });

  it("crops and mirrors a net's images as the CPU does", async () => {
    const net = parseNet(
      'layer { type: "Data" top: "data" data_param { batch_size: 6 } transform_param { crop_size: 2 mirror: true } }',
      { sampleShape: [1, 5, 4] },
    );
    const data = uniform(random, [6, 1, 5, 4]).to('float32');
    const fn = (own) => net.apply({ data: own }, new Context({ params: {}, training: true, seed: 1 })).get('data')!;
    assertClose(await run(gpu, fn, data), fn(data), 0);
  });

  it('trains a small transformer whose weights never leave the device', async () => {
    const [tokens, lengths, labels] = [
      [
        [3, 1, 4, 1, 5, 9],
        [2, 6, 5, 3, 0, 0],
      ],
      [6, 4],
      [1, 2],
    ].map((values) => tensor(values, { dtype: 'int32' }));
    const loss = ({ table, mix, head }) => {
      const x = table.take(tokens).layerNorm();
      const [q, k, v] = linear(x, mix).split(3, { axis: -1 });
      const attended = attention(q, k, v, { causal: true, mask: lengthMask(lengths, 6).reshape([2, 1, 6]) });
      return crossEntropy(linear(x.add(attended).gelu().mean({ axis: 1 }), head), labels, { ignoreLabel: -100 });
    };
    const step = (params) => {
      const [value, gradients] = valueAndGrad(loss)(params);
      return [
        value,
        Object.fromEntries(Object.keys(params).map((key) => [key, gradients[key].mulAdd(-0.2, params[key])])),
      ];
    };
    const [table, mix, head] = [
      [10, 8],
      [24, 8],
      [3, 8],
    ].map((shape) => uniform(random, shape, -0.5, 0.5).to('float32'));
    let [onHost, onDevice] = [{ table, mix, head }, gpu.upload({ table, mix, head })];
    const compiled = gpu.compile(step);
    for (let round = 0; round < 5; round++) {
      const results = [compiled(onDevice), step(onHost)];
      assertClose(await results[0][0].read(), results[1][0], 1e-5, `step ${round}`);
      [onDevice, onHost] = results.map((result) => result[1]);
    }
    assertClose(await onDevice.table.read(), onHost.table, 1e-5);
  });
});
