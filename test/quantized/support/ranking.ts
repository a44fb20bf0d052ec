/** Searches by scoring every row and sorting. */
import assert from 'node:assert/strict';
import type { Random } from '../../support/random.js';
import { f32, matrix, range } from './numbers.js';

const total = (left, right, term) => left.reduce((sum, value, at) => sum + term(value, right[at]), 0);
const dot = (left, right) => total(left, right, (x, y) => x * y);

const METRICS = {
  dot,
  cosine: (left, right) => dot(left, right) / Math.sqrt(dot(left, left) * dot(right, right)),
  euclidean: (left, right) => Math.sqrt(total(left, right, (x, y) => (x - y) ** 2)),
  hamming: (left, right) => total(left, right, (x, y) => Number(x > 0 !== y > 0)),
};

/** Best first, ties to the lower index, NaN last. */
function ranked(found: { index: number; score: number }[], metric: string) {
  const sign = metric === 'dot' || metric === 'cosine' ? -1 : 1;
  const isLast = ({ score }) => Number(Number.isNaN(score));
  return found.toSorted((a, b) => isLast(a) - isLast(b) || sign * (a.score - b.score) || a.index - b.index);
}

/**
 * Without a tolerance the result must equal the reference's. With one, it must be in order by its own scores, and they
 * must be close both to those of its rows and to the reference's at each rank.
 */
export function assertSearch(
  result,
  queries,
  corpus,
  { k, metric = 'dot', allowed = () => range(corpus.length), tolerance = 0 },
) {
  assert.deepEqual([result.indices.dtype, result.scores.dtype], ['int32', 'float32']);
  assert.deepEqual(
    [result.indices.shape, result.scores.shape],
    [
      [queries.length, k],
      [queries.length, k],
    ],
  );
  const [indices, scores] = [result.indices.toArray(), result.scores.toArray()];
  queries.forEach((query, position) => {
    const scoreOf = (index) => f32(METRICS[metric](query, corpus[index]));
    const best = ranked(
      allowed(position).map((index) => ({ index, score: scoreOf(index) })),
      metric,
    );
    const expected = range(k).map((rank) => best[rank] ?? { index: -1, score: NaN });
    const actual = range(k).map((rank) => ({ index: indices[position][rank], score: scores[position][rank] + 0 }));
    const context = `${metric}, query ${position} of ${queries.length}, ${corpus.length} rows of ${query.length}`;
    if (tolerance === 0) return assert.deepEqual({ context, found: actual }, { context, found: expected });
    assert.deepEqual(actual, ranked(actual, metric), context);
    assert.equal(new Set(indices[position]).size, k, context);
    const margin = tolerance * Math.max(1, ...best.map(({ score }) => Math.abs(score)));
    actual.forEach(({ index, score }, rank) => {
      for (const reference of [scoreOf(index), expected[rank].score]) {
        assert.ok(Math.abs(score - reference) <= margin, `${context}: rank ${rank} has ${score}, not ${reference}`);
      }
    });
  });
}

/** Sums of these are exact, and often tie. */
export const smallIntegers = (random: Random, rows: number, columns: number) =>
  matrix(rows, columns, () => random.integer(-2, 2));
