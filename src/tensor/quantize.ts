import { readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { powerOfTwo, product } from '../core/numbers.js';
import { FLOAT16, FLOAT32 } from '../formats/dtypes.js';
import { BINARY, schemeOf, SCHEMES, type QuantizedDType, type Scheme } from '../formats/schemes.js';
import { exactly, isTracing, withInterpreter, withoutGradients } from '../ops/apply.js';
import { required } from '../ops/checks.js';
import { eager } from '../ops/eager.js';
import { copyInto } from '../ops/execute.js';
import type { KernelOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { checkRows, readBitOrder, refuseOptions, rowsOfCodes } from './assembling.js';
import { composite } from './composite.js';
import { encodedParts, refusal, unfitValues, type Rows } from './encoding.js';
import { readImportance } from './importance.js';
import { tensorsOf, withTensors, type Parts } from './parts.js';
import { wrapQuantized, type QuantizedTensor } from './quantized.js';
import { as } from './reductions.js';
import { rotatedParts } from './rotated.js';
import { scaleApart } from './scaling.js';
import { applyOp, valueIn, valueOf, wrap, type Tensor } from './tensor.js';
import type { QuantizeOptions } from './scaling.js';

const ROUNDING_OPTIONS = ['rounding', 'seed', 'offset'] as const;
export const FAMILY_OPTIONS: Record<Scheme['family'], readonly (keyof QuantizeOptions)[]> = {
  affine: ['scale', 'blockSize', 'zeroPoint', 'scaleDtype', 'importance', ...ROUNDING_OPTIONS],
  binary: ['bitOrder'],
  mx: ['scaleRule', 'importance', ...ROUNDING_OPTIONS],
  nvfp4: ['scale', 'importance', ...ROUNDING_OPTIONS],
  ggml: ['importance'],
  rotated: ['seed', 'like'],
};
const ALL_OPTIONS = [...new Set(Object.values(FAMILY_OPTIONS).flat())];
/** Rounding at most doubles a value, so a smaller one cannot come back as Inf. */
const HUGE = powerOfTwo(126);

/** The largest magnitude of each row, in float32, or NaN where there is one. */
function peaksOf(operation: string, values: Tensor): Tensor {
  const inputs = [valueOf(operation, 'the input', values)];
  return composite({ operation, inputs, settings: ['peaks'] }, (x) => as(x, FLOAT32).abs().max({ axis: -1 }));
}

/** Gives the largest magnitude of `decoded`, if that is finite. */
function checkFinite(rows: Rows, decoded: Tensor): number {
  if (decoded.size === 0) return 0;
  const peaks = peaksOf(rows.operation, decoded);
  const peak = peaks.max().item() as number;
  if (Number.isFinite(peak)) return peak;
  throw refusal(rows, peaks.isFinite().argmin().item() as number);
}

function checkScaled(rows: Rows, result: QuantizedTensor): void {
  const safe = result.scales!.dtype === FLOAT16.name ? FLOAT16.max : HUGE;
  if (checkFinite(rows, rows.values) > safe) checkFinite(rows, result.to('float32').reshape(rows.values.shape));
}

/** `checkScaled` for a trace. Its inputs are the values and the result's tensors, the first of which it passes on. */
const checkedBytes: KernelOp<Omit<Rows, 'values'> & { parts: Parts }> = {
  kind: 'kernel',
  name: 'quantize',
  infer: ([, { format, shape }]) => ({ format, shape }),
  run([values, ...tensors], output, { parts, ...rows }) {
    withInterpreter(eager, () => checkScaled({ ...rows, values: wrap(values) }, withTensors(parts, tensors.map(wrap))));
    copyInto(rows.operation, output, tensors[0]);
  },
  expand([values, ...tensors], { parts, ...rows }) {
    const finite = (x: Tensor): Spec => valueIn(x.isFinite().all())!;
    const { nonFinite, tooLarge } = unfitValues(rows);
    const fits = finite(withTensors(parts, tensors.map(wrap)).to('float32'));
    return required(required(tensors[0], finite(wrap(values)), nonFinite), fits, tooLarge);
  },
};

/** As `quantize`, for rows that are part of a larger tensor, from its row `firstRow` on. */
export function quantizeRows(
  operation: string,
  x: Tensor,
  dtype: unknown,
  asked: QuantizeOptions | undefined,
  firstRow: number,
): QuantizedTensor {
  const given = readOptions(operation, asked, ALL_OPTIONS);
  const scheme = schemeOf(operation, dtype);
  if (!scheme.writable) {
    const names = SCHEMES.flatMap(({ name, writable }) => (writable ? [name] : [])).join(', ');
    throw new DemitensorError('INVALID_DTYPE', `${operation}: ${scheme.name} can only be read; use one of ${names}`);
  }
  refuseOptions(operation, scheme, given, FAMILY_OPTIONS[scheme.family]);
  const { shape } = valueOf(operation, 'the input', x);
  checkRows(operation, scheme, shape);
  const columns = shape.at(-1)!;

  return withoutGradients(() => {
    const rows = { operation, scheme, firstRow };
    const options =
      given.importance === undefined
        ? given
        : { ...given, importance: readImportance(operation, given.importance, columns) };
    if (scheme.family === 'rotated') return wrapQuantized(rotatedParts(rows, x, options));
    if (!scheme.apart) {
      const bitOrder = scheme === BINARY ? readBitOrder(operation, options.bitOrder) : undefined;
      return wrapQuantized(encodedParts(rows, x, { bitOrder, importance: options.importance }));
    }
    const values = x.reshape([product(shape.slice(0, -1)), columns]);
    const { codes, ...sides } = exactly(() => scaleApart(operation, x, scheme, options));
    const parts = { scheme, columns, bytes: rowsOfCodes(codes, scheme), ...sides };
    if (isTracing()) {
      const inputs = [values, ...tensorsOf(parts)].map((each) => valueIn(each)!);
      return wrapQuantized({ ...parts, bytes: applyOp(checkedBytes, inputs, { ...rows, parts }) });
    }
    const result = wrapQuantized(parts);
    checkScaled({ ...rows, values }, result);
    return result;
  });
}

/**
 * Quantises each row, along the last axis. Values are first rounded to float32, and must be finite.
 * @example
 * ```ts
 * const x = tensor([[254, -100, 0.9]]);
 * quantize(x, 'int8', { scale: 'row' }).codes.toArray(); // => [[127, -50, 0]]
 * quantize(x, 'binary', { bitOrder: 'big' }).toBytes(); // => Uint8Array.of(0b1010_0000)
 * quantize(ones([4, 32]), 'q4_0').byteLength; // => 4 * 18
 * ```
 */
export function quantize(x: Tensor, dtype: QuantizedDType, options?: QuantizeOptions): QuantizedTensor {
  return quantizeRows('quantize', x, dtype, options, 0);
}
