import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { linear, tensor } from 'demitensor';
import { load, save } from 'demitensor/io';
import { digits } from '../../demo/data.js';
import { ROOT } from '../../scripts/setup.js';
import { temporaryFolder } from './support.js';

const folder = temporaryFolder();

/** As npm runs it for a user who is in `folder`. */
function demo(...args) {
  const env = { ...process.env, INIT_CWD: folder };
  return spawnSync(process.execPath, ['--import', 'tsx', 'demo/main.ts', ...args], {
    cwd: ROOT,
    env,
    encoding: 'utf8',
  });
}

/** Its cells in each table. */
const rowsOf = (stdout, dtype) =>
  stdout
    .split('\n')
    .map((line) => line.split(/ *│ */).slice(1, -1))
    .filter(([format]) => format === dtype)
    .map((cells) => cells.slice(1));

it('the demo searches the digits, narrows a model of them, saves it, and names the next command', async () => {
  const { stdout } = demo();
  assert.match(stdout, /Alpaydin.*1797 x 64\nBackend: \w+/);
  const [[searched, trained], [rotated], [, blocks]] = ['float32', 'rq4', 'q4_0'].map((dtype) => rowsOf(stdout, dtype));
  // The layers have 128 x 64 and 10 x 128 weights, and q4_0 takes 18 bytes for 32.
  assert.deepEqual(
    [searched.slice(0, 2), trained.slice(0, 2), blocks[0]],
    [['460,032', '100%'], ['37,888', '0%'], '5,328'],
  );
  // NumPy and ml_dtypes find 99.69% and 97.45% of the neighbours, for the same 1,000 queries. The second may round either way.
  const [[halves], [brains, narrowed]] = ['float16', 'bfloat16'].map((dtype) => rowsOf(stdout, dtype));
  assert.deepEqual(halves.slice(0, 2), ['230,016', '99.7%']);
  assert.match(brains[1], /^97\.[45]%$/);
  assert.ok(parseFloat(rotated[1]) > 90 && parseFloat(trained[2]) > 96 && parseFloat(blocks[2]) > 95, stdout);
  assert.match(stdout, /npx demitensor convert \S+ smol.gguf --to q4_k_m\n$/);

  const { tensors } = await load(join(folder, /inspect (.+) --stats/.exec(stdout)![1]));
  const dense = (x, name) => linear(x, tensors.get(`${name}.weight`), { bias: tensors.get(`${name}.bias`) });
  const { rows, labels } = digits();
  const guesses = dense(dense(rows, 'hidden').relu(), 'output').argmax({ axis: 1 }).toArray();
  assert.deepEqual([...new Set(Array.from(tensors.values(), ({ dtype }) => dtype))], ['bfloat16']);
  assert.ok(labels.filter((label, row) => label === guesses[row]).length > 0.98 * labels.length);

  // The printed accuracy, worked out again in plain numbers. Only the saved biases differ, by a rounding to 8 bits.
  const layer = (x: number[], name: string, push: (unit: number) => number) => {
    const [weight, bias] = ['weight', 'bias'].map((part) => tensors.get(`${name}.${part}`).toFloat64Array());
    return Array.from(bias, (own: number, unit) =>
      x.reduce(
        (sum, value, at) => sum + value * weight[unit * x.length + at],
        own + push(unit) * Math.abs(own) * 2 ** -8,
      ),
    );
  };
  const unseen = (rows.toArray() as number[][])
    .map((image, row) => ({ image, label: labels[row] }))
    .filter((_, row) => row % 5 === 0);
  const outputs = tensors.get('output.weight').toArray() as number[][];
  const [least, most] = [-1, 1].map(
    (favour) =>
      unseen.filter(({ image, label }) =>
        outputs.every((rival, digit) => {
          const hidden = layer(image, 'hidden', (unit) => favour * Math.sign(outputs[label][unit] - rival[unit]));
          const scores = layer(
            hidden.map((value) => Math.max(value, 0)),
            'output',
            (unit) => (unit === label ? favour : -favour),
          );
          return scores[label] >= scores[digit];
        }),
      ).length,
  );
  const right = Math.round((parseFloat(narrowed[2]) / 100) * unseen.length);
  assert.ok(least <= right && right <= most, `${right} is not from ${least} to ${most}`);
  assert.match(stdout, /on 360 images/);
});

it('the demo gives the errors that NumPy and ml_dtypes do for the digits', async () => {
  await save(join(folder, 'images.safetensors'), { images: digits().rows });
  const { stdout } = demo('images.safetensors');
  assert.deepEqual(
    ['float32', 'float16', 'bfloat16'].flatMap((dtype) => rowsOf(stdout, dtype)),
    [
      ['460,032', '0%'],
      ['230,016', '0.0206%'],
      ['230,016', '0.162%'],
    ],
  );
});

it('the demo takes the largest floating matrix of a file, and prints its name as text', async () => {
  await save(join(folder, 'model.safetensors'), {
    small: tensor([[1]]),
    'large\u001b[2J\u009b': tensor([[[257, 257]], [[257, 257]]]),
    ids: tensor(new Int32Array(64), { shape: [8, 8] }),
  });
  const { stdout } = demo('model.safetensors');
  assert.ok(stdout.startsWith(String.raw`Data: "large\u001b[2J\u{9b}" (float32)`), stdout);
  // 257 becomes 256.
  assert.deepEqual(rowsOf(stdout, 'bfloat16'), [['8', '0.389%']]);
});

it('the demo refuses an unusable file in one line', async () => {
  await save(join(folder, 'vector.safetensors'), { bias: tensor([1, 2]) });
  await save(join(folder, 'nan.safetensors'), { weight: tensor([[1, NaN]]) });
  writeFileSync(join(folder, 'short.safetensors'), 'abc');
  const causes = { vector: /no floating matrix/, nan: /not finite/, short: /short\.safetensors/ };
  for (const [name, cause] of Object.entries(causes)) {
    const { status, stdout, stderr } = demo(`${name}.safetensors`);
    assert.deepEqual([status, stdout, stderr.trim().split('\n').length], [1, '', 1]);
    assert.match(stderr, cause);
  }
});
