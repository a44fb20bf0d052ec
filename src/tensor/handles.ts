/**
 * Goes between tensors and the values that operations take. `Tensor`'s methods are written in files that need this too, so
 * the class binds itself here, and no imports form a circle. Code that is not handed a tensor must make sure that the class
 * is loaded, by importing these from `tensor.ts`.
 */
import { invalidArgument } from '../core/arguments.js';
import type { Format } from '../formats/format.js';
import type { View } from '../kernels/view.js';
import { apply, read } from '../ops/apply.js';
import { commonFormat } from '../ops/lanewise.js';
import type { Op } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { readNumberSeed, readScalarOperand } from './arguments.js';
import type { Tensor } from './tensor.js';

interface TensorClass {
  wrap(value: Spec): Tensor;
  unwrap(tensor: object): Spec | undefined;
}

let tensorClass: TensorClass;

export function bindTensorClass(own: TensorClass): void {
  tensorClass = own;
}

export function valueIn(tensor: unknown): Spec | undefined {
  return typeof tensor === 'object' && tensor !== null ? tensorClass.unwrap(tensor) : undefined;
}

/** A seed as a value of one integer element. */
export function seedOf(operation: string, seed: unknown): Spec | undefined {
  return seed === undefined ? undefined : (valueIn(seed) ?? readNumberSeed(operation, seed));
}

export function wrap(value: Spec): Tensor {
  return tensorClass.wrap(value);
}

/** What the current interpreter knows an argument as. */
export function valueOf(operation: string, name: string, tensor: unknown): Spec {
  const value = valueIn(tensor);
  if (!value) throw invalidArgument(operation, name, 'a Tensor', tensor);
  return value;
}

/** A tensor's elements in memory, for code that works on them outside any operation. */
export function viewOf(operation: string, tensor: Tensor): View {
  return read(operation, valueOf(operation, 'the input', tensor));
}

/** Applies an operation, and gives `out` itself if there is one. */
export function applyOp<Attrs>(op: Op<Attrs>, inputs: readonly Spec[], attrs: Attrs, out?: Tensor): Tensor {
  const result = apply(op, inputs, attrs, out === undefined ? undefined : valueOf(op.name, 'out', out));
  return out ?? wrap(result);
}

/** Tensors, and JavaScript values in the precision of the tensors beside them, or else in `fallback`. */
export function operandsOf(operation: string, operands: readonly unknown[], fallback?: Format): Spec[] {
  const values = operands.map(valueIn);
  if (!values.includes(undefined)) return values as Spec[];
  const tensors = values.filter((value) => value !== undefined);
  const format = tensors.length > 0 ? commonFormat(operation, tensors) : fallback!;
  return values.map((value, at) => value ?? readScalarOperand(operation, operands[at], format));
}
