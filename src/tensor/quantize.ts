import { withTemporaries } from '../backends/memory.js';
import { FLOAT32, UINT8 } from '../formats/dtypes.js';
import type { BitOrder } from '../formats/layouts.js';
import type { Rounding } from '../formats/rounding.js';
import { BINARY, rowBytesOf, schemeOf, SCHEMES, type QuantizedDType, type Scheme } from '../formats/schemes.js';
import { binaryEncoder } from '../kernels/quantized/binary.js';
import type { Encoder } from '../kernels/quantized/encode.js';
import { ggmlEncoder } from '../kernels/quantized/ggml.js';
import { isContiguous, type View } from '../kernels/view.js';
import { exactly, isTracing, withInterpreter, withoutGradients } from '../ops/apply.js';
import { temporary } from '../ops/buffers.js';
import { required, type Refusal } from '../ops/checks.js';
import { eager } from '../ops/eager.js';
import { copyInto } from '../ops/execute.js';
import type { KernelOp, Spec } from '../ops/op.js';
import { encode, paddedRows, rowsOf } from '../ops/scoring.js';
import { readOptions } from '../support/arguments.js';
import { DemitensorError } from '../support/errors.js';
import { powerOfTwo, product } from '../support/numbers.js';
import { checkRows, readBitOrder, refuseOptions, rowsOfCodes } from './assembling.js';
import { composite } from './composite.js';
import type { SeedOptions } from './options.js';
import { tensorsOf, withTensors, wrapQuantized, type Parts, type QuantizedTensor } from './quantized.js';
import { as } from './reductions.js';
import { scaleApart } from './scaling.js';
import { applyOp, valueIn, valueOf, viewOf, wrap, type Tensor } from './tensor.js';

/** For `quantize`. An option that the scheme does not take throws. */
export interface QuantizeOptions extends Partial<SeedOptions> {
  /**
   * Affine schemes: what shares a computed scale, which is a `row` by default; or the scales themselves, as `fromCodes`
   * takes them. `nvfp4`: the same for its outer scale, without `block`.
   */
  scale?: 'row' | 'tensor' | 'block' | number | Tensor;
  /** Affine schemes: how many neighbours share a scale. It implies `block`, with which it is 32 by default. */
  blockSize?: number | readonly number[];
  /**
   * Integer schemes: whether to compute zero points with the scales, as unsigned ones do by default; or, with given
   * scales, the zero points themselves.
   */
  zeroPoint?: boolean | number | Tensor;
  /** MX schemes: `floor`, the default, is OCP's rule and may clip a block's largest values. `ceil` never does. */
  scaleRule?: 'floor' | 'ceil';
  /** Of the codes: `nearest-even` by default. `stochastic` needs a seed. */
  rounding?: Rounding;
  /** `binary`: `little`, the default, puts a byte's first element in its lowest bit. NumPy and Vespa use `big`. */
  bitOrder?: BitOrder;
}

const ROUNDING_OPTIONS = ['rounding', 'seed', 'offset'] as const;
export const FAMILY_OPTIONS: Record<Scheme['family'], readonly (keyof QuantizeOptions)[]> = {
  affine: ['scale', 'blockSize', 'zeroPoint', ...ROUNDING_OPTIONS],
  binary: ['bitOrder'],
  mx: ['scaleRule', ...ROUNDING_OPTIONS],
  nvfp4: ['scale', ...ROUNDING_OPTIONS],
  ggml: [],
};
const ALL_OPTIONS = [...new Set(Object.values(FAMILY_OPTIONS).flat())];

/** How many values are converted or padded at a time. */
const SLAB_ELEMENTS = 1 << 19;
/** Rounding at most doubles a value, so a smaller one cannot come back as Inf. */
const HUGE = powerOfTwo(126);

interface Rows {
  readonly operation: string;
  readonly scheme: Scheme;
  /** `[rows, columns]` */
  readonly values: Tensor;
  /** What messages call the first. */
  readonly firstRow: number;
}

function refusal({ operation, scheme, values, firstRow }: Rows, row: number): DemitensorError {
  const own = values.take(row);
  const column = as(own, FLOAT32).abs().argmax().item() as number;
  const value = own.take(column);
  const where = `${operation}: row ${firstRow + row} has ${value.item()} in column ${column}`;
  if (!value.isFinite().item())
    return new DemitensorError('INVALID_ARGUMENT', `${where}; only finite values can be quantised`);
  return new DemitensorError('OVERFLOW', `${where}, which is too large for ${scheme.name}; scale the values down`);
}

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

