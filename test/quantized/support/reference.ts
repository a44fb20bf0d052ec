/** The schemes that keep codes and scales apart, one value at a time: from ONNX, OCP MX 1.0 and torchao's NVFP4. */
import { finfo, iinfo } from '../../../src/index.js';
import { threefry } from '../../support/threefry.js';
import { chunks, f32, largestMagnitude, rounded } from './numbers.js';

export const INTEGERS = ['int8', 'uint8', 'int4', 'uint4'];
export const AFFINE = [...INTEGERS, 'float8_e4m3fn', 'float8_e5m2', 'float8_e4m3fnuz', 'float8_e5m2fnuz'];

/** Each scheme's element dtype. */
export const MX = {
  mxfp8: 'float8_e4m3fn',
  mxfp8_e5m2: 'float8_e5m2',
  mxfp6: 'float6_e2m3fn',
  mxfp6_e3m2: 'float6_e3m2fn',
  mxfp4: 'float4_e2m1fn',
};

/** A zero keeps the value's sign, as it does under any other scale. */
const quotient = (value, scale) => (scale === 0 ? value * 0 : f32(value / scale));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Rounds element `index` of the tensor as the options ask. */
const rounder =
  ({ rounding, seed, offset = 0 }) =>
  (value, dtype, index) =>
    rounded(value, dtype, { rounding }, rounding === 'stochastic' ? threefry(seed, offset + index)[0] : 0);

function affineParameters(values: number[], dtype: string, asymmetric: boolean) {
  const { min, max } = INTEGERS.includes(dtype) ? iinfo(dtype) : finfo(dtype);
  // Unsigned codes make negative values 0, so those do not widen the scale.
  const reached = min === 0 ? values.filter((value) => value > 0) : values;
  if (!asymmetric) return { scale: f32(largestMagnitude(reached) / max), zeroPoint: 0 };
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const scale = f32(f32(high - low) / (max - min));
  return { scale, zeroPoint: rounded(f32(min - quotient(low, scale)), dtype) };
}

function affine(rows: number[][], dtype: string, options) {
  const { scale = 'row', blockSize = scale === 'block' ? 32 : rows[0].length } = options;
  const { zeroPoint = typeof scale === 'string' && dtype.startsWith('u') } = options;
  const round = rounder(options);
  const blocks = rows.flatMap((row) => chunks(row, blockSize));
  const parametersOf = (values) =>
    typeof scale === 'number'
      ? { scale: f32(scale), zeroPoint: Number(zeroPoint) }
      : affineParameters(values, dtype, zeroPoint);
  const parameters = scale === 'row' || scale === 'block' ? blocks.map(parametersOf) : [parametersOf(rows.flat())];
  const [codes, values] = [[], []] as number[][];
  blocks.forEach((block, position) => {
    const { scale, zeroPoint } = parameters[position % parameters.length];
    for (const value of block) {
      const integer = INTEGERS.includes(dtype);
      const near = round(quotient(value, scale), integer ? 'int32' : dtype, codes.length);
      codes.push(integer ? rounded(near + zeroPoint, dtype) : near);
      values.push(f32((codes.at(-1)! - zeroPoint) * scale));
    }
  });
  return {
    codes,
    values,
    scales: parameters.map(({ scale }) => scale),
    zeroPoints: zeroPoint === false ? undefined : parameters.map(({ zeroPoint }) => zeroPoint),
  };
}

function mx(rows: number[][], scheme: string, options) {
  const [dtype, round, inputs] = [MX[scheme], rounder(options), rows.flat()];
  const { max } = finfo(dtype);
  const scales = chunks(inputs, 32).map((block) => {
    const largest = largestMagnitude(block);
    const exponent =
      options.scaleRule === 'ceil'
        ? Math.ceil(Math.log2(largest / max))
        : Math.floor(Math.log2(largest)) - Math.floor(Math.log2(max));
    return 2 ** clamp(exponent, -127, 127);
  });
  const codes = inputs.map((value, index) => round(f32(value / scales[index >> 5]), dtype, index));
  return { codes, scales, values: codes.map((code, index) => f32(code * scales[index >> 5])) };
}

function nvfp4(rows: number[][], options) {
  const { scale = 'row' } = options;
  const [round, inputs] = [rounder(options), rows.flat()];
  const outerScales = (scale === 'row' ? rows : [inputs]).map((values) =>
    f32(typeof scale === 'number' ? scale : largestMagnitude(values) / (448 * 6)),
  );
  const outerOf = (index) => outerScales[Math.floor(index / rows[0].length) % outerScales.length];
  const scales = chunks(inputs, 16).map((block, position) =>
    rounded(Math.max(quotient(f32(largestMagnitude(block) / 6), outerOf(16 * position)), 2 ** -6), 'float8_e4m3fn'),
  );
  const inverseOf = (index) => quotient(quotient(1, outerOf(index)), scales[index >> 4]);
  const scaleOf = (index) => f32(scales[index >> 4] * outerOf(index));
  const codes = inputs.map((value, index) => round(f32(value * inverseOf(index)), 'float4_e2m1fn', index));
  return { codes, scales, outerScales, values: codes.map((code, index) => f32(code * scaleOf(index))) };
}

/** Flat lists of the codes' own values, the scales, zero points and outer scales, and what they all stand for. */
export function referenceQuantize(rows: number[][], dtype: string, options = {}) {
  if (dtype === 'nvfp4') return nvfp4(rows, options);
  return dtype in MX ? mx(rows, dtype, options) : affine(rows, dtype, options);
}
