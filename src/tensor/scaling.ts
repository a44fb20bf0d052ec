/** Quantises to the schemes that keep scales apart, in tensor operations and so in every rounding mode. */
import { checkChoice, invalidArgument } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { powerOfTwo } from '../core/numbers.js';
import { FLOAT32, FLOAT8_E4M3FN, FLOAT8_E8M0FNU, INT32 } from '../formats/dtypes.js';
import type { FloatFormat, Format } from '../formats/format.js';
import type { BitOrder } from '../formats/layouts.js';
import type { Rounding } from '../formats/rounding.js';
import { zeroPointFormat, type ScaleDType, type Scheme } from '../formats/schemes.js';
import { floatBits } from '../ir/expressions.js';
import { convert } from '../ops/convert.js';
import type { MapOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { readConversion } from './arguments.js';
import { composite } from './composite.js';
import { ones, zeros } from './creation.js';
import type { SeedOptions } from './options.js';
import type { Parts } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import { as } from './reductions.js';
import { affineTrials, MX_TRIALS, NVFP4_TRIALS, searchSides, type Search, type Sides } from './scale-search.js';
import { acrossRows, fused, inBlocks, type Sharing } from './sharing.js';
import {
  blockIndices,
  checkEach,
  readBlocks,
  readScaleFormat,
  readScales,
  readZeroPoints,
  type Blocks,
} from './sides.js';
import { applyOp, seedOf, valueOf, type Tensor } from './tensor.js';
import { where } from './where.js';

type Scaled = Pick<Parts, 'scales' | 'zeroPoints' | 'outerScales' | 'blockSize'> & { codes: Tensor };

interface Request {
  readonly operation: string;
  readonly x: Tensor;
  readonly format: Format;
  readonly options: QuantizeOptions;
}

const DEFAULT_BLOCK = 32;

/** The largest of `measure` of the values that share each scale, and of 0, in the shape of a side. */
function largest({ operation, x }: Request, measure: 'abs' | 'neg' | 'relu', sharing: Sharing): Tensor {
  const { blockSize, isWhole } = sharing;
  const shape = isWhole ? [1] : x.shape.with(-1, blockSize ? Math.ceil(x.shape.at(-1)! / blockSize) : 1);
  if (x.size === 0) return zeros(shape);
  const peaks = fused(operation, [measure, isWhole], [isWhole ? x : inBlocks(x, sharing)], (values) => {
    const measured = as(values, FLOAT32)[measure]();
    return measured.max(isWhole ? {} : { axis: -1 }).relu();
  });
  return acrossRows(peaks.reshape(shape), 'max', sharing);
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

/** Upward, so that no value is clipped and no scale becomes zero. One that is too large becomes Inf. */
function narrowed({ operation, options }: Request, scales: Tensor): Tensor {
  const format = readScaleFormat(operation, options.scaleDtype);
  return format === FLOAT32 ? scales : scales.to(format.name, { rounding: 'up' });
}

/** The sides as they are, unless there is an importance to search by. */
function searched(
  { operation, x, options: { importance } }: Request,
  sides: Sides,
  search: Omit<Search, 'operation' | 'x' | 'importance'>,
): Sides & { codes: Tensor } {
  const best = importance && x.size > 0 ? searchSides(sides, { ...search, operation, x, importance }) : sides;
  return { ...best, codes: search.codesFor(best) };
}

function checkedScales(request: Request, blocks: Blocks): Tensor {
  const { operation, x, options } = request;
  const given = readScales(operation, 'scale', options.scale, x.shape, blocks).to('float32');
  const scales = narrowed(request, given);
  // Among many, a zero stands for a row or column that has nothing else. Alone it would lose every value.
  const [accepted, enough] = typeof options.scale === 'number' ? ['above 0', given.gt(0)] : ['0 or more', given.ge(0)];
  return checkEach(
    operation,
    'scale',
    `finite and ${accepted} in ${scales.dtype}`,
    scales,
    scales.isFinite().and(enough),
  );
}

function givenSides(request: Request): [Sides, Sharing] {
  const { operation, x, format, options } = request;
  const { scale, zeroPoint = false, importance } = options;
  if (zeroPoint === true) throw invalidArgument(operation, 'zeroPoint', 'given too where the scale is', zeroPoint);
  if (importance) throw invalidArgument(operation, 'importance', 'absent where the scale is given', importance);
  const blocks = readBlocks(operation, options.blockSize, x.shape, scale);
  const given =
    zeroPoint === false ? undefined : readZeroPoints(operation, 'zeroPoint', zeroPoint, format, x.shape, blocks);
  return [{ scales: checkedScales(request, blocks), zeroPoints: given?.to(given.dtype) }, blocks];
}

function readSharing({ operation, x, options }: Request): Sharing {
  const { blockSize, scale = blockSize === undefined ? 'row' : 'block' } = options;
  const over = checkChoice(operation, 'scale', scale, ['row', 'tensor', 'block'] as const);
  if (over === 'block') return readBlocks(operation, blockSize ?? DEFAULT_BLOCK, x.shape);
  if (blockSize !== undefined)
    throw invalidArgument(operation, 'blockSize', "absent unless scale is 'block', or scales are given", blockSize);
  return { isWhole: over === 'tensor' };
}

function computedSides(request: Request): [Sides, Sharing] {
  const { operation, format, options } = request;
  const { zeroPoint = !format.signed } = options;
  const sharing = readSharing(request);
  if (typeof zeroPoint !== 'boolean' || (zeroPoint && format.kind === 'float'))
    throw invalidArgument(
      operation,
      'zeroPoint',
      format.kind === 'float' ? 'false' : 'true or false for a computed scale',
      zeroPoint,
    );
  if (!zeroPoint || format.kind === 'float') {
    const peaks = largest(request, format.signed ? 'abs' : 'relu', sharing);
    return [{ scales: narrowed(request, peaks.div(format.max)) }, sharing];
  }

  // As ONNX's DynamicQuantizeLinear has it, zero is always in range and always exact.
  const [above, below] = [largest(request, 'relu', sharing), largest(request, 'neg', sharing)];
  const steps = format.max - format.min;
  const width = above.add(below);
  const scales = narrowed(request, where(width.isFinite(), width.div(steps), above.div(steps).add(below.div(steps))));
  const zeroPoints = divided(below, as(scales, FLOAT32)).add(format.min).clamp(format.min, format.max);
  return [{ scales, zeroPoints: as(zeroPoints, zeroPointFormat(format)) }, sharing];
}

const isComputed = (scale: unknown): boolean => scale === undefined || typeof scale === 'string';

/** Unsigned codes with no zero point have no code for a negative value. */
function withoutNegatives(request: Request): Request {
  const { operation, x, format } = request;
  const accepted = `0 or more for ${format.name} codes with no zeroPoint`;
  return { ...request, x: checkEach(operation, 'every value', accepted, x, x.lt(0).not()) };
}

function affine(request: Request): Scaled {
  const { format, options } = request;
  const [sides, sharing] = isComputed(options.scale) ? computedSides(request) : givenSides(request);
  const { blockSize } = sharing;
  const held = format.signed || sides.zeroPoints ? request : withoutNegatives(request);
  const codesFor = ({ scales, zeroPoints }: Sides): Tensor =>
    codesOf(held, { blockSize, zeroPoints }, [scales], divided);
  const trials = affineTrials(format, sides.zeroPoints !== undefined);
  return { blockSize, ...searched(held, sides, { sharing, codesFor, trials, format }) };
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
  const peaks = valueOf(operation, 'the peaks', largest(request, 'abs', { blockSize }));
  const scales = applyOp(sharedExponent, [peaks], { max, ceil: rule === 'ceil' });
  const codesFor = (sides: Sides): Tensor => codesOf(request, { blockSize }, [sides.scales], divided);
  const search = { sharing: { blockSize }, codesFor, trials: MX_TRIALS, format };
  return { blockSize, ...searched(request, { scales }, search) };
}

/** torchao multiplies by a reciprocal. Only where that overflows are the values divided. */
function byTwoScales(values: Tensor, scales: Tensor, outer: Tensor): Tensor {
  const inverse = ones([]).div(outer).div(scales);
  return where(inverse.isFinite(), values.mul(inverse), divided(values, outer.mul(scales)));
}

function nvfp4(request: Request, { multiple: blockSize }: Scheme): Scaled {
  const { operation, x, format, options } = request;
  const { max } = format as FloatFormat;
  const isWhole = (): boolean =>
    checkChoice(operation, 'scale', options.scale ?? 'row', ['row', 'tensor']) === 'tensor';
  const outerScales = isComputed(options.scale)
    ? largest(request, 'abs', { isWhole: isWhole() }).div(max * FLOAT8_E4M3FN.max)
    : checkedScales(request, readBlocks(operation, undefined, x.shape));
  const scales = fused(operation, ['nvfp4'], [largest(request, 'abs', { blockSize }), outerScales], (peaks, outer) =>
    as(
      peaks
        .div(max)
        .div(where(outer.eq(0), 1, outer))
        .clamp(powerOfTwo(FLOAT8_E4M3FN.minExponent), FLOAT8_E4M3FN.max),
      FLOAT8_E4M3FN,
    ),
  );
  const codesFor = (sides: Sides): Tensor => codesOf(request, { blockSize }, [sides.scales, outerScales], byTwoScales);
  const search = { sharing: { blockSize }, codesFor, trials: NVFP4_TRIALS, format, outerScales };
  return { blockSize, outerScales, ...searched(request, { scales }, search) };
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
  /**
   * Affine schemes: how many neighbours share a scale, along the last axis or, as in `[128, 128]`, along each. It implies
   * `block`, with which it is 32 by default.
   */
  blockSize?: number | readonly number[];
  /**
   * Integer schemes: whether to compute zero points with the scales, as unsigned ones do by default; or, with given
   * scales, the zero points themselves.
   */
  zeroPoint?: boolean | number | Tensor;
  /** Affine schemes: what scales are rounded up to, before the codes are chosen, and kept in. `float32` by default. */
  scaleDtype?: ScaleDType;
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
