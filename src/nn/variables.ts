import { invalidArgument, isPlainObject } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { partsIn } from '../tensor/parts.js';
import { preparedIn, type PreparedWeight } from '../tensor/prepared.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { valueOf, type Tensor } from '../tensor/tensor.js';

/** Tensors by name, as `load` gives them or in a plain object. */
export type NamedTensors =
  ReadonlyMap<string, Tensor | QuantizedTensor> | Readonly<Record<string, Tensor | QuantizedTensor>>;

export type Stored = Tensor | QuantizedTensor;

/** All that a model remembers. */
export interface Variables {
  /** What gradients change. */
  readonly params: Map<string, Tensor>;
  /** What the model changes itself or leaves alone, such as running statistics. */
  readonly state: Map<string, Tensor>;
}

export function readNamed(operation: string, name: string, given: unknown): Map<string, Stored>;
export function readNamed(
  operation: string,
  name: string,
  given: unknown,
  prepared: true,
): Map<string, Stored | PreparedWeight>;
export function readNamed(
  operation: string,
  name: string,
  given: unknown,
  prepared = false,
): Map<string, Stored | PreparedWeight> {
  if (!(given instanceof Map) && !isPlainObject(given))
    throw invalidArgument(operation, name, 'tensors by name, in a Map or a plain object', given);
  const named = new Map<string, Stored>(given instanceof Map ? given : (Object.entries(given) as [string, Stored][]));
  for (const [key, value] of named) {
    if (typeof key !== 'string') throw invalidArgument(operation, `each name in ${name}`, 'a string', key);
    if (!partsIn(value) && !(prepared && preparedIn(value)))
      valueOf(operation, `${show(key)} in ${name}`, value as Tensor);
  }
  return named;
}

export function dequantized(stored: Stored): Tensor {
  return partsIn(stored) ? stored.to('float32') : (stored as Tensor);
}

export function mapNamed<From, To>(
  named: ReadonlyMap<string, From>,
  change: (value: From, name: string) => To,
): Map<string, To> {
  return new Map(Array.from(named, ([name, value]) => [name, change(value, name)]));
}
