/** A histogram of a tensor's finite, non-zero magnitudes, with a bin for each power of two. */
import { FLOAT32, FLOAT64, FLOAT8_E8M0FNU, INT32, UINT8 } from '../formats/dtypes.js';
import { composite } from '../tensor/composite.js';
import { zeros } from '../tensor/creation.js';
import { as } from '../tensor/reductions.js';
import { valueOf, type Tensor } from '../tensor/tensor.js';

/** How many of a tensor's finite, non-zero values lie in each power of two. */
export interface Magnitudes {
  /** `counts[i]` values are at least 2^(lowest + i), and under twice that. The bins of 2^±127 take all beyond. */
  readonly lowest: number;
  /** One for each power, from `lowest` up. */
  readonly counts: readonly number[];
}

/** An e8m0 code is a bare exponent. The last code is NaN, which zeros and infinities become too. */
const CODES = 256;

export class MagnitudeCounter {
  #counts = zeros([CODES], { dtype: FLOAT64.name });

  add(values: Tensor): void {
    const inputs = [valueOf('measure', 'the values', values.reshape([values.size]))];
    const exponents = composite({ operation: 'measure', inputs, settings: ['exponents'] }, (x) =>
      as(x, x.dtype === FLOAT64.name ? FLOAT64 : FLOAT32)
        .abs()
        .to(FLOAT8_E8M0FNU.name, { rounding: 'down' }),
    );
    this.#counts = this.#counts.scatterAdd(as(exponents.bitcast(UINT8.name), INT32), 1);
  }

  /** Undefined if nothing has been counted. */
  get magnitudes(): Magnitudes | undefined {
    const counts = Array.from(this.#counts.toFloat64Array().subarray(0, -1));
    const [first, last] = [counts.findIndex(Boolean), counts.findLastIndex(Boolean)];
    return first < 0 ? undefined : { lowest: first - FLOAT8_E8M0FNU.bias, counts: counts.slice(first, last + 1) };
  }
}
