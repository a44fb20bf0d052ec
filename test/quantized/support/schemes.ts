/** A matrix in each scheme, beside its values by the references. */
import { fromBytes, fromCodes, quantize } from '../../../src/index.js';
import { guarded } from '../../support/guard.js';
import type { Random } from '../../support/random.js';
import { decodeGgml, ENCODERS, GGML, randomBlocks } from './ggml.js';
import { chunks, guardedTensor, matrix, uniform } from './numbers.js';
import { AFFINE, MX, referenceQuantize } from './reference.js';

/** ggml's types that have no one right encoding. */
export const SEARCHED = ['q2_k', 'q3_k', 'q4_k', 'q5_k', 'q6_k', 'iq4_nl', 'iq4_xs'];
export const WRITABLE = [...AFFINE, 'binary', ...Object.keys(MX), 'nvfp4', ...Object.keys(ENCODERS), ...SEARCHED];
export const ALL = [...new Set([...WRITABLE, ...Object.keys(GGML)])];

/** What the length of a row is a multiple of. */
export const multipleOf = (dtype: string): number =>
  GGML[dtype]?.size ?? (dtype in MX ? 32 : dtype === 'nvfp4' ? 16 : 1);

/** The shortest row of at least `columns` that the scheme takes. */
export const fitting = (dtype: string, columns: number) => Math.ceil(columns / multipleOf(dtype)) * multipleOf(dtype);

export const titleOf = (dtype: string, options = {}) =>
  [dtype, ...Object.entries(options).map(([key, value]) => `${key} ${value}`)].join(', ');

/** The arguments with which `fromCodes` puts a quantised tensor together again. */
export function partsOf({ codes, dtype, shape, scales, zeroPoints, outerScales, blockSize, bitOrder }) {
  return [codes, { dtype, shape, scales, zeroPoints, outerScales, blockSize, bitOrder }] as const;
}

/** The same tensor, with its packed rows and its scales each ending at a guard page. */
function guardedCopy(quantized) {
  const [codes, options] = partsOf(quantized);
  const rows = quantized.shape[0];
  const rowBytes = codes.slice(0, 1).toBytes().length;
  const packed = quantized.toBytes().subarray(0, rows * rowBytes);
  const { scales } = options;
  return fromCodes(fromBytes(guarded(packed), { dtype: 'uint8', shape: [rows, rowBytes] }), {
    ...options,
    scales: scales && fromBytes(guarded(scales.toBytes()), { dtype: scales.dtype, shape: scales.shape }),
  });
}

/** Uses three of the eight guarded buffers. */
export function randomQuantized(random: Random, dtype: string, [rows, columns]: number[], options = {}) {
  if (dtype in GGML) {
    const bytes = randomBlocks(random, dtype, rows * columns);
    const quantized = fromBytes(guarded(bytes), { dtype, shape: [rows, columns] });
    return { quantized, values: chunks([...decodeGgml(dtype, bytes)], columns) };
  }
  const inputs = matrix(rows, columns, (row) => uniform(random) * (1 + (row % 3)));
  const values =
    dtype === 'binary'
      ? inputs.flat().map((value) => (value > 0 ? 1 : -1))
      : referenceQuantize(inputs, dtype, options).values;
  return { quantized: guardedCopy(quantize(guardedTensor(inputs), dtype, options)), values: chunks(values, columns) };
}
