import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { COMMAND_USERS } from '../../src/cli/audience.js';
import { setAudience } from '../../src/core/audience.js';
import { checkResumable } from '../../src/interop/caffe/training/settings.js';
import { times } from '../../src/core/numbers.js';
import { folderWith, takeApart } from '../io/files.js';
import { seeded } from '../support/random.js';
import { commandAfter, fails, reportOf, start } from './command.js';
import { posix } from '../support/systems.js';

setAudience(COMMAND_USERS);

const NET = `name: "\\033[2J"
  layer { name: "in" type: "Data" top: "data" top: "label" data_param { batch_size: 8 } }
  layer { name: "drop" type: "Dropout" bottom: "data" top: "dropped" dropout_param { dropout_ratio: 0.1 } }
  layer { name: "../out" type: "InnerProduct" bottom: "dropped" top: "out"
          inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" }`;

/** The classes lie far apart, and the last `wrong` rows have the other's label. */
function table(rows: number, wrong = 0) {
  const random = seeded(rows);
  const lines = times(
    rows,
    (row) => `${(row + Number(row >= rows - wrong)) % 2},${row % 2 ? 9 : -9},${random.integer(-2, 2)}`,
  );
  return ['label,x,y', ...lines].join('\n');
}

const FILES = {
  net: NET,
  solver:
    'base_lr: 0.01 momentum: 0.9 lr_policy: "inv" gamma: 0.01 power: 1\nsolver_mode: GPU max_iter: 40 test_interval: 15 display: 5',
  'train.csv': table(50),
  'test.csv': table(20, 3),
};
const TRAIN = 'train net solver --train train.csv';
const SETTINGS_V1 = '{"version":1,"batchSize":8,"rows":50,"dtype":"float32","lossScale":true}';

/** Compiling takes most of a short run, and this backend does that soonest. */
const ON_WASM = 'process.env.DEMITENSOR_BACKEND = "wasm";';
const onWasm = commandAfter(ON_WASM);

const progressIn = (folder: string) =>
  JSON.parse(takeApart(join(folder, 'run/checkpoint.safetensors')).metadata['demitensor.checkpoint']);

/** Sends the signal once the run has reported twice. It would not end by itself. */
function stopped(folder: string, line: string, signal: NodeJS.Signals) {
  const { child, ended } = start(folder, `${line} --max-iter 1000000000`, onWasm);
  let seen = '';
  child.stderr.on('data', (text) => (seen += text).split('Step').length > 2 && !child.killed && child.kill(signal));
  return ended;
}

