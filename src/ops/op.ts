import type { Term } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import type { Device } from './device.js';
import type { Spec } from './shapes.js';

/** One application of an operation, and the gradient of its output, which is in a floating format. All its inputs get the same object. */
export interface Backward<Attrs> {
  readonly gradient: Spec;
  readonly inputs: readonly Spec[];
  readonly output: Spec;
  readonly attrs: Attrs;
}

interface Rule<Attrs> {
  readonly name: string;
  /** The result's dtype and shape. It throws the user's error where there is none. */
  infer(inputs: readonly Spec[], attrs: Attrs): Spec;
  /**
   * The gradient of one input, written with `apply`: unrounded, and still broadcast if the input was.
   * An operation without this rule stops gradients.
   */
  gradient?(backward: Backward<Attrs>, input: number): Spec | undefined;
  /** For one that has kernels of its own: JavaScript touches no values in it but by `areClear` or after `needValues`, so it can be planned. */
  readonly onlyLaunches?: boolean;
}

/** Shows the first input's elements another way. It gives `undefined` where it needs them contiguous. */
export interface ViewOp<Attrs> extends Rule<Attrs> {
  readonly kind: 'view';
  readonly mayCopy?: boolean;
  /** It changes nothing but what gradients do, so a traced graph leaves it out. */
  readonly identity?: boolean;
  view(input: View, result: Spec, attrs: Attrs): View | undefined;
}

/** Computes each element from the broadcast inputs' elements at the same place. */
export interface MapOp<Attrs> extends Rule<Attrs> {
  readonly kind: 'map';
  term(args: readonly Term[], result: Spec, attrs: Attrs): Term;
  /** Whether computing it again for each use costs less than storing it. */
  isCheap?(inputs: readonly Spec[], result: Spec): boolean;
}

/** Combines its first input over some axes. They stay, with size 1 unless it has a result for each element. */
export interface ReduceOp<Attrs> extends Rule<Attrs> {
  readonly kind: 'reduce';
  /** Whether its term takes many passes, and so much of a kernel's code and buffers. */
  readonly bulky?: boolean;
  axes(attrs: Attrs): readonly number[];
  term(args: readonly Term[], result: Spec, attrs: Attrs): Term;
}

/**
 * An operation with kernels of its own has a `lower`, for every device. Or it has a `run`, for the CPU, and an `expand`. The
 * output is not empty and overlaps no input. Only a product is given `then`: the terms to apply to its result.
 */
interface Launching<Attrs> extends Rule<Attrs> {
  lower?(device: Device, inputs: readonly View[], output: View, attrs: Attrs, then?: (result: Term) => Term): void;
  run?(inputs: readonly View[], output: View, attrs: Attrs, then?: (result: Term) => Term): void;
  /** The same result from other operations, which a GPU takes in its place. */
  expand?(inputs: readonly Spec[], attrs: Attrs): Spec;
}

export interface KernelOp<Attrs> extends Launching<Attrs> {
  readonly kind: 'kernel';
  /** The output may also be the very memory of the first input, which then saves a copy. */
  readonly updatesFirst?: boolean;
  /** Stands in for `lower` where the output is empty, to fail as that would have for the inputs' values. */
  check?(device: Device, inputs: readonly View[], attrs: Attrs): void;
}

/** Further terms can be applied to its result before that is stored. */
export interface ProductOp<Attrs> extends Launching<Attrs> {
  readonly kind: 'product';
  /** Work on the first input alone, which a graph does once for all the products that name the same `key`. */
  shareable?(inputs: readonly Spec[], attrs: Attrs): SharedWork<Attrs> | undefined;
}

export interface SharedWork<Attrs> {
  readonly key: string;
  /** It is applied to the first input, with the product's attributes. */
  readonly op: KernelOp<Attrs>;
  /** The product's attributes once the result of `op` has taken that input's place. */
  readonly attrs: Attrs;
}

/** A primitive, as every interpreter applies it. A GPU has shaders of its own for those that have kernels. */
export type Op<Attrs> = ViewOp<Attrs> | MapOp<Attrs> | ReduceOp<Attrs> | KernelOp<Attrs> | ProductOp<Attrs>;

/** Whether the output may lie just where an input does. */
export function mayOverwrite<Attrs>(op: Op<Attrs>, input: number): boolean {
  return op.kind === 'map' || (op.kind === 'kernel' && input === 0 && op.updatesFirst === true);
}

/** Gives operations their meaning: running them at once, or recording them. */
export interface Interpreter {
  apply<Attrs>(op: Op<Attrs>, inputs: readonly Spec[], attrs: Attrs, out?: Spec): Spec;
  /** The elements of a value, for an operation that hands them to JavaScript. */
  read(operation: string, value: Spec): View;
  /** For one that notes gradients: the interpreter that it leaves the work to. */
  readonly outer?: Interpreter;
  /** For one that lacks the CPU's own kernels, and takes an operation's `expand` instead. */
  readonly expands?: boolean;
  /** For one whose arithmetic may differ from the CPU's: makes that of `body` the same, to the bit. */
  exactly?<T>(body: () => T): T;
}
