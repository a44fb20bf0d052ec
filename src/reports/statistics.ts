/** A whole tensor's statistics, from its chunks'. */
import { unitFor } from '../core/norms.js';
import { paced } from '../core/pacing.js';
import type { StoredTensor } from '../io/format.js';
import type { Advance } from '../io/progress.js';
import { summarize, type Summary } from '../tensor/statistics.js';
import type { Tensor } from '../tensor/tensor.js';
import type { ValueReader } from './values.js';

/** A tensor's values in figures. The first four are of the finite values, and null if there are none. */
export interface Statistics {
  readonly min: number | null;
  readonly max: number | null;
  readonly mean: number | null;
  readonly std: number | null;
  readonly zeros: number;
  readonly nans: number;
  readonly infinities: number;
}

interface Part extends Omit<Summary, 'squaredDeviations'> {
  readonly std: number;
}

const NOTHING: Part = { finite: 0, min: Infinity, max: -Infinity, mean: 0, std: 0, zeros: 0, nans: 0, infinities: 0 };

function partOf(values: Tensor): Part {
  const summary = summarize(values);
  if (summary.finite === 0) return { ...summary, std: 0 };
  const largest = Math.max(-summary.min, summary.max);
  const unit = largest > 0 ? unitFor(largest ** 2) : 1;
  const { mean, squaredDeviations } = unit === 1 ? summary : summarize(values.div(unit));
  return { ...summary, mean: mean * unit, std: Math.sqrt(squaredDeviations / summary.finite) * unit };
}

/** The pairwise update of Chan, Golub and LeVeque, with no square or difference that could overflow. */
function merged(a: Part, b: Part): Part {
  const finite = a.finite + b.finite;
  const [ofA, ofB] = [a, b].map((part) => part.finite / (finite || 1));
  const halfGap = b.mean / 2 - a.mean / 2;
  return {
    finite,
    min: Math.min(a.min, b.min),
    max: Math.max(a.max, b.max),
    mean: a.mean + halfGap * ofB + halfGap * ofB,
    std: Math.hypot(Math.sqrt(ofA) * a.std, Math.sqrt(ofB) * b.std, 2 * Math.sqrt(ofA * ofB) * halfGap),
    zeros: a.zeros + b.zeros,
    nans: a.nans + b.nans,
    infinities: a.infinities + b.infinities,
  };
}

export async function statisticsOf(stored: StoredTensor, reader: ValueReader, advance: Advance): Promise<Statistics> {
  let total = NOTHING;
  for await (const values of reader.elementsOf(stored, advance))
    total = merged(total, await paced(undefined, () => partOf(values)));
  const { finite, ...statistics } = total;
  return finite > 0 ? statistics : { ...statistics, min: null, max: null, mean: null, std: null };
}
