/** Data files as people have them, read as `train` reads them before its first step. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { COMMAND_USERS } from '../../src/cli/audience.js';
import { setAudience } from '../../src/core/audience.js';
import { setUp } from '../../src/interop/caffe/training/setup.js';
import { arange, tensor } from '../../src/index.js';
import { save } from '../../src/io/index.js';
import { folderWith } from '../io/files.js';

setAudience(COMMAND_USERS);

const netWith = (data: string, first = 'type: "Pooling" pooling_param { global_pooling: true }') => `
  layer { name: "in" top: "data" top: "label" ${data} }
  layer { name: "first" bottom: "data" top: "x" ${first} }
  layer { name: "f" type: "InnerProduct" bottom: "x" top: "f" inner_product_param { num_output: 3 weight_filler {} } }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "f" bottom: "label" }`;
const DATA = 'type: "Data" data_param { batch_size: 2 }';

const ROWS = [
  [1, 2, 3, 4],
  [5, 6, 7, 8],
];
const [data, label] = [tensor(ROWS), tensor([2, 0])];

type Contents = string | Parameters<typeof save>[1];

async function setUpWith(files: Record<string, Contents>, flags = {}, net = netWith(DATA)) {
  const texts = Object.entries(files).filter(([, contents]) => typeof contents === 'string');
  const folder = folderWith({ net, solver: 'base_lr: 1', ...Object.fromEntries(texts) });
  for (const [name, contents] of Object.entries(files))
    if (typeof contents !== 'string') await save(join(folder, name), contents);
  const [train, test] = Object.keys(files).map((name) => join(folder, name));
  const all = { train, test, masterWeights: true, lossScale: true, ...flags };
  return setUp(join(folder, 'net'), join(folder, 'solver'), all);
}

it('every form of the same images gives the same samples', async () => {
  const cases: [string, Contents, object?][] = [
    ['a.safetensors', { data: data.reshape([2, 1, 2, 2]).to('uint8'), label: label.to('int64') }],
    ['a.npz', { data: data.reshape([2, 2, 2]), label: label.to('int64') }],
    ['a.npz', { data: data.reshape([2, 2, 2, 1]), labels: label }],
    ['a.npz', { data, label: label.reshape([2, 1]) }],
    ['a.npz', { x: data, y: label }, { field: 'x', label: 'y' }],
    ['a.csv', 'label,a,b,c,d\n2,1,2,3,4\n0,5,6,7,8\n'],
    ['a.csv', '\ufeffid;a;b;c;d;Label\r\n7;1,0;2;3;4;2,0\r\n8;5;6;7;8;0,0\r\n'],
    ['a.csv', '0,1,2,3,label\n1.0,2.0,3.0,4.0,2\n5.0,6.0,7.0,8.0,0\n'],
    ['a.csv', '1,2,3,4,2\n5,6,7,8,0\n', { label: '5' }],
    ['a.jsonl', '{"embedding":[9],"data":[1,2,3,4],"label":2}\n{"embedding":[9],"data":[5,6,7,8],"label":"0"}\n'],
    ['a.json', '{"label":[2,0],"data":[[[1,2],[3,4]],[[5,6],[7,8]]]}'],
    ['piped', '{"data":[1,2,3,4],"label":2}\n{"data":[5,6,7,8],"label":0}\n'],
  ];
  for (const [at, [name, contents, flags]] of cases.entries()) {
    const { train } = await setUpWith({ [name]: contents }, flags);
    assert.deepEqual(
      [train!.data.shape, [...train!.data.whole!.toFloat64Array()], [...train!.label!.toFloat64Array()]],
      [[2, 1, 2, 2], ROWS.flat(), [2, 0]],
      `case ${at}`,
    );
  }
});

it('flat rows take the shape that the flag, the net or the training data has', async () => {
  const colour = { data: tensor([[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]]), label: tensor([0]) };
  const { train, warnings } = await setUpWith({ a: colour }, { sampleShape: [2, 2, 3] });
  assert.deepEqual([...train!.data.whole!.toFloat64Array()], [1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12]);
  assert.match(warnings.join(), /shape \[2, 2, 3\] are taken to have their channels last/);

  const stating = netWith('type: "Input" input_param { shape { dim: [1, 3, 2, 2] } }');
  assert.deepEqual((await setUpWith({ a: colour }, {}, stating)).train!.data.shape, [1, 3, 2, 2]);
  const { test } = await setUpWith({ a: { ...colour, data: colour.data.reshape([1, 3, 4]) }, b: colour });
  assert.deepEqual(test!.data.shape, [1, 1, 3, 4]);
  const dense = netWith(DATA, 'type: "ReLU"');
  assert.deepEqual((await setUpWith({ a: { data, label } }, {}, dense)).train!.data.shape, [2, 4]);
});

it('warns of columns that are left out, and of data that has been scaled already', async () => {
  const { warnings } = await setUpWith(
    { 'a.csv': 'label,a,b,c,d,note\n1,0.5,0,1,0,fine\n' },
    {},
    netWith(`${DATA} transform_param { scale: 0.00390625 }`),
  );
  assert.match(warnings.join('\n'), /left out: \["note"\]\n.*no value is above 1/);
});

it("matches the test file's columns by name, or warns where it cannot", async () => {
  const train = 'label,a,b,c,d\n2,1,2,3,4\n';
  const moved = await setUpWith({ 'a.csv': train, 'b.csv': 'D;c;label;a;b\n8;7;0;5;6\n' });
  assert.deepEqual([...moved.test!.data.whole!.toFloat64Array()], ROWS[1]);
  assert.doesNotMatch(moved.warnings.join(), /position/);
  const renamed = await setUpWith({ 'a.csv': train, 'b.csv': 'label,b,a,c,e\n0,6,5,7,8\n' });
  assert.match(renamed.warnings.join(), /b.csv: the columns were taken by position, .* "a" in another place/);
});

it('names what is wrong with a file', async () => {
  const cases: [Record<string, Contents>, RegExp, object?][] = [
    [{}, /give --train FILE/],
    [{ a: { x: data, label } }, /a: needs one tensor named "data", and has \["x", "label"\]; --field/],
    [{ a: { data } }, /named "label", .*--label/],
    [{ 'a.csv': '1,2,3,4,2\n' }, /give a number from 1 to 5; --label/],
    [{ 'a.csv': 'label,a\n1,1\ncat,2\n' }, /the label of row 1 is "cat", and not a number/],
    [{ 'a.csv': 'label,a\n"1,000",1\n' }, /could be decimal or separate thousands/],
    [{ a: { data, label: tensor([0]) } }, /has 2 rows of data, but labels of shape \[1\]/],
    [{ a: { data, label: tensor([0, 3]) } }, /row 1 has the label 3, but the net has 3 classes/],
    [{ a: { data, label }, b: { data, label: tensor([0.5, 0]) } }, /b: row 0 has the label 0.5/],
    [
      {
        a: {
          data,
          label: tensor([
            [0, 0, 1],
            [1, 0, 0],
          ]),
        },
      },
      /need 2 labels, each a class's number, not 6/,
    ],
    [{ a: { data: tensor([[1], [NaN]]), label } }, /row 1 has a NaN/],
    [{ a: { data: data.slice(0, 0), label } }, /no samples/],
    [
      {
        a: {
          data: tensor([
            [1, 2],
            [3, 4],
          ]),
          label,
        },
      },
      /rows of 2 numbers, but the net takes images; .*--sample-shape/,
    ],
    [{ a: { data, label } }, /which --sample-shape 3x3 does not fit/, { sampleShape: [3, 3] }],
    [{ a: { data, label }, b: { data: data.reshape([2, 1, 4]), label } }, /b: its samples have shape \[1, 1, 4\], but/],
    [{ a: { data, label }, b: { data, label: data } }, /b: its labels have shape \[4\], but/],
  ];
  for (const [files, message, flags] of cases)
    await assert.rejects(setUpWith(files, flags), { name: 'DemitensorError', message });
});

it('data that is too large to hold is read a batch at a time, arranged, and checked to its end', async () => {
  const [rows, size] = [5500, 64 * 64 * 3];
  // Each value is its row's number, and a quarter for each channel.
  const slabs = (spoilt?: number) => ({
    dtype: 'float32',
    shape: [rows, 64, 64, 3],
    async *read() {
      for (let first = 0; first < rows; first += 500) {
        const slab = arange(500)
          .add(first)
          .reshape([-1, 1, 1, 1])
          .add(tensor([0, 0.25, 0.5]))
          .broadcastTo([500, 64, 64, 3])
          .to('float32');
        if (spoilt !== undefined && first + 500 === rows) slab.data[(spoilt - first) * size] = NaN;
        yield slab;
      }
    },
  });
  const labels = arange(rows).mul(0);
  const net = netWith(`${DATA} transform_param { mean_file: "unread" }`);
  const { train, trainer } = await setUpWith({ 'a.safetensors': { data: slabs(), label: labels } }, {}, net);
  const corners = (batch) => batch.slice(63, 64, { axis: 2 }).slice(63, 64, { axis: 3 }).reshape([-1, 3]).toArray();
  const expected = (row: number) => [row, row + 0.25, row + 0.5];
  assert.deepEqual([train!.data.whole, train!.data.shape], [undefined, [rows, 3, 64, 64]]);
  assert.deepEqual(
    corners(await train!.data.take(tensor([5499, 0, 1234], { dtype: 'int32' }))),
    [5499, 0, 1234].map(expected),
  );
  assert.deepEqual(corners(await train!.data.slice(5498, 5600)), [5498, 5499].map(expected));
  assert.deepEqual(corners(trainer.state.get('mean_sample')!.reshape([1, 3, 64, 64])), [expected((rows - 1) / 2)]);
  await assert.rejects(setUpWith({ 'a.safetensors': { data: slabs(5432), label: labels } }), /row 5432 has a NaN/);
});
