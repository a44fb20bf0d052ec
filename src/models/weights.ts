/** Checks a file's tensors against what a model needs, and brings each into the form that it runs in. */
import { show } from '../core/errors.js';
import { times } from '../core/numbers.js';
import { findScheme, type QuantizedDType } from '../formats/schemes.js';
import type { StoredTensor } from '../io/format.js';
import { blaming, fileError, quote, tensorError } from '../io/messages.js';
import { checkDecoded, checkReadable, readTensor, type OpenContents } from '../io/reading.js';
import { concat } from '../tensor/joining.js';
import { describeCoding, partsIn } from '../tensor/parts.js';
import { quantize } from '../tensor/quantize.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { valueIn, type Tensor } from '../tensor/tensor.js';
import { PLAIN_DTYPES, type Weight, type Weights } from './architectures/layers.js';
import type { WeightEntry } from './architectures/weight-list.js';
import type { ModelOptions } from './options.js';

type Loaded = Tensor | QuantizedTensor;

export interface ModelWeights {
  readonly shared: Weights;
  readonly layers: readonly Weights[];
}

/** How a file's names differ from those of the entries, and which of its tensors have no part in the result. */
export interface Naming {
  readonly prefix?: string;
  readonly unused?: RegExp;
}

function checkShape(file: string, stored: StoredTensor, { shape, isTransposed }: WeightEntry): void {
  const wanted = isTransposed ? shape.toReversed() : shape;
  // GGUF leaves out leading axes of size 1.
  const own = [...times(Math.max(wanted.length - stored.shape.length, 0), () => 1), ...stored.shape];
  if (own.length === wanted.length && wanted.every((size, axis) => size === own[axis] || size === -1)) return;
  throw tensorError(
    'INVALID_SHAPE',
    file,
    stored.name,
    `has shape ${show(stored.shape)}, but the model's settings call for ${show(wanted)}`,
  );
}

function match(
  { name: file, tensors }: OpenContents,
  entries: readonly WeightEntry[],
  { prefix = '', unused }: Naming,
): [WeightEntry, StoredTensor][] {
  const found = new Map<string, StoredTensor>();
  const unexpected = (stored: StoredTensor): Error =>
    tensorError(
      'UNSUPPORTED_MODEL',
      file,
      stored.name,
      'is no weight of a model with this architecture and these settings',
    );
  for (const stored of tensors) {
    const bare = stored.name.startsWith(prefix) ? stored.name.slice(prefix.length) : stored.name;
    const name = bare.replace(/(?<=LayerNorm\.)gamma$/, 'weight').replace(/(?<=LayerNorm\.)beta$/, 'bias');
    checkDecoded(file, stored);
    if (found.has(name)) throw unexpected(stored);
    found.set(name, stored);
  }
  const matched = entries.flatMap((entry): [WeightEntry, StoredTensor][] => {
    const stored = found.get(entry.stored);
    if (!stored && entry.isOptional) return [];
    if (!stored)
      throw fileError('TENSOR_NOT_FOUND', file, `has no tensor ${quote(entry.stored)}, which the model needs`);
    found.delete(entry.stored);
    checkReadable(file, stored);
    checkShape(file, stored, entry);
    return [[entry, stored]];
  });
  for (const [name, stored] of found) if (!unused?.test(name)) throw unexpected(stored);
  return matched;
}

/** A row for each token is needed exactly, and may score the output too, so such weights get at least 8 bits. */
function schemeFor(dtype: string, { name, use }: WeightEntry, columns: number): string | undefined {
  const { layout } = findScheme(dtype)!;
  const isCoarse = layout.bytes < layout.size && (use === 'table' || name === 'output.weight');
  return [isCoarse ? 'q8_0' : dtype, 'q8_0'].find((each) => columns % findScheme(each)!.multiple === 0);
}

function converted(given: Loaded, entry: WeightEntry, dtype: string | undefined): Loaded {
  const isPacked = given instanceof QuantizedTensor;
  if (!isPacked && valueIn(given)!.format.kind !== 'float')
    throw fileError('UNSUPPORTED_DTYPE', 'load', `${given.dtype} without scales is no weight`);
  const values = (): Tensor => (isPacked || given.dtype !== 'float32' ? given.to('float32') : given);
  if (entry.use === 'small') return values().reshape(entry.shape);
  const scheme = dtype && findScheme(dtype) && schemeFor(dtype, entry, entry.shape[1]);
  const plain = dtype && PLAIN_DTYPES.includes(dtype) ? dtype : undefined;
  const target = scheme || plain || (isPacked || PLAIN_DTYPES.includes(given.dtype) ? given.dtype : 'float32');
  if (target === given.dtype && (isPacked || !scheme) && !entry.isTransposed) return given;
  const source = isPacked ? values() : given;
  const rows = entry.isTransposed ? source.transpose().contiguous() : source;
  return PLAIN_DTYPES.includes(target)
    ? rows.to(target, { overflow: 'throw' })
    : quantize(rows, target as QuantizedDType);
}

/** One product for the queries, keys and values is faster than three, where their rows can be mixed. */
function joinProjections(weights: Record<string, Loaded>): void {
  const partsOf = (part: string): Loaded[] => ['q', 'k', 'v'].flatMap((name) => weights[`attn_${name}.${part}`] ?? []);
  const kinds = partsOf('weight').map((each) => (partsIn(each) ? describeCoding(partsIn(each)!) : each.dtype));
  if (new Set(kinds).size !== 1) return;
  for (const part of ['weight', 'bias']) {
    if (partsOf(part).length > 0) weights[`attn_qkv.${part}`] = concat(partsOf(part) as Tensor[]);
    for (const name of ['q', 'k', 'v']) delete weights[`attn_${name}.${part}`];
  }
}

/** `settle` takes each weight to where it will run, a layer at a time, so that the copies on the way can be collected. */
export async function loadWeights(
  file: OpenContents,
  entries: readonly WeightEntry[],
  naming: Naming,
  { dtype, signal, onProgress }: ModelOptions,
  settle: (weight: Loaded, isMatrix: boolean) => Weight,
): Promise<ModelWeights> {
  const matched = match(file, entries, naming);
  const total = matched.reduce((sum, [, stored]) => sum + stored.byteLength, 0);
  let done = 0;
  const load = async (layer?: number): Promise<Weights> => {
    const weights: Record<string, Loaded> = {};
    for (const [entry, stored] of matched.filter(([each]) => each.layer === layer)) {
      const read = await readTensor(file.name, stored, { signal });
      const given = entry.rowOrder ? read.take(entry.rowOrder()) : read;
      weights[entry.name] = blaming(file.name, stored.name, undefined, () => converted(given, entry, dtype));
      onProgress?.({ stage: 'load', file: file.name, done: (done += stored.byteLength), total });
    }
    joinProjections(weights);
    const isMatrix = (name: string, { shape }: Loaded): boolean =>
      layer === undefined ? name === 'output.weight' : shape.length === 2;
    return Object.fromEntries(
      Object.entries(weights).map(([name, weight]) => [name, settle(weight, isMatrix(name, weight))]),
    );
  };
  const [shared, layers]: [Weights, Weights[]] = [await load(), []];
  for (const layer of new Set(entries.flatMap((each) => each.layer ?? []))) layers.push(await load(layer));
  return { shared, layers };
}
