import { checkInteger, invalidArgument, readOptions } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { quote } from '../io/messages.js';
import { invalidShape, sameShape } from '../ops/shapes.js';
import { valueOf, type Tensor } from '../tensor/tensor.js';
import { readContext, type Context } from './context.js';
import { seedFrom } from './seeds.js';
import type { Variables } from './variables.js';

/** A part of a model. It holds no tensors: it reads its variables from a `Context`, by name. */
export interface Layer {
  /** New variables, in float32. Each depends only on the seed and its own name. */
  init(options: { seed: number }): Variables;
  /** The layer's output. */
  apply(x: Tensor, context: Context): Tensor;
}

export interface Maker {
  readonly shape: readonly number[];
  make(shape: readonly number[], seed: number): Tensor;
}

/** How to make each variable, by the last part of its name. One that is `false` is left out. */
export type Makers = Record<string, Maker | false>;

function named(name: string, makers: Makers): { key: string; part: string; maker: Maker }[] {
  return Object.entries(makers).flatMap(([part, maker]) => (maker ? [{ key: `${name}.${part}`, part, maker }] : []));
}

export function layer(operation: string, name: string, params: Makers, state: Makers, apply: Layer['apply']): Layer {
  if (typeof name !== 'string') throw invalidArgument(operation, 'the name', 'a string', name);
  return {
    init(options) {
      const seed = checkInteger('init', 'seed', readOptions('init', options, ['seed']).seed, 0);
      const make = (makers: Makers): Map<string, Tensor> =>
        new Map(
          named(name, makers).map(({ key, part, maker }) => [key, maker.make(maker.shape, seedFrom(seed, name, part))]),
        );
      return { params: make(params), state: make(state) };
    },
    apply(x, context) {
      valueOf(operation, 'the input', x);
      readContext(operation, context);
      for (const { key, maker } of named(name, params)) {
        const { shape } = context.packed(key) ?? context.param(key);
        if (!sameShape(shape, maker.shape))
          throw invalidShape(
            operation,
            `${quote(key)} has shape ${show(shape)}, but the layer's is ${show(maker.shape)}`,
          );
      }
      return apply(x, context);
    },
  };
}
