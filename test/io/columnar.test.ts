/** Parquet and Arrow. pyarrow wrote the fixtures, and peers/pyarrow.test.ts has it read what we write. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import * as flechette from '@uwdata/flechette';
import { quantize, tensor, zeros } from '../../src/index.js';
import { load, open } from '../../src/io/index.js';
import { SEED, seeded } from '../support/random.js';
import { assertSameTensor, fileOf, hex, loadOne, randomTensor, saved } from './tensors.js';

const fixture = (name: string) => readFileSync(new URL(`fixtures/tables/${name}`, import.meta.url));
const FORMATS = ['parquet', 'arrow', 'arrow-stream'] as const;

const COLUMNS = {
  text: ['a cat', null, 'né\t"x"\n'],
  lang: ['en', 'fr', 'en'],
  tags: [['a', null], [], null],
  source: [{ page: 1, seen: '1969-12-31' }, null, { page: null, seen: '2024-02-29' }],
  at: ['2023-11-14T22:13:20.123456789Z', '1969-12-31T23:59:59.999999999Z', null],
  price: ['-0.05', '12345678901234567890.10', null],
  counts: [{ a: 1 }, {}, null],
  hash: [Uint8Array.of(0, 255), new Uint8Array(0), null],
  opens: ['09:00:00', null, null],
};

describe("pyarrow's files", () => {
  for (const name of ['documents.parquet', 'documents.feather']) {
    it(`${name} gives its vectors, ids, columns and metadata`, async () => {
      const { tensors, ...rest } = await load(fixture(name));
      assertSameTensor(tensors.get('embedding'), tensor([1, 2.5, -3, 4, 0.5, 0]).reshape([3, 2]));
      assert.deepEqual(rest, {
        ids: [7, '9007199254740993', '-9223372036854775808'],
        columns: COLUMNS,
        metadata: { model: 'tiny' },
        notes: [],
      });
    });

    it(`${name} is refused if it is cut short`, async () => {
      await assert.rejects(load(fixture(name).subarray(0, -9)), { code: 'INVALID_FILE', message: /footer/ });
    });
  }

  it('gives times of day and durations, and names the columns that it cannot give', async () => {
    const [parquet, feather] = [await load(fixture('times.parquet')), await load(fixture('times.feather'))];
    for (const { columns } of [parquet, feather]) {
      assert.deepEqual(columns, {
        opens: ['09:00:00', null],
        shuts: ['23:59:59.999999999', '00:00:00.000000001'],
        took: ['PT-1.500S', 'PT4611686018427387.904S'],
        laps: [['PT90S', null], []],
      });
    }
    assert.deepEqual(feather.notes, ['the columns ["either", "term"] were left out, since their types are not read']);
  });

  it('gives any rows, in any order and at once, across pages and row groups', async () => {
    const file = await open(fixture('paged.parquet'));
    assert.deepEqual(file.entries, [{ name: 'vector', dtype: 'float16', shape: [600, 7], byteLength: 8400 }]);
    const random = seeded(SEED);
    const check = async () => {
      const start = random.integer(0, 600);
      const end = random.integer(start, 600);
      const values = (await file.read('vector', { rows: [start, end] })).to('float32').toFloat64Array();
      assert.deepEqual(
        [...values],
        Array.from({ length: 7 * (end - start) }, (_, at) => (7 * start + at) % 251),
      );
    };
    await Promise.all(Array.from({ length: 30 }, check));
  });

  it("takes a matrix's numbered columns in the order of their numbers", async () => {
    const { tensors, ids } = await load(fixture('wide.parquet'));
    assert.deepEqual(
      [tensors.get('embedding')!.to('float32').toArray()[0], ids],
      [
        [0, 1, 2, 10],
        ['a', 'b'],
      ],
    );
  });

  for (const [options, message] of [
    [{}, /several columns of vectors, \["holes", "ragged"\].*field/],
    [{ field: 'holes' }, /row 0 of "holes" is null.*'skip'.*'nan'/],
    [{ field: 'ragged' }, /row 3 of "ragged" has 1 values, but the first vector has 2/],
    [{ field: 'ragged', missing: 'skip' }, /row 3 of "ragged" has 1 values/],
    [{ field: 'text' }, /column "text" does not hold lists of numbers.*"holes"/],
    [{ field: 'holes', id: 'sku' }, /no column "sku"/],
  ] as const) {
    it(`names the fault with ${JSON.stringify(options)}`, () =>
      assert.rejects(load(fixture('faults.parquet'), options), { message }));
  }

  it('skips rows with nulls together with their ids and columns, or reads NaN', async () => {
    const read = async (missing: 'skip' | 'nan') => {
      const { tensors, ids, columns } = await load(fixture('faults.parquet'), { field: 'holes', missing });
      return [[...tensors.get('holes')!.to('float32').toFloat64Array()], ids!.join(''), columns!.text.join('')];
    };
    assert.deepEqual(await read('skip'), [[1, 2, 5, 6], 'be', 'BE']);
    assert.deepEqual(await read('nan'), [[NaN, NaN, 1, 2, NaN, NaN, 3, NaN, 5, 6], 'abcde', 'ABCDE']);
  });
});

for (const format of FORMATS) {
  describe(format, () => {
    it('keeps every dtype that it has', async () => {
      const random = seeded(SEED);
      for (const bits of [8, 16, 32, 64]) {
        for (const dtype of [`int${bits}`, `uint${bits}`, ...(bits > 8 ? [`float${bits}`] : [])]) {
          const any = randomTensor(random, dtype, [random.integer(1, 300), random.integer(1, 9)]);
          // A NaN's payload is not kept.
          const x = dtype.startsWith('float') ? any.to(bits === 64 ? 'float32' : 'float64').to(dtype) : any;
          assertSameTensor(await loadOne(await saved(x, { format })), x);
        }
      }
    });

    it('keeps ids and columns in step with the rows of several groups', async () => {
      const ids = Array.from({ length: 17_000 }, (_, row) => row);
      const x = tensor(ids).reshape([-1, 1]);
      const columns = { text: ids.map((id) => (id % 5 === 0 ? null : `t${id}`)), n: ids.map((id) => [id, 0.5]) };
      const file = await load(await saved({ x }, { format, ids, columns, metadata: { a: 'b' } }), { field: 'x' });
      assertSameTensor(file.tensors.get('x'), x);
      assert.deepEqual([file.ids, file.columns, file.metadata], [ids, columns, { a: 'b' }]);
    });

    it('keeps objects, mixtures and long integers', async () => {
      const columns = {
        data: [{ a: [1, { b: 2n ** 70n }] }, 'text', null],
        long: [2n ** 63n, 1, null],
        mixed: [2n ** 60n, 0.5, true],
        empty: [null, null, null],
        ...COLUMNS,
      };
      const ids = [1, '9007199254740993', 3];
      const file = await load(await saved(zeros([3, 2]), { format, ids, columns }));
      assert.deepEqual([file.ids, file.columns], [ids, columns]);
    });

    it('has no rows if the tensor has none', async () => {
      assert.equal((await loadOne(await saved(zeros([0, 4]), { format, ids: [] }))).shape[0], 0);
    });

    it('refuses what it cannot hold', async () => {
      const x = zeros([2, 32]);
      for (const [given, options, code, message] of [
        [x.to('bfloat16'), {}, 'UNSUPPORTED_DTYPE', /bfloat16, which this format lacks/],
        [quantize(x, 'int8'), {}, 'UNSUPPORTED_DTYPE', /scaled int8/],
        [zeros([2, 2, 2]), {}, 'INVALID_SHAPE', /holds a matrix/],
        [x, { ids: ['a', '\ud800'] }, 'INVALID_ARGUMENT', /row 1 of "id" is not valid Unicode/],
        [x, { columns: { embedding: [1, 2] } }, 'INVALID_ARGUMENT', /same name as the vectors/],
      ] as const)
        await assert.rejects(saved(given, { format, ...options }), { code, message });
    });
  });
}

it('refuses a buffer that claims to unpack past the limit, before it makes room', async () => {
  const bytes = fixture('documents.feather');
  const frame = bytes.indexOf(Buffer.from('04224d18', 'hex'));
  bytes.writeBigInt64LE(2n ** 40n, frame - 8);
  await assert.rejects(load(bytes), { code: 'TOO_LARGE', message: /record batch/ });
});

it("refuses a list whose offsets run past its items, and a run that is longer than Parquet's page", async () => {
  const columns = {
    tags: [
      ['a', 'b', 'c'],
      ['d', 'e'],
    ],
  };
  const arrow = await saved(zeros([2, 1]), { format: 'arrow', columns });
  arrow.writeInt32LE(2 ** 31 - 1, arrow.indexOf(hex('00000000 03000000 05000000')) + 8);
  await assert.rejects(load(arrow), { code: 'INVALID_FILE', message: /runs past its buffers/ });
  // The page of ids has no checksum. Its run of 100 that are defined becomes one of 8,191.
  const parquet = await saved(zeros([100, 1]), { format: 'parquet', ids: [...Array(100).keys()] });
  parquet.set(hex('fe7f'), parquet.indexOf(hex('c80101')));
  await assert.rejects(load(parquet), { code: 'INVALID_FILE', message: /longer than its page/ });
});

it('refuses Arrow streams that were joined, and does not read just the first', async () => {
  const stream = await saved(zeros([2, 2]), { format: 'arrow-stream' });
  await assert.rejects(load(fileOf('a.arrows', Buffer.concat([stream, stream]))), { message: /goes on after the end/ });
});

it("refuses Arrow's text that is not UTF-8, in a list too, and in a dictionary that only a later batch has", async () => {
  const damaged = (bytes: Uint8Array) => {
    const copy = Buffer.from(bytes);
    copy[copy.indexOf('faulty')] = 0xff;
    return copy;
  };
  const streamOf = (text: unknown, type: flechette.DataType) =>
    flechette.tableToIPC(
      flechette.tableFromArrays(
        { embedding: [[1]], text: [text] },
        { types: { embedding: flechette.list(flechette.float32()), text: type } },
      ),
      { format: 'stream' },
    )!;
  const [first, second] = ['sound', 'faulty'].map((text) =>
    Buffer.from(streamOf(text, flechette.dictionary(flechette.utf8()))),
  );
  // The first without its end mark, and the second without its schema.
  const replaced = Buffer.concat([first.subarray(0, -8), second.subarray(8 + second.readInt32LE(4))]);
  for (const [bytes, text] of [
    [streamOf('faulty\ufffd', flechette.utf8()), ['faulty\ufffd']],
    [streamOf(['faulty'], flechette.list(flechette.utf8())), [['faulty']]],
    [replaced, ['sound', 'faulty']],
  ] as const) {
    assert.deepEqual((await load(bytes)).columns, { text });
    await assert.rejects(load(damaged(bytes)), { code: 'INVALID_FILE', message: /column "text"/ });
  }
});
