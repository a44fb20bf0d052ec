/** What a kind of node is. Between nodes, tensors of rank 4 have their channels last. */
import type { Context, TrainingDType } from '../../nn/context.js';
import { readAxis } from '../../ops/shapes.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Filler } from './fields.js';
import type { Message } from './message.js';

export type Dialect = 'caffe' | 'gxm';

/** One batch: `data` is `[images, channels, height, width]` or `[rows, features]`, and `label` has a row for each. */
export interface NetBatch {
  data?: Tensor;
  label?: Tensor;
}

/** What a node runs with. */
export interface Scope {
  readonly context: Context;
  /** The node's own. */
  readonly name: string;
  /** The node's `data_type`, unless the whole net was given a dtype. */
  readonly dtype?: TrainingDType;
  /** Declares a parameter that the node's `param` block of that number governs, and gives its full name. */
  param(part: string, block: number, shape: readonly number[], filler: Filler): string;
  /** The same for state. */
  state(part: string, shape: readonly number[], filler: Filler): string;
  /** The same for state that starts as zeros, and has one name in all nodes. */
  sharedState(name: string, shape: readonly number[]): string;
  /** Declares that these scores are to pick out these labels. */
  classifies(logits: Tensor, labels: Tensor, use: { isLoss: boolean; ignoreLabel?: number }): void;
}

/** Gives a value for each top, or one for all. */
export type Run<Tops = Tensor> = (bottoms: Tensor[], scope: Scope) => Tops;

export interface NodeKind {
  /** The name of its block of settings. */
  readonly block: string;
  /** How few and how many. One by default. */
  readonly bottoms?: readonly [number, number];
  readonly hasManyTops?: true;
  readonly isLoss?: true;
  /** It multiplies by a weight. */
  readonly multiplies?: true;
  /** It moves a window over images. */
  readonly slides?: true;
  read(block: Message, dialect: Dialect, node: Message): Run<Tensor | Tensor[]>;
}

export const toInner = (x: Tensor): Tensor => (x.shape.length === 4 ? x.transpose([0, 2, 3, 1]) : x);
export const toOuter = (x: Tensor): Tensor => (x.shape.length === 4 ? x.transpose([0, 3, 1, 2]) : x);

/** Where an axis that the file names lies between nodes. */
export function innerAxis({ shape }: Tensor, axis: number): number {
  const outer = readAxis('axis', axis, shape.length);
  return shape.length === 4 ? [0, 3, 1, 2][outer] : outer;
}

/** GxM's fully connected nodes give images of one pixel. */
export function asImages(x: Tensor): Tensor {
  return x.shape.length === 2 ? x.reshape([x.shape[0], 1, 1, x.shape[1]]) : x;
}
