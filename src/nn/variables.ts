import { invalidArgument, isPlainObject } from '../support/arguments.js';
import { show } from '../support/errors.js';
import { partsIn } from '../tensor/quantized.js';
import { valueOf, type Tensor } from '../tensor/tensor.js';

/** Tensors by name, as `load` gives them or in a plain object. */
export type NamedTensors<T = Tensor> = ReadonlyMap<string, T> | Readonly<Record<string, T>>;

/** All that a model remembers. */
export interface Variables {
  /** What gradients change. */
  readonly params: Map<string, Tensor>;
  /** What the model changes itself or leaves alone, such as running statistics. */
  readonly state: Map<string, Tensor>;
}

export function readNamed<T = Tensor>(
  operation: string,
  name: string,
  given: unknown,
  { quantized = false } = {},
): Map<string, T> {
  if (!(given instanceof Map) && !isPlainObject(given))
    throw invalidArgument(operation, name, 'tensors by name, in a Map or a plain object', given);
  const named = new Map<string, T>(given instanceof Map ? given : (Object.entries(given) as [string, T][]));
  for (const [key, value] of named) {
    if (typeof key !== 'string') throw invalidArgument(operation, `each name in ${name}`, 'a string', key);
    if (!(quantized && partsIn(value))) valueOf(operation, `${show(key)} in ${name}`, value as Tensor);
  }
  return named;
}

export function mapNamed<From, To>(
  named: ReadonlyMap<string, From>,
  change: (value: From, name: string) => To,
): Map<string, To> {
  return new Map(Array.from(named, ([name, value]) => [name, change(value, name)]));
}
