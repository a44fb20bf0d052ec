/** The ordinary tensors that a `QuantizedTensor` is made of. As in `handles.ts`, the class binds itself here. */
import { show } from '../core/errors.js';
import { binaryLayout, type BitOrder } from '../formats/layouts.js';
import { SIDES, type Scheme, type Side } from '../formats/schemes.js';
import type { Spec } from '../ops/shapes.js';
import type { Coding } from '../ops/scoring.js';
import { invalidShape, readAxis } from '../ops/shapes.js';
import { valueOf } from './handles.js';
import type { QuantizedTensor } from './quantized.js';
import type { Tensor } from './tensor.js';

/** A side has the shape `[...rows, blocks]`, or `[blocks]` if all rows share it. The `ROTATION_SIDES` are `[columns]`. */
export interface Parts extends Readonly<Partial<Record<Side, Tensor>>> {
  readonly scheme: Scheme;
  readonly columns: number;
  readonly blockSize?: number;
  readonly bitOrder?: BitOrder;
  /** uint8, `[...rows, bytes]`. */
  readonly bytes: Tensor;
}

interface QuantizedClass {
  wrap(parts: Parts): QuantizedTensor;
  unwrap(tensor: object): Parts | undefined;
}

/** A bundler leaves the class out of a program that makes no quantised tensor. */
let quantizedClass: QuantizedClass | undefined;

export function bindQuantizedClass(own: QuantizedClass): void {
  quantizedClass = own;
}

export function wrapQuantized(parts: Parts): QuantizedTensor {
  return quantizedClass!.wrap(parts);
}

export function partsIn(tensor: unknown): Parts | undefined {
  return typeof tensor === 'object' && tensor !== null ? quantizedClass?.unwrap(tensor) : undefined;
}

/** uint8, `[...rows, bytes]`. */
export function packedRows(tensor: QuantizedTensor): Tensor {
  return partsIn(tensor)!.bytes;
}

export function sidesOf(parts: Parts): Side[] {
  return SIDES.filter((side) => parts[side]);
}

export function tensorsOf(parts: Parts): Tensor[] {
  return [parts.bytes, ...sidesOf(parts).map((side) => parts[side]!)];
}

/** The same kind of tensor over others in the places of `tensorsOf`. */
export function withTensors(parts: Parts, [bytes, ...sides]: readonly Tensor[]): QuantizedTensor {
  return wrapQuantized({ ...parts, bytes, ...Object.fromEntries(sidesOf(parts).map((side, at) => [side, sides[at]])) });
}

/** Equal for tensors whose rows can be mixed. */
export function describeCoding(parts: Parts): string {
  const { scheme, blockSize, bitOrder, zeroPoints, scales, columns } = parts;
  const details = [
    blockSize && `blocks of ${blockSize}`,
    bitOrder && `${bitOrder} bit order`,
    zeroPoints && 'zero points',
    scheme.apart && scales!.dtype !== scheme.apart.scales.name && `${scales!.dtype} scales`,
  ];
  return [`${scheme.name} rows of ${columns}`, ...details.filter(Boolean)].join(' with ');
}

/** Kernels read rotated codes as their bare levels, since no side of theirs applies to an element alone. */
export function codingOf(parts: Parts): { coding: Coding; values: Spec[] } {
  const { scheme, columns, blockSize, bitOrder, bytes } = parts;
  const sides = scheme.apart ? sidesOf(parts) : [];
  return {
    coding: { layout: bitOrder ? binaryLayout(bitOrder) : scheme.layout, columns, blockSize, sides },
    values: [bytes, ...sides.map((side) => parts[side]!)].map((part) => valueOf(scheme.name, 'a part', part)),
  };
}

export function readRowAxis(operation: string, asked: unknown = 0, shape: readonly number[]): number {
  const axis = readAxis(operation, asked, shape.length);
  if (axis < shape.length - 1) return axis;
  throw invalidShape(operation, `axis ${axis} of shape ${show(shape)} is the quantised one; use an axis before it`);
}