describe('train', { concurrency: 2 }, () => {
  it('goes on after kill -9 and Ctrl-C with the bits of a run that never stopped', posix, async () => {
    // Wrong labels keep the gradients from dying out, so that every step matters.
    const folder = folderWith({ ...FILES, 'train.csv': table(50, 15) });
    const line = `${TRAIN} --dtype fp16 --no-master-weights --checkpoint-every 3`;
    assert.equal((await stopped(folder, `${line} --out run`, 'SIGKILL')).signal, 'SIGKILL');
    const killedAt = progressIn(folder).steps;
    writeFileSync(join(folder, 'run/checkpoint.safetensors.0123abcd.partial'), 'torn');

    const { signal, stderr } = await stopped(folder, `${line} --out run --resume`, 'SIGINT');
    const { steps, updates } = progressIn(folder);
    assert.equal(signal, 'SIGINT');
    assert.match(stderr.replaceAll(',', ''), new RegExp(`Stopped after step ${steps}; --resume goes on`));
    assert.ok(killedAt > 0 && steps > killedAt);
    assert.ok(updates < steps, 'some steps overflowed, so the loss scale matters');

    const [resumed] = await Promise.all(
      ['run --resume', 'whole'].map(
        (out) => start(folder, `${line} --max-iter ${steps + 20} --json --out ${out}`, onWasm).ended,
      ),
    );
    assert.equal(JSON.parse(resumed.stdout).resumedAt, steps);
    const contentsOf = (out: string) =>
      readdirSync(join(folder, out)).map((name) => [name, readFileSync(join(folder, out, name))]);
    assert.deepEqual(contentsOf('run'), contentsOf('whole'));
  });

  it("refuses to train as one of srun's tasks, each of which would write the output", async () => {
    const folder = folderWith(FILES);
    const task = commandAfter('process.env.SLURM_STEP_NUM_TASKS=3');
    const { status, stderr } = await start(folder, `${TRAIN} --out run`, task).ended;
    assert.deepEqual([status !== 0, readdirSync(folder).includes('run')], [true, false]);
    assert.match(stderr, /one of 3 processes.*--mpi/);
  });

  it('names a weight that does not fit --fake-quantize, and leaves it out with --keep', async () => {
    const [folder, line] = [folderWith(FILES), `${TRAIN} --max-iter 2 --fake-quantize q4_0`];
    assert.match((await start(folder, line).ended).stderr, /\.weight" has rows of \d+.*--keep/);
    assert.equal((await reportOf(folder, `${line} --keep *.weight`)).iterations, 2);
  });

  it('reports as JSON, saves the model, and keeps it from other runs', async () => {
    const folder = folderWith(FILES);
    const report = await reportOf(folder, `${TRAIN} --test test.csv --out run`);
    const { accuracy, iterations, parameters, dtype, evaluatedOn, warnings, model, tests, curve } = report;
    assert.deepEqual(
      { accuracy, iterations, parameters, dtype, evaluatedOn, warnings, model },
      {
        accuracy: 17 / 20,
        iterations: 40,
        parameters: 2 * 2 + 2,
        dtype: 'float32',
        evaluatedOn: 'test',
        warnings: ['solver: line 2: solver_mode is ignored'],
        model: join('run', 'model.safetensors'),
      },
    );
    assert.deepEqual(
      tests.map(({ step }) => step),
      [15, 30],
    );
    assert.deepEqual([curve.length, curve.at(-1)], [40, { step: 40, loss: report.trainLoss }]);
    const fields =
      `version net dtype parameters batchSize ranks lossScale evaluatedOn warnings iterations resumedAt skipped
      seconds trainLoss loss accuracy outputs curve tests checkpoint model`.split(/\s+/);
    assert.deepEqual([report.version, fields.filter((field) => !(field in report))], [1, []]);
    assert.equal(takeApart(join(folder, report.checkpoint)).metadata['demitensor.train'], SETTINGS_V1);
    const saved = () => takeApart(join(folder, model)).tensors;
    const before = saved();
    assert.deepEqual([...before.keys()], ['../out.weight', '../out.bias']);

    await fails(folder, `${TRAIN} --out run`, /exists already; --resume goes on from it, and --force/);
    await fails(
      folder,
      `${TRAIN} --out run --resume --batch-size 4`,
      /batches of 8 from 50 rows, but this run has batches of 4/,
    );
    assert.deepEqual(saved(), before);
  });

  it("reads version 1 of a checkpoint's settings, and no later one", () => {
    const now = { batchSize: 8, rows: 50, dtype: 'float16', lossScale: false };
    const check = (text: string) => checkResumable('c', { 'demitensor.train': text }, now);
    assert.deepEqual(check(SETTINGS_V1), ['c was trained in float32, and goes on in float16 --no-loss-scale']);
    assert.throws(() => check('{"version":2}'), { code: 'UNSUPPORTED_FORMAT', message: /version 2.*upgrade/ });
  });

  it("shows a bar and a curve on a terminal, and a net's name as text", async () => {
    const dummy =
      'type: "DummyData" top: "data" top: "label" dummy_data_param { shape { dim: [8, 2] } data_type: FLOAT }';
    const folder = folderWith({
      net: NET.replace(/type: "Data".*\} (?=\})/, dummy),
      solver: `${FILES.solver} data_type: BF16`,
    });
    const onTerminal = commandAfter(`${ON_WASM} process.stderr.isTTY = true; process.env.TERM = "xterm"`);
    const { status, stdout, stderr } = await start(folder, 'train net solver', onTerminal).ended;
    assert.equal(status, 0);
    assert.match(stderr, /^Warning: solver: line 2: solver_mode is ignored\n[^]*Training \[-+\] 0 of 40/);
    assert.match(stdout, /^Training loss, from step 1 to 40\n( +[\d.]+ ?[┤┼].*\n){9,}\n/);
    assert.match(stdout, /\n\\u001b\[2J: 6 parameters in bfloat16 and float32, 40 steps of 8 samples/);
    assert.match(stdout, /\nOn a made-up batch: loss 0\.\d+, accuracy \d+\.\d\d%\nNothing was saved/);
  });
});

it('train takes a solver that holds its net, an iter_size, and weights to start from', async () => {
  const held = (net: string) => `base_lr: 0.01 iter_size: 3 max_iter: 20 net_param { ${net} }`;
  const folder = folderWith({
    ...FILES,
    both: held(NET),
    wider: held(NET.replace('num_output: 2', 'num_output: 3')),
    renamed: held(NET.replace('../out', 'other')),
  });
  const first = await reportOf(folder, 'train both --train train.csv --out run');
  assert.deepEqual([first.batchSize, first.accuracy, first.warnings], [24, 1, []]);
  const from = '--train train.csv --weights run/model.safetensors --max-iter 0 --seed 9';
  assert.equal((await reportOf(folder, `train both ${from}`)).loss, first.loss);
  await fails(folder, `train wider ${from}`, /weight" has shape \[2, 2\], but the net needs \[3, 2\]/);
  await fails(folder, `train renamed ${from}`, /has none of the net's variables/);
});
