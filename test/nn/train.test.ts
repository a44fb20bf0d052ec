/** `train` as a program calls it. The command's tests cover its files and its settings. */
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { load } from '../../src/io/index.js';
import { train, type Group, type TrainOptions, type TrainStep } from '../../src/nn/index.js';
import { folderWith } from '../io/files.js';

const NET = `
  layer { name: "in" type: "Data" top: "data" top: "label" data_param { batch_size: 2 } }
  layer { name: "out" type: "InnerProduct" bottom: "data" top: "out" inner_product_param { num_output: 2 bias_term: false } }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" }`;
const [net, solver] = [new Blob([NET]), new Blob(['base_lr: 1 test_interval: 2 solver_mode: GPU'])];
const samples = new File(['label,x\n0,-1\n1,1\n'], 'samples.csv');
const run = (options: TrainOptions) => train(net, solver, { train: samples, steps: 4, ...options });
const assertNear = (actual: unknown, expected: number) =>
  assert.ok(Math.abs(Number(actual) - expected) < 1e-5, `${actual} is not ${expected}`);

it('takes the steps of gradient descent, and tells of each', async () => {
  // The weights are -w and w, so each sample's loss is log(1 + exp(-2w)), and w grows by the chance of the wrong class.
  const weights = [0];
  for (let step = 0; step < 4; step++) weights.push(weights[step] + 1 / (1 + Math.exp(2 * weights[step])));
  const losses = weights.map((w) => Math.log1p(Math.exp(-2 * w)));
  const [steps, counts]: [TrainStep[], number[][]] = [[], []];
  const report = await run({
    test: samples,
    out: folderWith(),
    onStep: (step) => steps.push(step),
    onProgress: ({ stage, done, total }) => stage === 'steps' && counts.push([done, total]),
  });
  assert.deepEqual(
    counts,
    [0, 1, 2, 3, 4].map((done) => [done, 4]),
  );
  assert.deepEqual(
    steps.map(({ step, steps }) => [step, steps]),
    counts,
  );
  steps.slice(1).forEach(({ loss }, at) => assertNear(loss, losses[at]));
  assert.match(steps[0].warnings!.join(), /solver_mode/);
  assertNear(steps[2].test!.loss, losses[2]);
  assert.deepEqual([report.tests, report.iterations, report.accuracy], [[steps[2].test], 4, 1]);
  assertNear(report.loss, losses[4]);
  assertNear((await load(report.model!)).tensors.get('out.weight')!.to('float32').max().item(), weights[4]);
});

it('saves a checkpoint when it is stopped, and goes on to the same bits', async () => {
  const [out, stop] = [folderWith(), new AbortController()];
  const onStep = ({ step }: TrainStep) => step === 2 && stop.abort(new Error('enough'));
  await assert.rejects(run({ out, signal: stop.signal, onStep }), /enough/);
  assert.deepEqual(readdirSync(out), ['checkpoint.safetensors']);
  assert.equal((await run({ out, resume: true })).resumedAt, 2);
  const { model } = await run({ out: folderWith() });
  assert.deepEqual(readFileSync(join(out, 'model.safetensors')), readFileSync(model!));
});

it("leaves an earlier run's checkpoint when it is stopped before its first step", async () => {
  const [out, stop] = [folderWith(), new AbortController()];
  const { checkpoint } = await run({ out });
  const before = readFileSync(checkpoint!);
  const onStep = () => stop.abort(new Error('enough'));
  await assert.rejects(run({ out, force: true, signal: stop.signal, onStep }), /enough/);
  assert.deepEqual(readFileSync(checkpoint!), before);
});

it('takes switches that are off with no folder', async () => {
  assert.equal((await run({ resume: false, force: false })).iterations, 4);
});

it('stops when another rank is stopped', async () => {
  // It stands for a second rank whose every value is 1, as its flags are once it has been stopped.
  const group: Group = {
    rank: 0,
    size: 2,
    broadcast() {},
    average: (tensors) => tensors.forEach((each) => each.add(1).div(2, { out: each })),
  };
  await assert.rejects(run({ group }), { name: 'AbortError' });
});

it('names what is wrong with its options, in the words of a program', async () => {
  for (const [options, message] of [
    [{ maxIter: 3 }, /unknown option "maxIter"/],
    [{ steps: -1 }, /steps must be an integer/],
    [{ steps: undefined }, /add max_iter, or give the option steps$/],
    [{ resume: true }, /the option resume does nothing without the option out/],
    [{ gradientDtype: 'bfloat16' }, /without the option group/],
    [{ out: 3 }, /out must be the path of a folder/],
    [{ dtype: 'int8' }, /dtype must be one of/],
    [{ sampleShape: [2, 2] }, /the option sampleShape: \[2, 2\] does not fit/],
    [{ train: undefined }, /give the option train,/],
  ] as const)
    await assert.rejects(run(options as TrainOptions), { name: 'DemitensorError', message });
});
