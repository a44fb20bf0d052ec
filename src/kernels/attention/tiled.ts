/** Attention for many queries: two products of register tiles, with a running softmax between them. */
import { times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { expOfNegative } from '../maths/exponential.js';
import { LOWEST_SCORE } from './context.js';
import { KEY_BLOCK, type AttentionTiles } from './tiles.js';

/** One float32, or two rounded to bfloat16. */
function wordOf(b: Builder, weights: readonly Value[]): Value {
  if (weights.length === 1) return weights[0];
  const [low, high] = weights.map((weight) => b.add(b.bitsOf(weight), 0x8000));
  return b.or(b.shr(low, 16), b.and(high, 0xffff0000));
}

/** Turns a panel of scores into words of weights, in place, and gives their totals. */
function weigh(t: AttentionTiles, scores: Value, count: Value, highest: readonly Value[]): Value[] {
  const { b, pitch } = t;
  const { stepSize } = t.microkernel;
  const end = b.advance(scores, count, pitch);
  // An odd count leaves half a word, which gets no weight.
  if (stepSize > 1) for (const address of t.vectorsAt(end)) b.store(address, b.constant('f32', -Infinity));
  const [, ...totals] = b.fold(
    scores,
    end,
    stepSize * pitch,
    [scores, ...t.zeros(highest.length)],
    (row, [to, ...sofar]) => [
      b.add(to, pitch),
      ...b.interleaved(highest.length, (vector) => {
        const weights = times(stepSize, (key) =>
          expOfNegative(b, b.sub(b.load(t.vectorsAt(row, key)[vector], 'f32'), highest[vector])),
        );
        b.store(t.vectorsAt(to)[vector], wordOf(b, weights));
        return weights.reduce((total, weight) => b.add(total, weight), sofar[vector]);
      }),
    ],
  );
  return totals;
}

export function buildTiled(t: AttentionTiles): void {
  const { b, c } = t;
  const [keys, values] = times(2, () => t.newLines(KEY_BLOCK));
  const [queries, sums] = times(2, () => t.newPanels());
  const [highest, totals, decays] = times(3, () => t.newNumbers());
  const scores = t.newScores();

  t.forVectors((query) => {
    t.packVector('query', query, queries);
    t.clearVector(sums, query, c.size('width'));
    b.store(b.advance(highest, query, 4), b.constant('f32', LOWEST_SCORE));
    b.store(b.advance(totals, query, 4), b.constant('f32', 0));
  });
  t.forPairs(
    (first, count) => t.packKeysAndValues(keys, values, first, count),
    (query, first, count) => {
      t.score(keys, queries, scores, [query, first, count]);
      const [totalsAt, decaysAt] = [totals, decays].map((numbers) => t.numbersAt(numbers, query));
      const raised = t.raiseHighest(t.numbersAt(highest, query), scores, count);
      raised.decays.forEach((decay, vector) => b.store(decaysAt[vector], decay));
      weigh(t, scores, count, raised.highest).forEach((total, vector) =>
        b.store(totalsAt[vector], b.mulAdd(b.load(totalsAt[vector], 'f32'), b.load(decaysAt[vector], 'f32'), total)),
      );
      t.addLines(values, count, c.size('width'), scores, t.inPanels(sums, query), decaysAt);
    },
  );
  t.finish(sums, c.size('width'), totals);
}
