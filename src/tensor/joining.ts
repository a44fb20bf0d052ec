/** Operations that put tensors together and take them apart. */
import { checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { sum, times } from '../core/numbers.js';
import { ROTATION_SIDES } from '../formats/schemes.js';
import { currentInterpreter, isTracing } from '../ops/apply.js';
import { scalarView } from '../ops/buffers.js';
import { required } from '../ops/checks.js';
import { eager } from '../ops/eager.js';
import * as joining from '../ops/joining.js';
import type { Spec } from '../ops/shapes.js';
import { invalidShape, readAxis, sameShape } from '../ops/shapes.js';
import { embed } from '../ops/slicing.js';
import { withShape } from '../ops/views.js';
import { readAxisSet, readScalar, readScalarOperand } from './arguments.js';
import { applyOp, valueOf, wrap } from './handles.js';
import type { AxesOptions, AxisOptions, OutOptions } from './options.js';
import { describeCoding, partsIn, readRowAxis, sidesOf, withTensors, type Parts } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import type { TensorElement } from './reading.js';
import type { Tensor } from './tensor.js';

/** For `pad`. */
export interface PadOptions extends OutOptions {
  /** 0 by default. */
  value?: TensorElement;
}

const MOST_PARTS = 1 << 20;

function readList(operation: string, tensors: unknown): Spec[] {
  if (!Array.isArray(tensors) || tensors.length === 0)
    throw invalidArgument(operation, 'the tensors', 'an array of one or more', tensors);
  return Array.from(tensors, (each, at) => valueOf(operation, `item ${at}`, each));
}

/**
 * Joins tensors along an axis that they have, by default the first.
 * @example
 * ```ts
 * concat([tensor([1, 2]), tensor([3])]).toArray(); // => [1, 2, 3]
 * ```
 */
export function concat(tensors: readonly Tensor[], options?: AxisOptions & OutOptions): Tensor;
/** Joins the rows of quantised tensors of one scheme, without widening them. */
export function concat(tensors: readonly QuantizedTensor[], options?: AxisOptions): QuantizedTensor;
export function concat(tensors: readonly unknown[], options?: AxisOptions & OutOptions): Tensor | QuantizedTensor {
  if (Array.isArray(tensors) && partsIn(tensors[0]))
    return concatQuantized(tensors, readOptions('concat', options, ['axis']).axis);
  const { axis = 0, out } = readOptions('concat', options, ['axis', 'out']);
  const inputs = readList('concat', tensors);
  return applyOp(
    joining.concat,
    inputs,
    joining.concatAttrs(inputs, readAxis('concat', axis, inputs[0].shape.length)),
    out,
  );
}

/**
 * Joins tensors of one shape along a new axis, by default the first.
 * @example
 * ```ts
 * stack([tensor([1, 2]), tensor([3, 4])], { axis: 1 }).toArray(); // => [[1, 3], [2, 4]]
 * ```
 */
export function stack(tensors: readonly Tensor[], options?: AxisOptions & OutOptions): Tensor {
  const { axis: asked = 0, out } = readOptions('stack', options, ['axis', 'out']);
  const inputs = readList('stack', tensors);
  const { shape } = inputs[0];
  const misfit = inputs.find((input) => !sameShape(input.shape, shape));
  if (misfit) throw invalidShape('stack', `shapes ${show(shape)} and ${show(misfit.shape)} must be equal`);
  const axis = readAxis('stack', asked, shape.length + 1);
  const parts = inputs.map((input) => withShape(input, shape.toSpliced(axis, 0, 1)));
  return applyOp({ ...joining.concat, name: 'stack' }, parts, joining.concatAttrs(parts, axis), out);
}

export function split(x: Tensor, parts: unknown, options?: AxisOptions): Tensor[] {
  const { axis: asked = 0 } = readOptions('split', options, ['axis']);
  const axis = readAxis('split', asked, x.shape.length);
  const length = x.shape[axis];
  const sizes = Array.isArray(parts)
    ? Array.from(parts, (size) => checkInteger('split', 'each size', size, 0))
    : times(checkInteger('split', 'the number of parts', parts, 1, MOST_PARTS), () =>
        Math.floor(length / (parts as number)),
      );
  if (sum(sizes) !== length) {
    throw invalidShape(
      'split',
      `axis ${axis} has size ${length}, which ${show(parts)} must ${Array.isArray(parts) ? 'add up to' : 'divide'}`,
    );
  }
  let end = 0;
  return sizes.map((size) => x.slice(end, (end += size), { axis }));
}

export function flip(x: Tensor, options?: AxesOptions): Tensor {
  const axes = readAxisSet('flip', readOptions('flip', options, ['axis']).axis, x.shape.length);
  return axes.reduce((flipped, axis) => flipped.slice(undefined, undefined, { axis, step: -1 }), x);
}

export function pad(input: Spec, widths: unknown, options?: PadOptions): Tensor {
  const { value = 0, out } = readOptions('pad', options, ['value', 'out']);
  const rank = input.shape.length;
  const isPairs =
    Array.isArray(widths) &&
    widths.length === rank &&
    Array.from(widths).every((pair) => Array.isArray(pair) && pair.length === 2);
  if (!isPairs) throw invalidArgument('pad', 'the widths', `a [before, after] pair for each of ${rank} axes`, widths);
  const pairs = times(rank, (axis) => times(2, (side) => checkInteger('pad', 'each width', widths[axis][side], 0)));
  const attrs = {
    shape: input.shape.map((size, axis) => pairs[axis][0] + size + pairs[axis][1]),
    slices: input.shape.map((count, axis) => ({ axis, start: pairs[axis][0], count, step: 1 })),
  };
  const scalar = readScalar('pad', 'value', value);
  const filler =
    input.format.kind === 'float' ? scalarView(scalar, input.format) : readScalarOperand('pad', scalar, input.format);
  return applyOp(embed, [input, filler], attrs, out);
}

/** The rows of `other`, which must have the centre and rotation of `first` if they have any. A trace checks that when it runs. */
export function bytesToJoin(operation: string, first: Parts, other: Parts): Tensor {
  const message = `${operation}: these ${first.scheme.name} rows have different centres or rotations; quantise the later ones with { like: theFirst }`;
  return ROTATION_SIDES.reduce((bytes, side) => {
    if (first[side] === other[side]) return bytes;
    const same = first[side]!.eq(other[side]!).all();
    const refusal = { code: 'INVALID_ARGUMENT', message } as const;
    if (isTracing()) return wrap(required(valueOf(operation, side, bytes), valueOf(operation, side, same), refusal));
    if (same.item()) return bytes;
    throw new DemitensorError(refusal.code, message);
  }, other.bytes);
}

/** A side that all rows share stays shared, and becomes each row's own where the tensors' differ. */
export function concatQuantized(tensors: readonly unknown[], askedAxis: unknown): QuantizedTensor {
  const all = Array.from(tensors, (each, at) => {
    const parts = partsIn(each);
    if (!parts) throw invalidArgument('concat', `item ${at}`, 'a QuantizedTensor, as the first is', each);
    return parts;
  });
  const [first] = all;
  const misfit = all.find((parts) => describeCoding(parts) !== describeCoding(first));
  if (misfit) {
    throw new DemitensorError(
      misfit.columns === first.columns ? 'INVALID_DTYPE' : 'INVALID_SHAPE',
      `concat: cannot join ${describeCoding(first)} and ${describeCoding(misfit)}`,
    );
  }
  const along = { axis: readRowAxis('concat', askedAxis, first.bytes.shape.with(-1, first.columns)) };
  const bytes = concat(
    all.map((parts) => bytesToJoin('concat', first, parts)),
    along,
  );
  const sides = sidesOf(first).map((side) => {
    const own = first[side]!;
    if (ROTATION_SIDES.includes(side)) return own;
    // A trace has no values to compare.
    const same = (other: Tensor): boolean =>
      other === own || (currentInterpreter() === eager && other.eq(own).all().item() === true);
    if (all.every((parts) => parts[side]!.shape.length === 1 && same(parts[side]!))) return own;
    return concat(
      all.map((parts) => parts[side]!.broadcastTo(parts.bytes.shape.with(-1, own.shape.at(-1)!))),
      along,
    );
  });
  return withTensors(first, [bytes, ...sides]);
}
