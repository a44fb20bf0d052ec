/** Quantises to the schemes that keep scales apart, in tensor operations and so in every rounding mode. */
import { checkChoice, invalidArgument } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { powerOfTwo, roundUp } from '../core/numbers.js';
import { FLOAT32, FLOAT8_E4M3FN, FLOAT8_E8M0FNU, INT32 } from '../formats/dtypes.js';
import type { FloatFormat, Format } from '../formats/format.js';
import type { Scheme } from '../formats/schemes.js';
import { floatBits } from '../ir/expressions.js';
import { convert } from '../ops/convert.js';
import type { MapOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { readConversion } from './arguments.js';
import { composite } from './composite.js';
import { ones, zeros } from './creation.js';
import type { Parts } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import { as } from './reductions.js';
import {
  blockIndices,
  checkEach,
  readBlocks,
  readScales,
  readZeroPoints,
  zeroPointFormat,
  type Blocks,
} from './sides.js';
import { applyOp, seedOf, valueOf, type Tensor } from './tensor.js';
import { where } from './where.js';
import type { BitOrder } from '../formats/layouts.js';
import type { Rounding } from '../formats/rounding.js';
import type { SeedOptions } from './options.js';

type Scaled = Pick<Parts, 'scales' | 'zeroPoints' | 'outerScales' | 'blockSize'> & { codes: Tensor };

interface Request {
  readonly operation: string;
  readonly x: Tensor;
  readonly format: Format;
  readonly options: QuantizeOptions;
}

const DEFAULT_BLOCK = 32;

/** Runs `body` as one compiled operation. `settings` holds whatever else it depends on. */
function fused(
  operation: string,
  settings: unknown[],
  inputs: Tensor[],
  body: (...inputs: Tensor[]) => Tensor,
): Tensor {
  return composite({ operation, inputs: inputs.map((input) => valueOf(operation, 'an input', input)), settings }, body);
}

/** The largest of `measure` of the values that share each scale, and of 0, in the shape of a side. */
function largest(
  { operation, x }: Request,
  measure: 'abs' | 'neg' | 'relu',
  sharing: number | 'row' | 'tensor',
): Tensor {
  const columns = x.shape.at(-1)!;
  const size = typeof sharing === 'number' ? Math.min(sharing, columns) : columns;
  const shape = sharing === 'tensor' ? [1] : x.shape.with(-1, sharing === 'row' ? 1 : Math.ceil(columns / sharing));
  if (x.size === 0) return zeros(shape);
  const padding = x.shape.map((_, axis) => [0, axis === x.shape.length - 1 ? roundUp(columns, size) - columns : 0]);
  return fused(operation, [measure, sharing], [columns % size === 0 ? x : x.pad(padding)], (values) => {
    const measured = as(sharing === 'tensor' ? values : values.reshape([...shape, size]), FLOAT32)[measure]();
    return measured
      .max(sharing === 'tensor' ? {} : { axis: -1 })
      .relu()
      .reshape(shape);
  });
}

/** The codes of `scaled`, which gets the values and each side in shapes that broadcast. The sides' count identifies it. */
function codesOf(
  { operation, x, format, options: { rounding, seed, offset } }: Request,
  { blockSize, zeroPoints }: Pick<Scaled, 'blockSize' | 'zeroPoints'>,
  sides: Tensor[],
  scaled: (values: Tensor, ...sides: Tensor[]) => Tensor,
): Tensor {
  const columns = x.shape.at(-1)!;
  const ragged = blockSize !== undefined && columns % blockSize !== 0;
  const split = blockSize !== undefined && blockSize > 1 && !ragged;
  const spread = (side: Tensor): Tensor => {
    if (ragged) return side.take(blockIndices(columns, blockSize), { axis: -1 });
    return split ? side.reshape([...side.shape, 1]) : side;
  };
  const values = split ? x.reshape([...x.shape.slice(0, -1), columns / blockSize, blockSize]) : x;
  const operands = [values, ...[...sides, ...(zeroPoints ? [zeroPoints] : [])].map(spread)];
  const noise = seedOf(operation, seed);
  const inputs: Spec[] = [...operands.map((each) => valueOf(operation, 'an input', each)), ...(noise ? [noise] : [])];
  const settings = ['codes', format.name, sides.length, Boolean(zeroPoints), show(rounding), show(offset)];
  return composite({ operation, inputs, settings }, (own, ...rest) => {
    const quotients = valueOf(
      operation,
      'a quotient',
      scaled(as(own, FLOAT32), ...rest.map((side) => as(side, FLOAT32))),
    );
    const rule = { rounding, overflow: 'saturate', offset, seed: noise && valueOf(operation, 'seed', rest.at(-1)) };
    const conversion = readConversion(operation, quotients, (zeroPoints ? INT32 : format).name, rule);
    const rounded = applyOp(convert, conversion.inputs, conversion.attrs);
    return zeroPoints ? as(rounded.clamp(-256, 256).add(rest[sides.length]), format) : rounded;
  }).reshape(x.shape);
}

/** A scale of zero stands for zeros, whatever the codes. */
function divided(values: Tensor, scales: Tensor): Tensor {
  return values.div(where(scales.eq(0), Infinity, scales));
}

function checkedScales({ operation, x, options }: Request, blocks: Blocks): Tensor {
  const scales = readScales(operation, 'scale', options.scale, x.shape, blocks).to('float32');
  // Among many, a zero stands for a row or column that has nothing else. Alone it would lose every value.
  const [accepted, enough] =
    typeof options.scale === 'number' ? ['above 0', scales.gt(0)] : ['0 or more', scales.ge(0)];
  return checkEach(operation, 'scale', `finite and ${accepted} in float32`, scales, scales.isFinite().and(enough));
}

function givenSides(request: Request): Omit<Scaled, 'codes'> {
  const { operation, x, format, options } = request;
  const { scale, zeroPoint = false } = options;
  if (zeroPoint === true) throw invalidArgument(operation, 'zeroPoint', 'given too where the scale is', zeroPoint);
  const blocks = readBlocks(operation, options.blockSize, x.shape, scale);
  const given =
    zeroPoint === false ? undefined : readZeroPoints(operation, 'zeroPoint', zeroPoint, format, x.shape, blocks);
  return { blockSize: blocks.blockSize, scales: checkedScales(request, blocks), zeroPoints: given?.to(given.dtype) };
}

function computedSides(request: Request): Omit<Scaled, 'codes'> {
  const { operation, x, format, options } = request;
  const { scale = options.blockSize === undefined ? 'row' : 'block', zeroPoint = !format.signed } = options;
  const over = checkChoice(operation, 'scale', scale, ['row', 'tensor', 'block'] as const);
  if (Array.isArray(options.blockSize) || (over !== 'block' && options.blockSize !== undefined))
    throw invalidArgument(
      operation,
      'blockSize',
      "one size with scale 'block', unless scales are given",
      options.blockSize,
    );
  if (typeof zeroPoint !== 'boolean' || (zeroPoint && format.kind === 'float'))
    throw invalidArgument(
      operation,
      'zeroPoint',
      format.kind === 'float' ? 'false' : 'true or false for a computed scale',
      zeroPoint,
    );
  const blockSize =
    over === 'block' ? readBlocks(operation, options.blockSize ?? DEFAULT_BLOCK, x.shape).blockSize : undefined;
  const sharing = blockSize ?? (over as 'row' | 'tensor');
  if (!zeroPoint || format.kind === 'float')
    return { blockSize, scales: largest(request, format.signed ? 'abs' : 'relu', sharing).div(format.max) };

  // As ONNX's DynamicQuantizeLinear has it, zero is always in range and always exact.
  const [above, below] = [largest(request, 'relu', sharing), largest(request, 'neg', sharing)];
  const steps = format.max - format.min;
  const width = above.add(below);
  const scales = where(width.isFinite(), width.div(steps), above.div(steps).add(below.div(steps)));
  const zeroPoints = divided(below, scales).add(format.min).clamp(format.min, format.max);
  return { blockSize, scales, zeroPoints: as(zeroPoints, zeroPointFormat(format)) };
}

const isComputed = (scale: unknown): boolean => scale === undefined || typeof scale === 'string';

/** Unsigned codes with no zero point have no code for a negative value. */
function withoutNegatives(request: Request): Request {
  const { operation, x, format } = request;
  const accepted = `0 or more for ${format.name} codes with no zeroPoint`;
  return { ...request, x: checkEach(operation, 'every value', accepted, x, x.lt(0).not()) };
}

function affine(request: Request): Scaled {
  const sides = isComputed(request.options.scale) ? computedSides(request) : givenSides(request);
  const held = request.format.signed || sides.zeroPoints ? request : withoutNegatives(request);
  return { ...sides, codes: codesOf(held, sides, [sides.scales!], divided) };
}

/** The power of two that is peak / `max` rounded up, or peak / 2^⌊log2 max⌋ rounded down. Bits count where a quotient would round. */
const sharedExponent: MapOp<{ max: number; ceil: boolean }> = {
  kind: 'map',
  name: 'sharedExponent',
  infer: ([{ shape }]) => ({ format: FLOAT8_E8M0FNU, shape }),
  term: (args, { format }, { max, ceil }) => ({
    kind: 'map',
    name: `sharedExponent.${max}.${ceil}`,
    format,
    args,
    lanes(b, [{ value }]) {
      const [largestBits, binade] = [Number(floatBits('f32', max)), 1 << FLOAT32.mantissaBits];
      const carry = ceil ? binade - 1 - (largestBits % binade) : 0;
      const exponent = b.shr(b.add(b.bitsOf(value), carry), FLOAT32.mantissaBits);
      return { codes: b.max(b.sub(exponent, Math.floor(largestBits / binade) - FLOAT32.bias), 0) };
    },
  }),
};

function microscaled(request: Request, { multiple: blockSize }: Scheme): Scaled {
  const { operation, format, options } = request;
  const { max } = format as FloatFormat;
  const rule = checkChoice(operation, 'scaleRule', options.scaleRule ?? 'floor', ['floor', 'ceil']);
  const peaks = valueOf(operation, 'the peaks', largest(request, 'abs', blockSize));
  const scales = applyOp(sharedExponent, [peaks], { max, ceil: rule === 'ceil' });
  return { blockSize, scales, codes: codesOf(request, { blockSize }, [scales], divided) };
}

/** torchao multiplies by a reciprocal. Only where that overflows are the values divided. */
function byTwoScales(values: Tensor, scales: Tensor, outer: Tensor): Tensor {
  const inverse = ones([]).div(outer).div(scales);
  return where(inverse.isFinite(), values.mul(inverse), divided(values, outer.mul(scales)));
}

function nvfp4(request: Request, { multiple: blockSize }: Scheme): Scaled {
  const { operation, x, format, options } = request;
  const { max } = format as FloatFormat;
  const outerScales = isComputed(options.scale)
    ? largest(request, 'abs', checkChoice(operation, 'scale', options.scale ?? 'row', ['row', 'tensor'] as const)).div(
        max * FLOAT8_E4M3FN.max,
      )
    : checkedScales(request, readBlocks(operation, undefined, x.shape));
  const scales = fused(operation, ['nvfp4'], [largest(request, 'abs', blockSize), outerScales], (peaks, outer) =>
    as(
      peaks
        .div(max)
        .div(where(outer.eq(0), 1, outer))
        .clamp(powerOfTwo(FLOAT8_E4M3FN.minExponent), FLOAT8_E4M3FN.max),
      FLOAT8_E4M3FN,
    ),
  );
  return { blockSize, scales, outerScales, codes: codesOf(request, { blockSize }, [scales, outerScales], byTwoScales) };
}

export function scaleApart(operation: string, x: Tensor, scheme: Scheme, options: QuantizeOptions): Scaled {
  const quantizer = scheme.family === 'mx' ? microscaled : scheme.family === 'nvfp4' ? nvfp4 : affine;
  return quantizer({ operation, x, format: scheme.apart!.codes, options }, scheme);
}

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
  /** Affine schemes: what computed scales are rounded to, before the codes are chosen. `float32` by default. */
  scaleDtype?: 'float32' | 'float16' | 'bfloat16';
  /** MX schemes: `floor`, the default, is OCP's rule and may clip a block's largest values. `ceil` never does. */
  scaleRule?: 'floor' | 'ceil';
  /** Of the codes: `nearest-even` by default. `stochastic` needs a seed. */
  rounding?: Rounding;
  /** `binary`: `little`, the default, puts a byte's first element in its lowest bit. NumPy and Vespa use `big`. */
  bitOrder?: BitOrder;
  /** Rotated schemes: earlier codes whose centre and rotation these take, so that the two can be joined. */
  like?: QuantizedTensor;
  /**
   * How much an error in each column matters, such as the mean square of the input that it meets: `[columns]`, none negative.
   * Scales are then searched for the least weighted error.
   */
  importance?: Tensor;
}
