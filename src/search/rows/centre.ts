/**
 * Chooses the centre of rotated codes. It follows the mean of all rows so far, so the first few do not decide it. Rows that
 * have been encoded keep theirs, since scores from different centres can be compared.
 */
import { concat } from '../../tensor/joining.js';
import { describeCoding, partsIn, tensorsOf } from '../../tensor/parts.js';
import { quantize } from '../../tensor/quantize.js';
import { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Settings } from '../settings.js';
import { decodedRows } from './finer.js';
import { sampleRows } from './sampling.js';
import { rowsIn, type Part, type Segment } from './segment.js';

/** Rows that can be sampled. */
export interface Population {
  readonly count: number;
  /** In float32. */
  valuesAt(rows: Int32Array): Tensor;
}

const SAMPLE_ROWS = 512;
/** Segments with different centres cannot be merged, so one that is in use may leave so much more to encode than a new one. */
const TOLERANCE = 1.02;
/** The mean moves slowly, so it is looked at only so many times while the rows double. */
const LOOKS = 32;

const codingNames = new WeakMap<object, string>();

/** Equal for segments whose codes can be joined: they have one layout, and share the same centre and rotation. */
export function codingName({ codes }: Segment): string {
  const parts = partsIn(codes);
  if (!parts) return codes.dtype;
  if (!codingNames.has(codes)) {
    const shared = tensorsOf(parts).map((each) => (each.shape.length === 1 ? each.toFloat32Array() : ''));
    codingNames.set(codes, [describeCoding(parts), ...shared].join(';'));
  }
  return codingNames.get(codes)!;
}

const countOf = (populations: readonly Population[]): number => populations.reduce((sum, { count }) => sum + count, 0);

function sampleOf(populations: readonly Population[]): Tensor {
  const total = countOf(populations);
  const places = sampleRows(total, Math.min(SAMPLE_ROWS, total));
  let end = 0;
  const samples = populations.flatMap(({ count, valuesAt }) => {
    const start = (end += count) - count;
    const rows = places.filter((place) => place >= start && place < end).map((place) => place - start);
    return rows.length > 0 ? [valuesAt(rows)] : [];
  });
  return concat(samples);
}

/** The share of each row's squared length that is left when its part along the centre is taken away, summed. */
function leftOver(sample: Float32Array, centre: Float32Array): number {
  let sum = 0;
  for (let start = 0; start < sample.length; start += centre.length) {
    let [along, square] = [0, 0];
    for (let at = 0; at < centre.length; at++) {
      along += sample[start + at] * centre[at];
      square += sample[start + at] * sample[start + at];
    }
    if (square > 0) sum += Math.max(1 - (along * along) / square, 0);
  }
  return sum;
}

/** Codes to pass as `like` for rows that are to join the parts. */
export function chooseCentre({ dtype }: Settings, parts: readonly Part[], incoming: Population): QuantizedTensor {
  // Deleted rows are few enough to be sampled too.
  const held = parts.map(({ segment }): Population => ({
    count: rowsIn(segment),
    valuesAt: (rows) => decodedRows({ segment, rows }),
  }));
  const count = countOf(held);
  const stage = (rows: number): number => Math.floor(LOOKS * Math.log2(rows));
  const latest = parts.findLast(({ segment }) => segment.codes instanceof QuantizedTensor);
  if (latest && stage(count) === stage(count + incoming.count)) return latest.segment.codes as QuantizedTensor;

  const sample = sampleOf([...held, incoming]);
  const values = sample.toFloat32Array();
  const costOf = (codes: QuantizedTensor): number => leftOver(values, codes.centre!.toFloat32Array());

  let best = quantize(sample, dtype);
  let least = TOLERANCE * costOf(best);
  for (const codes of new Map(parts.map(({ segment }) => [codingName(segment), segment.codes])).values()) {
    const cost = codes instanceof QuantizedTensor ? costOf(codes) : Infinity;
    if (cost <= least) [best, least] = [codes as QuantizedTensor, cost];
  }
  return best;
}
