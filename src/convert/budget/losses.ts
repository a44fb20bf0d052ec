/** What each type would cost a tensor, from some of its rows. */
import { DemitensorError } from '../../core/errors.js';
import { product, times } from '../../core/numbers.js';
import { paced } from '../../core/pacing.js';
import type { StoredTensor } from '../../io/format.js';
import { blaming } from '../../io/messages.js';
import type { Advance } from '../../io/progress.js';
import { CLAMPING } from '../../reports/candidates.js';
import type { Target } from '../../reports/planning/target.js';
import { sampleRows } from '../../search/rows/sampling.js';
import type { ValueReader } from '../../reports/values.js';
import { concat } from '../../tensor/joining.js';
import type { Tensor } from '../../tensor/tensor.js';
import { quantizeWith } from '../calibration/compensation.js';
import type { Sensitivity } from '../calibration/sensitivity.js';

/** The loss is `factor` times the sum of the rows' squared errors, each weighted by its column's importance. */
export interface Sample extends Pick<Sensitivity, 'inputRounding'> {
  readonly rows: Tensor;
  readonly importance?: Tensor;
  readonly factor: number;
}

const SAMPLED_ROWS = 64;

/** Each row is drawn as often as it matters, at even steps along their running sum. */
export function sampleBySensitivity(weight: Tensor, { rows, columns, inputRounding }: Sensitivity): Sample {
  const sums = rows.to('float64').cumsum().data as Float64Array;
  let row = 0;
  const drawn = times(SAMPLED_ROWS, (at) => {
    while (row < sums.length - 1 && sums[row] < ((at + 0.5) * sums.at(-1)!) / SAMPLED_ROWS) row++;
    return row;
  });
  return { rows: weight.take(drawn).to('float32'), importance: columns, inputRounding, factor: 1 / SAMPLED_ROWS };
}

const weighted = (values: Tensor, importance?: Tensor): number => {
  const squares = values.to('float64').pow(2);
  return (importance ? squares.mul(importance) : squares).sum().item() as number;
};

/** For a tensor whose effect is not known. The loss is its squared error, or with `isRelative` that over its squared values. */
export async function sampleEvenly(
  reader: ValueReader,
  stored: StoredTensor,
  { isRelative, importance }: { isRelative: boolean; importance?: Tensor },
  advance: Advance,
): Promise<Sample> {
  const count = product(stored.shape.slice(0, -1));
  const [wanted, parts] = [Array.from(sampleRows(count, Math.min(count, 2 * SAMPLED_ROWS))), [] as Tensor[]];
  let first = 0;
  for await (const batch of reader.rowsOf(stored, advance)) {
    const own = wanted.map((row) => row - first).filter((row) => row >= 0 && row < batch.shape[0]);
    parts.push(batch.take(own).to('float32'));
    first += batch.shape[0];
  }
  const rows = concat(parts);
  return { rows, importance, factor: isRelative ? 1 / (weighted(rows, importance) || 1) : count / wanted.length };
}

/** A type that cannot hold the values has no finite loss. */
export function lossOf(
  file: string,
  name: string,
  { rows, importance, inputRounding, factor }: Sample,
  target: Target,
  signal?: AbortSignal,
): Promise<number> {
  return paced(signal, () => {
    try {
      const rounded = target.scheme
        ? blaming(file, name, undefined, () => quantizeWith(rows, target, importance))
        : rows.to(target.name, CLAMPING);
      const ofInputs = (target.scheme && inputRounding?.get(target.scheme.layout.size)) ?? 0;
      return factor * (weighted(rounded.to('float32').sub(rows), importance) + ofInputs * weighted(rows));
    } catch (error) {
      if (error instanceof DemitensorError && error.code === 'OVERFLOW') return Infinity;
      throw error;
    }
  });
}
