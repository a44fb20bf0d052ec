/** `toSqliteVec` against sqlite-vec itself. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { quantize, randn } from '../src/index.js';
import { toSqliteVec, type SqliteVectors } from '../src/io/index.js';
import { openPeer } from './support/peer.js';

const sqlite = openPeer('with_sqlite_vec');
const hexOf = ({ blobs }: SqliteVectors) => blobs.map((blob) => Buffer.from(blob).toString('hex'));

// The rows differ in length, so that a scale for each would show.
const corpus = randn([300, 64], { seed: 1 }).mul(randn([300, 1], { seed: 2 }).mul(0.2).add(1));
const queries = corpus.slice(0, 20).add(randn([20, 64], { seed: 3 }).mul(0.3));
const [rows, asked] = [corpus, queries].map((x) => x.toArray() as number[][]);
const total = (values: number[]) => values.reduce((sum, value) => sum + value);
const euclidean = (a: number[], b: number[]) => Math.sqrt(total(a.map((value, at) => (value - b[at]) ** 2)));
const hamming = (a: number[], b: number[]) => total(a.map((value, at) => Number(value > 0 !== b[at] > 0)));

it('has the bytes of vec_f32 and vec_quantize_binary', async () => {
  assert.deepEqual(hexOf(toSqliteVec(corpus)), await sqlite('encode', 'vec_f32', rows));
  const withZeros = corpus.to('int8').to('float32');
  const bits = await sqlite('encode', 'vec_quantize_binary', withZeros.toArray());
  assert.deepEqual(hexOf(toSqliteVec(withZeros, { type: 'bit' })), bits);
  assert.deepEqual(hexOf(toSqliteVec(quantize(withZeros, 'binary', { bitOrder: 'big' }))), bits);
});

for (const [type, bind, given, distanceOf, tolerance] of [
  ['float', 'vec_f32', corpus, euclidean, 1e-4],
  ['int8', 'vec_int8', corpus, euclidean, 0.1],
  ['int8', 'vec_int8', quantize(corpus, 'int8'), euclidean, 0.1],
  ['bit', 'vec_bit', corpus, hamming, 0],
] as const) {
  it(`a column of ${type}, from ${given.dtype}, gives the vectors' distances`, async () => {
    const stored = toSqliteVec(given, { type });
    const { columnType, scale } = stored;
    const found = await sqlite(
      'search',
      columnType,
      bind,
      hexOf(stored),
      hexOf(toSqliteVec(queries, { type, scale })),
      5,
    );
    asked.forEach((query, at) => {
      assert.equal(found[at][0][0], at);
      for (const [row, distance] of found[at])
        assert.ok(Math.abs(distance * (scale ?? 1) - distanceOf(query, rows[row])) <= tolerance, `row ${row}`);
    });
  });
}
