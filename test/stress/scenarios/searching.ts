/** `search` with masks and candidates, eagerly and inside `compile`, against sorting every score. */
import assert from 'node:assert/strict';
import { compile, quantize, search, tensor } from '../../../src/index.js';
import { guardedTensor, matrix, range } from '../../quantized/support/numbers.js';
import { assertSearch, smallIntegers } from '../../quantized/support/ranking.js';
import type { Random } from '../../support/random.js';
import { someSize, someSizes, sometimes } from '../draws.js';
import { agreedOutcome, assertSameOutcome, outcomeOf } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

/** Ways to hold small integers exactly, and the metrics that are then exact too. */
const CORPORA = [
  [(x) => x, ['dot', 'euclidean']],
  [(x) => x.transpose().contiguous().transpose(), ['dot', 'euclidean']],
  ...['bfloat16', 'float64', 'float8_e4m3fn', 'int8', 'int4'].map((dtype) => [
    (x) => x.to(dtype),
    ['dot', 'euclidean'],
  ]),
  ...['int8', 'int4'].map((dtype) => [(x) => quantize(x, dtype, { scale: 0.5 }), ['dot', 'euclidean']]),
  ...['little', 'big'].map((bitOrder) => [(x) => quantize(x, 'binary', { bitOrder }), ['hamming']]),
  [(x) => x.gt(0), ['hamming']],
] as const;

export function searching(random: Random) {
  const [rows, columns] = someSizes(random, 2, sometimes(random, 4) ? 1 << 17 : someSize(random, 1 << 14));
  const count = someSize(random, Math.min(70, 2 ** 14 / rows + 1));
  const [queries, values] = [count, rows].map((length) => smallIntegers(random, length, columns));
  const [hold, metrics] = random.pick(CORPORA);
  const [metric, k] = [random.pick(metrics), someSize(random, Math.min(2 * rows, 3000))];
  const share = random.pick([0, 1, 8, 15]);
  const kept = sometimes(random, 3) ? range(rows).map(() => random.integer(0, 15) < share) : undefined;
  const lists = sometimes(random, 3)
    ? matrix(count, someSize(random, 40), () => random.integer(-1, rows - 1))
    : undefined;
  const stray = lists && sometimes(random, 6);
  if (stray) random.pick(lists)[0] = random.pick([-2, rows]);
  const operands = {
    asked: guardedTensor(queries),
    source: guardedTensor(values),
    mask: kept && tensor(kept, { dtype: 'bool' }),
    candidates: lists && tensor(lists, { dtype: random.pick(['int32', 'int64']) }),
  };

  const program = ({ asked, source, mask, candidates }) => {
    const { indices, scores } = search(asked.neg().neg(), hold(source), { k, metric, mask, candidates });
    return [indices, scores];
  };
  const allowed = (query: number) =>
    (lists ? [...new Set(lists[query])] : range(rows)).filter((row) => row >= 0 && (kept?.[row] ?? true));
  const outcomes = [program, compile(program)].map((call) =>
    agreedOutcome(onEverySetup(random, () => outcomeOf(() => call(operands)), assertSameOutcome)),
  );
  if (stray) {
    assert.equal((outcomes[0] as Error & { code: string }).code, 'INDEX_OUT_OF_RANGE');
    return assertSameOutcome(outcomes[1], outcomes[0], 'compiled against eager');
  }
  // Only an eager search is shortened by its mask.
  const available = [kept?.filter(Boolean).length ?? rows, rows];
  outcomes.forEach((outcome, at) => {
    if (outcome instanceof Error) throw outcome;
    const [indices, scores] = outcome;
    const places = Math.min(k, available[at], lists?.[0].length ?? rows);
    assertSearch({ indices, scores }, queries, values, { k: places, metric, allowed });
  });
}
