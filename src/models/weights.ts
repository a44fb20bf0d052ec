/** Checks a file's tensors against what a model needs, and brings each into the form that it runs in. */
import { recycling } from '../backends/memory.js';
import { show } from '../core/errors.js';
import { times } from '../core/numbers.js';
import { findFormat } from '../formats/dtypes.js';
import { findScheme, type QuantizedDType } from '../formats/schemes.js';
import type { StoredTensor } from '../io/format.js';
import { blaming, fileError, quote, tensorError } from '../io/messages.js';
import { checkDecoded, checkReadable, readTensor, type OpenContents } from '../io/reading.js';
import { concat } from '../tensor/joining.js';
import { describeCoding, partsIn } from '../tensor/parts.js';
import { quantize } from '../tensor/quantize.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import type { Tensor } from '../tensor/tensor.js';
import { PLAIN_DTYPES, type Weight, type Weights } from './architectures/layers.js';
import type { WeightEntry } from './architectures/weight-list.js';
import type { ModelOptions } from './options.js';
import { inPlaceOf } from './recycling.js';

type Loaded = Tensor | QuantizedTensor;

const SLAB_VALUES = 1 << 20;

export interface ModelWeights {
  readonly shared: Weights;
  readonly layers: readonly Weights[];
}

/** How a file's names differ from those of the entries, and which of its tensors have no part in the result. */
export interface Naming {
  readonly prefix?: string;
  readonly unused?: RegExp;
}

/** What an adapter changes. */
export interface Adapting {
  replacementOf(entry: WeightEntry): Tensor | undefined;
  extended(weights: Record<string, Loaded>, layer?: number): Record<string, Loaded>;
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

export function match(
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
    if (!stored.isIdle) checkDecoded(file, stored);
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
  for (const [name, stored] of found) if (!unused?.test(name) && !stored.isIdle) throw unexpected(stored);
  return matched;
}

/** A row for each token is needed exactly, and may score the output too, so such weights get at least 8 bits. */
function schemeFor(dtype: string, { name, use }: WeightEntry, columns: number): string | undefined {
  const { layout } = findScheme(dtype)!;
  const isCoarse = layout.bytes < layout.size && (use === 'table' || name === 'output.weight');
  return [isCoarse ? 'q8_0' : dtype, 'q8_0'].find((each) => columns % findScheme(each)!.multiple === 0);
}

/** The dtype that a weight runs in. */
function targetOf(entry: WeightEntry, stored: StoredTensor, dtype: string | undefined): string {
  if (!stored.quantization && !stored.widen && findFormat(stored.dtype)!.kind !== 'float')
    throw fileError('UNSUPPORTED_DTYPE', 'load', `${stored.dtype} without scales is no weight`);
  if (entry.use === 'small') return 'float32';
  const asked = dtype && (findScheme(dtype) ? schemeFor(dtype, entry, entry.shape[1]) : dtype);
  return asked || (stored.quantization || PLAIN_DTYPES.includes(stored.dtype) ? stored.dtype : 'float32');
}

function converted(given: Loaded, target: string, isTransposed = false): Loaded {
  if (target === given.dtype && !isTransposed) return given;
  const source = given instanceof QuantizedTensor ? inPlaceOf(given, given.to('float32')) : given;
  const rows = isTransposed ? inPlaceOf(source, source.transpose().contiguous()) : source;
  return inPlaceOf(
    rows,
    PLAIN_DTYPES.includes(target) ? rows.to(target, { overflow: 'throw' }) : quantize(rows, target as QuantizedDType),
  );
}

export async function readWeight(
  file: string,
  entry: WeightEntry,
  stored: StoredTensor,
  { dtype, signal }: ModelOptions,
): Promise<Loaded> {
  const blamed = <T>(work: () => T): T => blaming(file, stored.name, undefined, work);
  const target = blamed(() => targetOf(entry, stored, dtype));
  const read = async (rows?: [number, number]): Promise<Loaded> => {
    const values = await readTensor(file, stored, { rows, signal });
    const given = entry.rowOrder ? inPlaceOf(values, values.take(entry.rowOrder())) : values;
    return blamed(() => converted(given, target, entry.isTransposed));
  };
  if (entry.use === 'small') return ((await read()) as Tensor).reshape(entry.shape);
  // A vocabulary's table is a large part of a small model, so it is never whole in a dtype that it leaves.
  if (entry.use !== 'table' || target === stored.dtype) return read();
  const [[count, columns], slabs] = [stored.shape, [] as Loaded[]];
  const step = Math.ceil(SLAB_VALUES / columns);
  for (let first = 0; first < count; first += step) slabs.push(await read([first, Math.min(first + step, count)]));
  return concat(slabs as Tensor[]);
}

/** One product for the queries, keys and values is faster than three, where their rows can be mixed. */
function joinProjections(weights: Record<string, Loaded>): void {
  const partsOf = (part: string): Loaded[] => ['q', 'k', 'v'].flatMap((name) => weights[`attn_${name}.${part}`] ?? []);
  const kinds = partsOf('weight').map((each) => (partsIn(each) ? describeCoding(partsIn(each)!) : each.dtype));
  if (new Set(kinds).size !== 1) return;
  for (const part of ['weight', 'bias']) {
    const parts = partsOf(part) as Tensor[];
    if (parts.length > 0) weights[`attn_qkv.${part}`] = inPlaceOf(parts, concat(parts));
    for (const name of ['q', 'k', 'v']) delete weights[`attn_${name}.${part}`];
  }
}

/** `settle` takes each weight to where it will run, a layer at a time, so that the copies on the way can be used again. */
export async function loadWeights(
  file: OpenContents,
  entries: readonly WeightEntry[],
  naming: Naming,
  options: ModelOptions,
  settle: (weight: Loaded, isMatrix: boolean) => Weight,
  adapting?: Adapting,
): Promise<ModelWeights> {
  const matched = match(file, entries, naming);
  const total = matched.reduce((sum, [, stored]) => sum + stored.byteLength, 0);
  let done = 0;
  const load = async (layer?: number): Promise<Weights> => {
    const weights: Record<string, Loaded> = {};
    for (const [entry, stored] of matched.filter(([each]) => each.layer === layer)) {
      weights[entry.name] = adapting?.replacementOf(entry) ?? (await readWeight(file.name, entry, stored, options));
      options.onProgress?.({ stage: 'load', file: file.name, done: (done += stored.byteLength), total });
    }
    joinProjections(weights);
    const isMatrix = (name: string, { shape }: Loaded): boolean =>
      layer === undefined ? name === 'output.weight' : shape.length === 2;
    return Object.fromEntries(
      Object.entries(adapting?.extended(weights, layer) ?? weights).map(([name, weight]) => [
        name,
        settle(weight, isMatrix(name, weight)),
      ]),
    );
  };
  return recycling(async () => {
    const [shared, layers]: [Weights, Weights[]] = [await load(), []];
    for (const layer of new Set(entries.flatMap((each) => each.layer ?? []))) layers.push(await load(layer));
    return { shared, layers };
  });
}
