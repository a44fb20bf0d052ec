/** Searches the scales that are kept apart from their codes, for the least weighted squared error. */
import { powerOfTwo, product, times } from '../core/numbers.js';
import { FLOAT32, FLOAT64 } from '../formats/dtypes.js';
import type { FloatFormat, Format } from '../formats/format.js';
import { full } from './creation.js';
import { as } from './reductions.js';
import { acrossRows, fused, inBlocks, type Sharing } from './sharing.js';
import { valueOf, type Tensor } from './tensor.js';
import { where } from './where.js';

export interface Sides {
  readonly scales: Tensor;
  readonly zeroPoints?: Tensor;
}

/** A factor for the scale, and a step for the zero point. */
type Trial = readonly [factor: number, step?: number];

/** The trials of a round all start from the best of the rounds before it. */
type Rounds = readonly (readonly Trial[])[];

export interface Search {
  readonly operation: string;
  readonly x: Tensor;
  readonly importance: Tensor;
  /** Of the codes. */
  readonly format: Format;
  readonly sharing: Sharing;
  readonly trials: Rounds;
  readonly outerScales?: Tensor;
  codesFor(sides: Sides): Tensor;
}

const scaling = (...factors: number[]): Trial[] => factors.map((factor) => [factor]);

export const MX_TRIALS: Rounds = [scaling(2, 0.5, 0.25)];
/** At 1.5 the largest value moves from the code for 6 to that for 4, below which the codes are closer. */
export const NVFP4_TRIALS: Rounds = [scaling(0.62, 0.7, 0.78, 0.85, 0.92, 1.08, 1.17, 1.27, 1.38, 1.5, 1.62, 1.75)];

export function affineTrials({ kind, bits }: Format, hasZeroPoints: boolean): Rounds {
  // Floats have range to spare, and a larger scale only moves their steps.
  if (kind === 'float') return [scaling(0.97, ...times(15, (at) => 1 + (at + 1) / 16))];
  const coarse =
    bits <= 4
      ? scaling(1.06, 0.96, 0.92, 0.88, 0.84, 0.8, 0.75, 0.69, 0.62, 0.54, 0.45, 0.35)
      : scaling(1.012, 1.006, 0.994, 0.988, 0.98, 0.96, 0.92, 0.85, 0.75, 0.6);
  const shifts = [-1, 1].flatMap((step) => [0.94, 1, 1.06].map((factor): Trial => [factor, step]));
  const fine = (bits <= 4 ? [0.025, 0.01] : [0.003]).map((step) => scaling(1 - step, 1 + step));
  return [coarse, ...(hasZeroPoints ? [shifts] : []), ...fine];
}

function tried({ format }: Search, { scales, zeroPoints }: Sides, [factor, step = 0]: Trial): Sides {
  const own = valueOf('quantize', 'the scales', scales).format as FloatFormat;
  const moved = as(scales, FLOAT32).mul(factor);
  // Readers of a byte's scale need not expect a subnormal one.
  const least = own.bits === 8 ? powerOfTwo(own.minExponent) : 0;
  const points = zeroPoints && as(zeroPoints, FLOAT32).add(step);
  return {
    scales: as(moved.clamp(least, own.max), own),
    zeroPoints: points?.clamp(format.kind === 'integer' ? format.min : 0, format.max).to(zeroPoints!.dtype),
  };
}

/** Gives a function that reduces the weighted squared errors over what shares each scale, each error first in `units`. */
function errorsOf(search: Search): (sides: Sides, units?: Tensor) => Tensor {
  const { operation, sharing, outerScales, codesFor } = search;
  const [values, weights] = [search.x, search.importance].map((each) => inBlocks(each, sharing));
  const spread = (side: Tensor): Tensor => side.reshape([...side.shape, 1]);
  return (sides, units) => {
    const { zeroPoints } = sides;
    const scales = outerScales ? as(sides.scales, FLOAT32).mul(outerScales) : sides.scales;
    const others = [scales, ...(zeroPoints ? [zeroPoints] : []), ...(units ? [units] : [])].map(spread);
    const inputs = [values, weights, inBlocks(codesFor(sides), sharing), ...others];
    const settings = ['errors', Boolean(zeroPoints), Boolean(units)];
    const ofRows = fused(operation, settings, inputs, (x, weight, codes, scale, ...rest) => {
      const steps = zeroPoints ? as(codes, FLOAT32).sub(as(rest[0], FLOAT32)) : as(codes, FLOAT32);
      const error = as(as(x, FLOAT32), FLOAT64).sub(as(steps.mul(as(scale, FLOAT32)), FLOAT64));
      const weighted = error.mul(error).mul(as(weight, FLOAT64));
      return units ? weighted.mul(rest.at(-1)!).round().sum({ axis: -1 }) : weighted.max({ axis: -1 });
    });
    return acrossRows(ofRows, units ? 'sum' : 'max', sharing);
  };
}

/**
 * A sum of floats depends on its order, and so on the backend. So errors are rounded to whole numbers of a small unit, whose sums
 * are exact as long as they are small enough to win.
 */
export function searchSides(first: Sides, search: Search): Sides {
  const { x, sharing, trials } = search;
  const { isWhole, rows = [], blockSize = Infinity } = sharing;
  const count = isWhole
    ? x.size
    : product([...rows, blockSize].map((size, at, all) => Math.min(size, x.shape.at(at - all.length)!)));
  const errors = errorsOf(search);
  const largest = errors(first);
  const units = full([], Math.floor(powerOfTwo(52) / count), { dtype: 'float64' }).div(
    where(largest.eq(0), 1, largest),
  );
  // A winner must gain more than the rounding could account for.
  let [best, least] = [first, errors(first, units).sub(count)];
  for (const round of trials) {
    const start = best;
    for (const trial of round) {
      const sides = tried(search, start, trial);
      const error = errors(sides, units);
      const wins = error.lt(least);
      least = where(wins, error, least);
      best = {
        scales: where(wins, sides.scales, best.scales),
        zeroPoints: best.zeroPoints && where(wins, sides.zeroPoints!, best.zeroPoints),
      };
    }
  }
  return best;
}
