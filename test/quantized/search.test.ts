import assert from 'node:assert/strict';
import { it } from 'node:test';
import { currentRuntime } from '../../src/backends/runtime.js';
import { configure, fromBytes, fromCodes, ones, quantize, search, tensor, zeros } from '../../src/index.js';
import { watch } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { guarded } from '../support/guard.js';
import { seeded } from '../support/random.js';
import { chunks, guardedTensor, matrix, range, uniform } from './support/numbers.js';
import { assertSearch, smallIntegers } from './support/ranking.js';
import { referenceQuantize } from './support/reference.js';
import { fitting, randomQuantized, titleOf } from './support/schemes.js';

const bytesOf = ({ indices, scores }) => [indices.toBytes(), scores.toBytes()];

const asInt8 = (rows: number[][]) => quantize(tensor(rows), 'int8', { scale: 0.5 });

/** Queries, rows, dimensions and k. */
const SHAPES = [
  [1, 1, 1, 1],
  [1, 67, 130, 10],
  [2, 17, 7, 17],
  [3, 300, 33, 1],
  [5, 31, 65, 4],
  [19, 70, 40, 50],
];

const CORPORA = [
  ['int8', {}, ['dot', 'cosine', 'euclidean']],
  ['uint8', { blockSize: 20 }, ['dot', 'euclidean']],
  ['int4', {}, ['cosine']],
  ['float8_e4m3fn', {}, ['dot']],
  ['binary', {}, ['dot', 'cosine']],
  ['mxfp4', {}, ['euclidean']],
  ['nvfp4', {}, ['cosine']],
  ['q4_0', {}, ['dot']],
  ['q4_k', {}, ['cosine']],
] as const;

