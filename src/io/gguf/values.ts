/** Decides the GGUF type of each metadata value that is a number. */
import { show } from '../../core/errors.js';
import { Tensor } from '../../tensor/tensor.js';
import { fileError, quote } from '../messages.js';
import { metadataEntries, originOf, type Metadata, type NumberArray } from '../metadata.js';
import { NUMBER_TYPES, type NumberType } from './layout.js';

/** A key's value as a list of one, so that a number has its type and all values are written alike. */
export type Single = NumberArray | readonly [unknown];

export function numberTypeOf(list: unknown): NumberType | undefined {
  const name = ArrayBuffer.isView(list) && (list as NumberArray)[Symbol.toStringTag];
  return NUMBER_TYPES.find(({ array }) => array.name === name);
}

const typeNamed = (name: string): NumberType | undefined => NUMBER_TYPES.find(({ dtype }) => dtype === name);

/** llama.cpp refuses a key of another type, and a JavaScript number does not tell 10000.0 from 10000. */
const KNOWN_TYPES: readonly [key: RegExp, dtype: string][] = [
  [/^general\.sampling\.(mirostat|penalty_last_n|top_k)$|^split\.tensors\.count$/, 'int32'],
  [/^general\.sampling\.|^adapter\.lora\.alpha$/, 'float32'],
  [/\.rope\.(freq_base\w*|scale_linear|scaling\.(alpha|\w*factor|yarn_\w+))$/, 'float32'],
  [/\.attention\.(clamp_kqv|max_alibi_bias|(output_|temperature_|value_)?scale)$|_epsilon$|_softcapping$/, 'float32'],
  [/\.(embedding|expert_group|expert_weights|logit|residual)_scale$/, 'float32'],
];

/** llama.cpp's counts are uint32, and its other numbers float32. */
function usualType(key: string, value: number | bigint): NumberType {
  const known = KNOWN_TYPES.find(([pattern]) => pattern.test(key));
  if (known) return typeNamed(known[1])!;
  if (typeof value === 'bigint') return typeNamed(value < 0 ? 'int64' : 'uint64')!;
  return typeNamed(Number.isInteger(value) ? (value < 0 ? 'int32' : 'uint32') : 'float32')!;
}

function holding(value: number | bigint, { dtype, array }: NumberType): NumberArray | undefined {
  const single = new array(new ArrayBuffer(array.BYTES_PER_ELEMENT));
  const number = Number(value);
  if (dtype.startsWith('float')) {
    single[0] = number;
    return Number.isFinite(single[0]) === Number.isFinite(number) ? single : undefined;
  }
  if (!Number.isInteger(number)) return undefined;
  single[0] = typeof single[0] === 'bigint' ? BigInt(value) : number;
  return BigInt(single[0]) === BigInt(value) ? single : undefined;
}

export function typedValues(file: string, metadata: Metadata): Map<string, Single> {
  const stored = originOf(metadata)?.numbers;
  const singleOf = (key: string, value: unknown): Single => {
    const invalid = (problem: string): Error =>
      fileError('INVALID_ARGUMENT', file, `metadata ${quote(key)} ${problem}`);
    if (value instanceof Tensor) {
      const type = value.shape.length === 0 ? typeNamed(value.dtype) : undefined;
      if (type) return new type.array(value.toBytes().slice().buffer);
      throw invalid(`is a Tensor, which must be a scalar of ${NUMBER_TYPES.map(({ dtype }) => dtype).join(', ')}`);
    }
    if (typeof value !== 'number' && typeof value !== 'bigint') return [value];
    const before = stored?.get(key);
    // This keeps a NaN's payload.
    if (before && Object.is(before[0], value)) return before;
    const type = numberTypeOf(before) ?? usualType(key, value);
    const single = holding(value, type);
    if (single) return single;
    throw invalid(`is ${show(value)}, which does not fit ${type.dtype}; choose a type with tensor(value, { dtype })`);
  };
  return new Map(metadataEntries(metadata).map(([key, value]) => [key, singleOf(key, value)]));
}
