import { checkFlag, checkNumber, readOptions } from '../core/arguments.js';
import { FLOAT64 } from '../formats/dtypes.js';
import { broadcastAll } from '../ops/lanewise.js';
import { composite } from './composite.js';
import { readNested } from './reading.js';
import { as } from './reductions.js';
import { valueOf, viewOf, type Tensor } from './tensor.js';

/** For `allClose`. */
export interface AllCloseOptions {
  /** 1e-8 by default. */
  atol?: number;
  /** 1e-5 by default. */
  rtol?: number;
  /** Whether NaN is close to NaN. */
  equalNaN?: boolean;
}

/**
 * Whether `|actual - expected| <= atol + rtol·|expected|` everywhere, in float64. The two broadcast, and may have any
 * dtypes.
 * @example
 * ```ts
 * const x = tensor([0.1, 100.1]);
 * allClose(x.to('bfloat16'), x); // => false
 * allClose(x.to('bfloat16'), x, { rtol: 2 ** -8 }); // => true
 * ```
 */
export function allClose(actual: Tensor, expected: Tensor, options?: AllCloseOptions): boolean {
  const operation = 'allClose';
  const asked = readOptions(operation, options, ['atol', 'rtol', 'equalNaN']);
  const [atol, rtol] = [
    checkNumber(operation, 'atol', asked.atol ?? 1e-8, 0),
    checkNumber(operation, 'rtol', asked.rtol ?? 1e-5, 0),
  ];
  const equalNaN = checkFlag(operation, 'equalNaN', asked.equalNaN);
  const inputs = [valueOf(operation, 'actual', actual), valueOf(operation, 'expected', expected)];
  broadcastAll(operation, inputs);
  const result = composite({ operation, inputs, settings: [atol, rtol, equalNaN] }, (left, right) => {
    const [x, y] = [as(left, FLOAT64), as(right, FLOAT64)];
    const close = x.eq(y).or(y.isFinite().and(x.sub(y).abs().le(y.abs().mulAdd(rtol, atol))));
    return (equalNaN ? close.or(x.isNaN().and(y.isNaN())) : close).all();
  });
  return readNested(operation, viewOf(operation, result)) as boolean;
}