function searchTests() {
  for (const [dtype, options, metrics] of CORPORA) {
    for (const activations of [undefined, 'int8']) {
      it(`${titleOf(dtype, options)} by ${metrics.join(', ')}, with ${activations ?? 'float'} queries`, () => {
        const random = seeded(1);
        for (const [count, rows, least, k] of SHAPES) {
          const columns = fitting(dtype, least);
          const { quantized, values } = randomQuantized(random, dtype, [rows, columns], options);
          const queries = matrix(count, columns, () => uniform(random));
          const seen = activations
            ? chunks(referenceQuantize(queries, 'int8', { blockSize: 32 }).values, columns)
            : queries;
          for (const metric of metrics) {
            const result = search(guardedTensor(queries), quantized, { k, metric, activations });
            assertSearch(result, seen, values, { k, metric, tolerance: 1e-5 });
          }
        }
      });
    }
  }

  for (const dtype of ['float32', 'bfloat16', 'int8', 'quantised int8']) {
    it(`${dtype} equals the reference, ties included`, () => {
      const random = seeded(2);
      for (const [count, rows, columns, k] of SHAPES) {
        const [queries, values] = [count, rows].map((length) => smallIntegers(random, length, columns));
        const corpus = dtype === 'quantised int8' ? asInt8(values) : guardedTensor(values).to(dtype);
        for (const metric of ['dot', 'euclidean']) {
          assertSearch(search(guardedTensor(queries), corpus, { k, metric }), queries, values, { k, metric });
        }
      }
    });
  }

  it('hamming equals the reference at every length, for float, binary and packed queries', () => {
    const random = seeded(3);
    for (const columns of [1, 7, 8, 9, 31, 33, 64, 100, 255, 384, 513, 1030]) {
      const [count, rows, , k] = SHAPES[(columns + 1) % SHAPES.length];
      const options = { bitOrder: random.pick(['little', 'big']) };
      const { quantized, values } = randomQuantized(random, 'binary', [rows, columns], options);
      const queries = smallIntegers(random, count, columns);
      const bits = quantize(tensor(queries), 'binary', options);
      const result = search(guardedTensor(queries), quantized, { k });
      assertSearch(result, queries, values, { k, metric: 'hamming' });
      for (const other of [
        search(bits, quantized, { k }),
        search(quantize(tensor(queries), 'binary'), quantized, { k }),
        search(bits.codes, quantized.codes, { k, metric: 'hamming' }),
        search(bits.codes.bitcast('int8'), quantized.codes.bitcast('int8'), { k, metric: 'hamming' }),
      ]) {
        assert.deepEqual(bytesOf(other), bytesOf(result));
      }
    }
  });

  it('hamming ignores the bits that pad a row', () => {
    const corpus = fromBytes(guarded(Uint8Array.of(0b11111_001, 0b01010_100)), { dtype: 'binary', shape: [2, 3] });
    const query = tensor([[1, -1, -1]]);
    for (const asked of [query, quantize(query, 'binary')]) {
      assertSearch(
        search(asked, corpus, { k: 2 }),
        [[1, -1, -1]],
        [
          [1, -1, -1],
          [-1, -1, 1],
        ],
        { k: 2, metric: 'hamming' },
      );
    }
  });

  it('gives equal rows equal scores wherever they lie, and so the lowest indices', () => {
    const random = seeded(4);
    const [row, ...queries] = matrix(10, 96, () => uniform(random));
    const x = tensor(range(1001).map(() => row));
    for (const corpus of [x, quantize(x, 'int8')]) {
      for (const metric of ['dot', 'cosine', 'euclidean']) {
        for (const count of [1, 9]) {
          const { indices } = search(tensor(queries.slice(0, count)), corpus, { k: 1001, metric });
          assert.deepEqual(
            indices.toArray(),
            range(count).map(() => range(1001)),
            metric,
          );
        }
      }
    }
  });

  it('finds a row at no distance from itself, even far from the origin', () => {
    const random = seeded(5);
    const values = matrix(40, 96, () => 1000 + uniform(random));
    const queries = values.slice(20, 29);
    assertSearch(search(tensor(queries), tensor(values), { k: 3, metric: 'euclidean' }), queries, values, {
      k: 3,
      metric: 'euclidean',
      tolerance: 1e-5,
    });
  });

  it('puts NaN last, after the infinities', () => {
    const values = [[NaN], [1], [-Infinity], [NaN], [Infinity], [-0], [0], [1]];
    const queries = [[1], [-2], [0]];
    for (const k of [1, 6, 7, 8]) assertSearch(search(tensor(queries), tensor(values), { k }), queries, values, { k });
    const corpus = fromCodes(tensor([[1], [1], [1]], { dtype: 'int8' }), { scales: tensor([1, -3, 2]) });
    corpus.scales!.slice(0, 1).fill(NaN);
    assertSearch(search(tensor(queries), corpus, { k: 3 }), queries, [[NaN], [-3], [2]], { k: 3 });
    const sized = [[0], [-2], [3]];
    assertSearch(search(tensor([[2], [0]]), asInt8(sized), { k: 3, metric: 'cosine' }), [[2], [0]], sized, {
      k: 3,
      metric: 'cosine',
    });
  });

  it('clamps k, gives a lone query one axis, and takes empty sides', () => {
    const corpus = asInt8([
      [1, 0],
      [0, 3],
      [2, 2],
    ]);
    const { indices, scores } = search(tensor([1, 1]), corpus, { k: 1e9 });
    assert.deepEqual(
      [indices.toArray(), scores.toArray()],
      [
        [2, 1, 0],
        [4, 3, 1],
      ],
    );
    assert.deepEqual(search(zeros([0, 2]), corpus, { k: 2 }).indices.shape, [0, 2]);
    assert.deepEqual(search(zeros([4, 2]), corpus.slice(0, 0), { k: 2 }).scores.shape, [4, 0]);
  });

  it('takes quantised queries, and views of a corpus', () => {
    const random = seeded(6);
    const [queries, values] = [3, 41].map((rows) => smallIntegers(random, rows, 9));
    const backwards = values.toReversed().filter((_, row) => row % 2 === 0);
    for (const corpus of [tensor(values).transpose().contiguous().transpose(), asInt8(values)]) {
      const view = corpus.slice(undefined, undefined, { step: -2 });
      assertSearch(search(asInt8(queries), view, { k: 5 }), queries, backwards, { k: 5 });
    }
  });

  const sides = (values) => [
    [asInt8(values), 'dot'],
    [tensor(values), 'euclidean'],
    [quantize(tensor(values), 'binary'), 'hamming'],
  ];

  it('skips masked rows, and clamps k to those left', () => {
    const random = seeded(7);
    const [queries, values] = [9, 333].map((rows) => smallIntegers(random, rows, 21));
    for (const keep of [() => true, () => false, (row) => row === 332, (row) => row % 50 < 1, (row) => row % 3 > 0]) {
      const mask = fromBytes(guarded(Uint8Array.from(range(333), keep)), { dtype: 'bool' });
      const kept = range(333).filter(keep);
      for (const [corpus, metric] of sides(values)) {
        const result = search(tensor(queries), corpus, { k: 10, metric, mask });
        assertSearch(result, queries, values, { k: Math.min(10, kept.length), metric, allowed: () => kept });
      }
    }
  });

  it('ranks only the candidates, once each, and pads short lists', () => {
    const random = seeded(8);
    const [queries, values] = [5, 200].map((rows) => smallIntegers(random, rows, 21));
    const lists = matrix(5, 30, (query, at) => (at < 7 * query ? random.integer(0, 199) : -1));
    lists[4][3] = lists[4][20];
    for (const [corpus, metric] of sides(values)) {
      for (const keep of [undefined, (row) => row % 2 === 0]) {
        const mask = keep && tensor(range(200).map(keep), { dtype: 'bool' });
        const result = search(tensor(queries), corpus, {
          k: 10,
          metric,
          mask,
          candidates: tensor(lists, { dtype: 'int32' }),
        });
        const allowed = (query) => [...new Set(lists[query])].filter((row) => row >= 0 && (keep?.(row) ?? true));
        assertSearch(result, queries, values, { k: 10, metric, allowed });
      }
    }
  });

  it('keeps each query to its own candidates, however many there are of both', () => {
    const random = seeded(10);
    const [queries, values] = [300, 90].map((rows) => smallIntegers(random, rows, 16));
    const lists = matrix(300, 400, () => (random.integer(0, 19) === 0 ? random.integer(0, 89) : -1));
    const result = search(tensor(queries), asInt8(values), { k: 4, candidates: tensor(lists, { dtype: 'int32' }) });
    const allowed = (query) => [...new Set(lists[query])].filter((row) => row >= 0);
    assertSearch(result, queries, values, { k: 4, allowed });
  });

  it('rescores a binary shortlist with a finer copy', () => {
    const random = seeded(9);
    const [queries, values] = [3, 500].map((rows) => smallIntegers(random, rows, 64));
    const candidates = search(tensor(queries), quantize(tensor(values), 'binary'), { k: 40 }).indices;
    const allowed = (query) => candidates.toArray()[query];
    assertSearch(search(tensor(queries), asInt8(values), { k: 5, candidates }), queries, values, { k: 5, allowed });
  });

  it('widens only a few rows at a time, however long they are', () => {
    const [rows, columns] = [96, 1 << 18];
    const corpus = ones([1], { dtype: 'int4' }).broadcastTo([rows, columns]);
    // The pool of temporaries grows to what earlier calls wanted.
    search(ones([columns]), corpus.slice(0, 4));
    search(ones([columns]), corpus.slice(0, 4));
    let found;
    const { buffers } = watch(currentRuntime().backend, () => (found = search(ones([columns]), corpus, { k: rows })));
    // Widened whole, the corpus would take four bytes an element, which is more than the pool of temporaries holds.
    assert.ok(Math.max(...buffers) < rows * columns, `buffers of ${buffers} bytes`);
    const { indices, scores } = found;
    assert.deepEqual([indices.toArray(), scores.toArray()], [range(rows), range(rows).fill(columns)]);
  });

  it('takes many queries', () => {
    const random = seeded(11);
    const [queries, values] = [1100, 40].map((rows) => smallIntegers(random, rows, 9));
    for (const [corpus, metric] of sides(values)) {
      assertSearch(search(tensor(queries), corpus, { k: 3, metric }), queries, values, { k: 3, metric });
    }
  });

  it('equals the reference on a long corpus, sorted or not, for large k and at any thread count', () => {
    const random = seeded(10);
    const queries = [[1, 0, 0, 0, 0], ...smallIntegers(random, 1, 5)];
    const values = matrix(40_003, 5, (row, at) => (at === 0 ? Math.floor(row / 700) : random.integer(-2, 2)));
    for (const [corpus, metric] of sides(values)) {
      for (const k of [10, 9000]) {
        const [alone, together] = [1, 3].map((threads) => {
          configure({ threads });
          return search(tensor(queries), corpus, { k, metric });
        });
        assertSearch(alone, queries, values, { k, metric });
        assert.deepEqual(bytesOf(together), bytesOf(alone));
      }
    }
  });
}

onEachBackend('search', searchTests, { reducedFeatures: true });
