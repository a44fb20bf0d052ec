/** A whole tensor's statistics, from its chunks'. */
import { summarize, type Summary } from '../tensor/statistics.js';
import type { Advance, Valued, ValueReader } from './values.js';

/** The first four are of the finite values, and null if there are none. */
export interface Statistics {
  readonly min: number | null;
  readonly max: number | null;
  readonly mean: number | null;
  readonly std: number | null;
  readonly zeros: number;
  readonly nans: number;
  readonly infinities: number;
}

const NOTHING: Summary = {
  finite: 0,
  min: Infinity,
  max: -Infinity,
  mean: 0,
  squaredDeviations: 0,
  zeros: 0,
  nans: 0,
  infinities: 0,
};

/** The pairwise update of Chan, Golub and LeVeque. */
function merged(a: Summary, b: Summary): Summary {
  const finite = a.finite + b.finite;
  const share = finite === 0 ? 0 : b.finite / finite;
  const gap = b.mean - a.mean;
  return {
    finite,
    min: Math.min(a.min, b.min),
    max: Math.max(a.max, b.max),
    mean: a.mean + gap * share,
    squaredDeviations: a.squaredDeviations + b.squaredDeviations + a.finite * share * gap * gap,
    zeros: a.zeros + b.zeros,
    nans: a.nans + b.nans,
    infinities: a.infinities + b.infinities,
  };
}

export async function statisticsOf(valued: Valued, reader: ValueReader, advance: Advance): Promise<Statistics> {
  let total = NOTHING;
  for await (const values of reader.elementsOf(valued, advance)) total = merged(total, summarize(values));
  const { finite, min, max, mean, squaredDeviations, zeros, nans, infinities } = total;
  if (finite === 0) return { min: null, max: null, mean: null, std: null, zeros, nans, infinities };
  return { min, max, mean, std: Math.sqrt(squaredDeviations / finite), zeros, nans, infinities };
}
