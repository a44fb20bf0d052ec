import { checkInteger, invalidArgument, readOptions } from '../support/arguments.js';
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

/** How to make each variable, by the last part of its name. One that is `false` is left out. */
export type Makers = Record<string, ((seed: number) => Tensor) | false>;

export function layer(operation: string, name: string, params: Makers, state: Makers, apply: Layer['apply']): Layer {
  if (typeof name !== 'string') throw invalidArgument(operation, 'the name', 'a string', name);
  return {
    init(options) {
      const seed = checkInteger('init', 'seed', readOptions('init', options, ['seed']).seed, 0);
      const make = (makers: Makers): Map<string, Tensor> =>
        new Map(
          Object.entries(makers).flatMap(([part, maker]) =>
            maker ? [[`${name}.${part}`, maker(seedFrom(seed, name, part))] as const] : [],
          ),
        );
      return { params: make(params), state: make(state) };
    },
    apply(x, context) {
      valueOf(operation, 'the input', x);
      return apply(x, readContext(operation, context));
    },
  };
}
