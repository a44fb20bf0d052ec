/** Damaged files of every format. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { DemitensorError, quantize, randn } from '../../src/index.js';
import { open, type OpenOptions } from '../../src/io/index.js';
import { READABLE } from '../../src/io/choosing.js';
import { SEED, seeded } from '../support/random.js';
import { mutated, ROUNDS } from './mutations.js';
import { fileOf, hex, saved } from './tensors.js';

/** Deflate's best ratio. Nothing else may declare nearly so much for its size. */
const MOST_GROWTH = 1032;

const x = randn([3, 4], { seed: 1 }).to('float16');
const [ids, blocks] = [['a', 'b, "c"', 7], randn([3, 32], { seed: 2 })];
const several = { x, n: x.to('int8'), one: x.sum() };
const edited = async (bytes: Promise<Buffer>, from: string, to: string) =>
  Buffer.from((await bytes).toString('latin1').replace(from, to), 'latin1');
const layout = [x, x, x.sum()].map(({ dtype, shape }, at) => ({ dtype, shape: at === 0 ? [-1, 4] : shape }));
const halves = [x, x, x.sum()];

type Sample = [bytes: Promise<Buffer> | string, options?: OpenOptions];
const SAMPLES: Record<string, Sample[]> = {
  safetensors: [
    [saved(several, { ids, metadata: { format: 'pt' } })],
    [saved({ q: quantize(blocks, 'uint4', { blockSize: 16 }), r: quantize(blocks, 'q4_0') }, {})],
  ],
  // Bytes have no folder, so the best that an index can do is to ask for a shard.
  'safetensors-index': [
    ['{"metadata": {"total_size": 1}, "weight_map": {}}'],
    ['{"weight_map": {}, "a": {"b": "c/d"}}'],
  ],
  gguf: [
    [
      saved(
        { x, q: quantize(blocks, 'q8_0') },
        { format: 'gguf', metadata: { a: ['b'], c: Int32Array.of(1), d: true } },
      ),
    ],
  ],
  npy: [
    [saved(x, { format: 'npy' })],
    [edited(saved(x, { format: 'npy' }), "'<f2', 'fortran_order': False", "'>f2', 'fortran_order': True ")],
    [saved(x.to('float6_e2m3fn'), { format: 'npy' }), { dtype: 'float6_e2m3fn' }],
  ],
  npz: [false, true].map((compress) => [saved({ x }, { format: 'npz', ids, compress })]),
  cereal: [
    [saved([x.reshape([12]), x.reshape([12])], { format: 'cereal' })],
    [saved(halves, { format: 'cereal' }), { layout }],
  ],
  'cereal-portable': [[saved(halves, { format: 'cereal-portable', variant: 'gpu' }), { layout, variant: 'gpu' }]],
  'cereal-xml': [[saved(several, { format: 'cereal-xml', variant: 'gpu' })]],
  'cereal-json': [[saved(several, { format: 'cereal-json', variant: 'gpu' })]],
  lbann: ([4, 8] as const).map((intBytes) => [saved(x, { format: 'lbann', intBytes })]),
  raw: [[saved(halves, { format: 'raw' }), { layout }]],
  json: [
    [saved(x, { format: 'json', ids })],
    ['{"model": "m", "ids": ["a", 12345678901234567890], "e": {"float": [[1, NaN], [3, 4]]}, "n": {"k": [1]}}'],
    ['{"a": [1, 2], "b": [3, 4], "c": [5, 6]}'],
  ],
  jsonl: [false, true].map((base64) => [saved(x, { format: 'jsonl', ids, base64 })]),
  csv: [
    [saved(x, { format: 'csv', ids })],
    ['Title;;\r\n\r\nid;a;b;note\r\nx;1,5;2;"n\nm"\r\ny;3;-4e1;o\r\n'],
    [',text,v\n0,"a, b","[1.5, 2]"\n1,c,[3 4]\n'],
  ],
  ...Object.fromEntries(
    (['parquet', 'arrow', 'arrow-stream'] as const).map((format) => [
      format,
      [x, x.to('float32')].map((each) => [saved(each, { format, ids, columns: { tags: [['a'], [], null] } })]),
    ]),
  ),
  tbf: [undefined, ids].map((labels) => [saved(x.to('bfloat16'), { format: 'tbf', ids: labels })]),
  fvecs: [[saved(x.to('float32'), { format: 'fvecs' })]],
  ivecs: [[saved(x.to('int32'), { format: 'ivecs' })]],
  bvecs: [[saved(x.abs().to('uint8'), { format: 'bvecs' })]],
  word2vec: [
    [Promise.resolve(Buffer.concat([Buffer.from('2 1\na '), hex('0000803f 0a'), Buffer.from('b '), hex('000000c0')]))],
  ],
  tsv: [[saved(x, { format: 'tsv' })]],
  txt: [['# word a b\nthe 1.5 2\n" 3 4\n']],
};

/** Whether the file could be read. Any other outcome than that or a typed error of one line fails. */
async function isRead(source: File, options: OpenOptions) {
  let file;
  try {
    file = await open(source, options);
    for (const { name, byteLength } of file.entries) {
      assert.ok(byteLength <= MOST_GROWTH * source.size, `${name} declares ${byteLength} bytes`);
      assert.equal((await file.read(name)).byteLength, byteLength);
    }
    await file.readIds();
    await file.readColumns();
    return true;
  } catch (error) {
    if (error instanceof DemitensorError && !/\p{Cc}/u.test(error.message)) return false;
    throw new Error(`on ${Buffer.from(await source.arrayBuffer()).toString('hex')}`, { cause: error });
  } finally {
    await file?.close();
  }
}

for (const { name: format } of READABLE) {
  it(`gives a result or a typed error for damaged ${format}`, async () => {
    const random = seeded(SEED);
    const samples = await Promise.all(
      SAMPLES[format].map(async ([bytes, options]) => [Buffer.from(await bytes), options] as const),
    );
    for (const [bytes, options] of samples) assert.ok(await isRead(fileOf('sample', bytes), { format, ...options }));
    for (let round = 0; round < ROUNDS; round++) {
      const [bytes, options] = random.pick(samples);
      // Now and then the format is left to be recognised.
      await isRead(fileOf('sample', mutated(random, bytes)), round % 4 === 0 ? {} : { format, ...options });
    }
  });
}
