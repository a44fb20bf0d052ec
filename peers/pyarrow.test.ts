/** Parquet and Arrow, both ways with pyarrow. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { randn } from '../src/index.js';
import { load, save } from '../src/io/index.js';
import { succeeds } from '../test/cli/command.js';
import { assertSameTensor, randomTensor } from '../test/io/tensors.js';
import { temporaryFolder } from '../test/package/support.js';
import { seeded } from '../test/support/random.js';
import { openPeer } from './support/peer.js';

const pyarrow = openPeer('with_pyarrow');
const folder = temporaryFolder();
const [theirs, ours] = ['theirs', 'ours'].map((name) => join(folder, name));
const random = seeded(7);
const FORMATS = ['parquet', 'arrow', 'arrow-stream'] as const;
const DTYPES = [8, 16, 32, 64].flatMap((bits) => [`int${bits}`, `uint${bits}`, ...(bits > 8 ? [`float${bits}`] : [])]);

const matrixOf = (dtype: string, shape: number[]) =>
  dtype.startsWith('float') ? randn(shape, { seed: 1 }).to(dtype) : randomTensor(random, dtype, shape);
const numbered = <T>(count: number, make: (row: number) => T) => Array.from({ length: count }, (_, row) => make(row));

async function assertRead(format: string, options: object, x, lists: string) {
  await pyarrow('write_vectors', theirs, format, options, x, lists);
  const { tensors, ids, columns } = await load(theirs);
  assertSameTensor(tensors.get('v'), x);
  assert.deepEqual(
    ids,
    numbered(x.shape[0], (row) => `d${row}`),
  );
  assert.deepEqual(columns, { pair: numbered(x.shape[0], (row) => ({ row, words: new Array(row % 4).fill('w') })) });
}

const SMALL = { row_group_size: 700, data_page_size: 2000, write_batch_size: 100 };
const OPTIONS = {
  parquet: [
    ...['none', 'snappy', 'zstd', 'gzip', 'lz4', 'brotli'].flatMap((compression) => [
      { compression },
      { compression, ...SMALL, data_page_version: '2.0', write_page_checksum: true },
    ]),
    { ...SMALL, dictionary_pagesize_limit: 500 },
    { ...SMALL, use_dictionary: false, use_byte_stream_split: ['v.list.element'] },
    { use_compliant_nested_type: false, write_page_index: true, write_page_checksum: true },
  ],
  arrow: [{}, { compression: 'zstd', chunksize: 300 }, { compression: 'uncompressed' }],
  'arrow-stream': [{}, { compression: 'lz4' }, { compression: 'zstd' }],
};

for (const format of FORMATS) {
  it(`reads ${format} of every dtype in every kind of list`, async () => {
    for (const dtype of DTYPES)
      for (const lists of ['list', 'large', 'fixed']) await assertRead(format, {}, matrixOf(dtype, [300, 5]), lists);
  });

  for (const options of OPTIONS[format]) {
    it(`reads ${format} with ${JSON.stringify(options)}`, async () => {
      const x = matrixOf('float32', [1000, 384]);
      // Few distinct values compress, and so take other paths in a codec.
      for (const each of [x, x.to('int8').to('float32'), x.slice(0, 100).to('float16')])
        await assertRead(format, options, each, 'list');
    });
  }

  it(`writes ${format} of every dtype, and in several groups`, async () => {
    for (const x of [
      ...DTYPES.map((dtype) => matrixOf(dtype, [30, 5])),
      matrixOf('float16', [3000, 384]),
      matrixOf('float32', [0, 5]),
    ]) {
      const others = { id: numbered(x.shape[0], (row) => row), text: numbered(x.shape[0], (row) => `é ${row % 7}`) };
      await save(ours, x, { format, ids: others.id, columns: { text: others.text } });
      const found = await pyarrow('read_vectors', ours, format, x.shape[1]);
      assertSameTensor(found.vectors, x);
      assert.deepEqual(found.others, others);
    }
  });

  it(`convert keeps the types and values of the other columns of ${format}`, async () => {
    await pyarrow('write_typed', theirs, format);
    for (const target of FORMATS) {
      await succeeds(folder, `convert theirs ours --force --out-format ${target}`);
      assert.deepEqual(await pyarrow('unlike_typed', ours, target), [], target);
    }
  });

  it(`reads views, dictionaries and old timestamps in ${format}`, async () => {
    await pyarrow('write_unusual', theirs, format);
    const { ids, columns } = await load(theirs);
    assert.deepEqual(ids, ['a', 'b']);
    assert.deepEqual(columns, {
      label: ['a', 'b'],
      view: ['a'.repeat(20), 'b'.repeat(20)],
      at: new Array(2).fill('1970-01-02T00:00:00'),
      ...(format === 'parquet' && { key: new Array(2).fill('00000000-0000-0000-0000-000000000001') }),
    });
  });
}
