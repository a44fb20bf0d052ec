/** Searches whose squares leave float32's range, and their scores in doubles. */
import assert from 'node:assert/strict';
import { tensor } from '../../src/index.js';

/** The size of the queries, and the sizes that the rows take in turn. */
export const EXTREMES = [
  [1e-25, [1e-25]],
  [1e25, [1e25]],
  [1, [1e-30, 1, 1e30]],
  [1e-19, [1e-19, 1e-12]],
];

export function searchCase([size, sizes], count) {
  const rows = (length, scale, phase) =>
    tensor(
      Array.from({ length }, (_, row) =>
        Array.from({ length: 37 }, (_, at) => scale(row) * Math.sin(phase + row * row + at * at * (row + 1))),
      ),
    );
  return { queries: rows(count, () => size, 0.5), corpus: rows(50, (row) => sizes[row % sizes.length], 2) };
}

export function assertRanked({ indices, scores }, queries, corpus, metric) {
  const rows = corpus.to('float32').toArray();
  const [found, got] = [indices.toArray(), scores.toArray()];
  queries.toArray().forEach((query, which) => {
    const exact = rows.map((row) =>
      metric === 'cosine'
        ? row.reduce((sum, value, at) => sum + value * query[at], 0) / Math.hypot(...row) / Math.hypot(...query)
        : Math.hypot(...row.map((value, at) => value - query[at])),
    );
    const best = exact.toSorted((a, b) => (metric === 'cosine' ? b - a : a - b));
    got[which].forEach((score, place) => {
      const allowed = 2e-6 * (metric === 'cosine' ? 1 : best[place]);
      for (const wanted of [best[place], exact[found[which][place]]])
        assert.ok(Math.abs(score - wanted) <= allowed, `query ${which}, place ${place}: ${score} for ${wanted}`);
    });
  });
}
