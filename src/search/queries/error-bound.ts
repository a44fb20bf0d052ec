/** How much better than its estimate from rotated codes a row's true score may be. */
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Segment } from '../rows/segment.js';
import { distortionOf, type Settings } from '../settings.js';
import { meritOf } from './scan.js';

/** The best merit that a row with this estimate may have. With no row, that any row of the segment may have. */
export type Bound = (estimate: number, row?: number) => number;

/** In standard deviations. A row that only just belongs among the best is missed about once in 160 times, and others far less. */
const CONFIDENCE = 2.5;

interface Spreads {
  readonly centre: Float32Array;
  /** The length of what was encoded of each row: for cosine, as a share of the row's own. */
  readonly lengths: Float32Array;
  readonly longest: number;
}

const known = new WeakMap<QuantizedTensor, Spreads>();

function spreadsOf(codes: QuantizedTensor, isRelative: boolean): Spreads {
  if (known.has(codes)) return known.get(codes)!;
  const [lengths, along] = [codes.residualNorms!.toFloat32Array(), codes.projections!.toFloat32Array()];
  let longest = 0;
  for (let row = 0; row < lengths.length; row++) {
    if (isRelative) lengths[row] /= Math.sqrt(lengths[row] * lengths[row] + along[row] * along[row]);
    if (lengths[row] > longest) longest = lengths[row];
  }
  const spreads = { centre: codes.centre!.toFloat32Array(), lengths, longest };
  known.set(codes, spreads);
  return spreads;
}

const dot = (a: Float32Array, b: Float32Array): number => a.reduce((sum, value, at) => sum + value * b[at], 0);

/** Other schemes than the rotated ones rule nothing out. */
export function boundOf(settings: Settings, { codes }: Segment, query: Float32Array): Bound {
  const { metric, dimensions } = settings;
  const distortion = distortionOf(settings);
  if (distortion === undefined) return () => Infinity;
  const { centre, lengths, longest } = spreadsOf(codes as QuantizedTensor, metric === 'cosine');
  const square = dot(query, query);
  const across = Math.max(square - dot(query, centre) ** 2, 0) / (metric === 'cosine' ? square : 1);
  const perLength = CONFIDENCE * Math.sqrt((across * distortion) / Math.max(dimensions - 1, 1));
  return (estimate, row) => {
    const margin = perLength * (row === undefined ? longest : lengths[row]);
    // The error is in the dot product, which a squared distance has twice.
    const best = metric === 'euclidean' ? Math.sqrt(Math.max(estimate * estimate - 2 * margin, 0)) : estimate + margin;
    return meritOf(best, metric);
  };
}