/** Encodes some rows into contiguous bytes, and says whether they all fitted. */
function encodeRows(operation: string, encoder: Encoder, values: View, bytes: View): boolean {
  return withTemporaries(() => {
    if (values.shape[1] % encoder.size === 0) return encode(operation, encoder, values, bytes);
    const padded = paddedRows(operation, values, FLOAT32, encoder.size);
    const shape = [values.shape[0], (padded.shape[1] / encoder.size) * encoder.bytes];
    const blocks = temporary(operation, { format: UINT8, shape });
    const fitted = encode(operation, encoder, padded, blocks);
    copyInto(operation, bytes, { ...blocks, shape: bytes.shape });
    return fitted;
  });
}

function encodeInto(rows: Rows, encoder: Encoder, bytes: View): void {
  const { operation } = rows;
  const values = viewOf(operation, rows.values);
  const [count, columns] = values.shape;
  const fits = (start: number, end: number): boolean =>
    encodeRows(operation, encoder, rowsOf(values, start, end - start), rowsOf(bytes, start, end - start));
  const inPlace = values.format === FLOAT32 && isContiguous(values) && columns % encoder.size === 0;
  const step = inPlace ? count : Math.ceil(SLAB_ELEMENTS / columns);
  for (let start = 0; start < count && columns > 0; start += step) {
    let end = Math.min(start + step, count);
    if (fits(start, end)) continue;
    while (end - start > 1) {
      const middle = Math.floor((start + end) / 2);
      if (fits(start, middle)) start = middle;
      else end = middle;
    }
    throw refusal(rows, start);
  }
}

/** What a trace on a GPU can say, where no row or value is at hand. */
export function unfitValues({ operation, scheme }: Omit<Rows, 'values'>): Record<'nonFinite' | 'tooLarge', Refusal> {
  return {
    nonFinite: { code: 'INVALID_ARGUMENT', message: `${operation}: only finite values can be quantised` },
    tooLarge: {
      code: 'OVERFLOW',
      message: `${operation}: a value is too large for ${scheme.name}; scale the values down`,
    },
  };
}

interface EncodeAttrs extends Omit<Rows, 'values'> {
  readonly encoder: Encoder;
}

/** From `[rows, columns]` values to each row's bytes. */
export const encodeBlocks: KernelOp<EncodeAttrs> = {
  kind: 'kernel',
  name: 'quantize',
  infer: ([{ shape }], { scheme }) => ({ format: UINT8, shape: [shape[0], rowBytesOf(scheme, shape[1])] }),
  run([values], bytes, { encoder, ...rows }) {
    withInterpreter(eager, () => encodeInto({ ...rows, values: wrap(values) }, encoder, bytes));
  },
};

function checkScaled(rows: Rows, result: QuantizedTensor): void {
  if (checkFinite(rows, rows.values) > HUGE) checkFinite(rows, result.to('float32').reshape(rows.values.shape));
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
  const options = readOptions(operation, asked, ALL_OPTIONS);
  const scheme = schemeOf(operation, dtype);
  if (!scheme.writable) {
    const names = SCHEMES.flatMap(({ name, writable }) => (writable ? [name] : [])).join(', ');
    throw new DemitensorError('INVALID_DTYPE', `${operation}: ${scheme.name} can only be read; use one of ${names}`);
  }
  refuseOptions(operation, scheme, options, FAMILY_OPTIONS[scheme.family]);
  const { shape } = valueOf(operation, 'the input', x);
  checkRows(operation, scheme, shape);
  const columns = shape.at(-1)!;

  return withoutGradients(() => {
    const rows = { operation, scheme, firstRow };
    const values = x.reshape([product(shape.slice(0, -1)), columns]);
    if (!scheme.apart) {
      const bitOrder = scheme === BINARY ? readBitOrder(operation, options.bitOrder) : undefined;
      const encoder = bitOrder ? binaryEncoder(bitOrder) : ggmlEncoder(scheme.layout);
      const bytes = applyOp(encodeBlocks, [valueIn(values)!], { ...rows, encoder });
      return wrapQuantized({ scheme, columns, bitOrder, bytes: bytes.reshape(shape.with(-1, bytes.shape[1])) });
    }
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
