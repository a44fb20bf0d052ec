/** Turns what `save` is given into named tensors that arrive in chunks. */
import { invalidArgument } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { isInstance } from '../core/realms.js';
import { findFormat, formatOf, type DType } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import { findScheme } from '../formats/schemes.js';
import { readShape, sameShape } from '../ops/shapes.js';
import type { QuantizeOptions } from '../tensor/scaling.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { Tensor } from '../tensor/tensor.js';
import { ChunkReader } from './chunks.js';
import type { OutgoingTensor, TensorEntry } from './format.js';
import { isRecord, MOST_LEVELS } from './json.js';
import { quote } from './messages.js';
import { storedTensors } from './origins.js';
import { chunksOfTensor, outgoingPieces, outgoingTensor, type QuantizedPieces } from './outgoing.js';

/** A tensor that is made only when its turn comes to be written. */
export interface LazyTensor {
  /** Of what `read` will give. A header is written first. */
  readonly dtype: DType;
  /** Of the whole tensor, even if it comes in pieces. */
  readonly shape: readonly number[];
  /** The options that it is quantised with, or `true` for the default ones. A dtype such as `q4_0` implies `true`. */
  readonly quantized?: boolean | QuantizeOptions;
  /**
   * Gives the tensor, or pieces that follow each other in row-major order. It is called once.
   * @example
   * ```ts
   * function* read() {
   *   for (let seed = 0; seed < 10; seed++) yield randn([100, 8], { seed });
   * }
   * await save('noise.npy', { dtype: 'float32', shape: [1000, 8], read });
   * ```
   */
  read():
    | Tensor
    | QuantizedTensor
    | Promise<Tensor | QuantizedTensor>
    | Iterable<Tensor | QuantizedTensor>
    | AsyncIterable<Tensor | QuantizedTensor>;
}

/**
 * What `save` takes: tensors in Maps, objects and arrays. The keys on the way to one, joined with dots, are its name.
 * One may stand alone, except in safetensors and GGUF, where it needs a name.
 */
export type TensorTree =
  | Tensor
  | QuantizedTensor
  | LazyTensor
  | TensorEntry
  | ReadonlyMap<string, TensorTree>
  | readonly TensorTree[]
  | { readonly [key: string]: TensorTree };

const isTensor = (value: unknown): value is Tensor | QuantizedTensor =>
  value instanceof Tensor || value instanceof QuantizedTensor;
const isLazy = (value: unknown): value is LazyTensor => isRecord(value) && typeof value.read === 'function';

function mismatchOf(subject: string, dtype: DType, shape: readonly number[]): QuantizedPieces['mismatch'] {
  return (code, given) =>
    new DemitensorError(code, `${subject} is declared as ${dtype} ${show(shape)}, but read() gave ${given}`);
}

async function* piecesOf(
  lazy: LazyTensor,
  shape: readonly number[],
  mismatch: QuantizedPieces['mismatch'],
): AsyncGenerator<unknown> {
  const result = await lazy.read();
  if (isTensor(result) && !sameShape(result.shape, shape)) throw mismatch('INVALID_SHAPE', show(result.shape));
  const inPieces = Symbol.iterator in Object(result) || Symbol.asyncIterator in Object(result);
  yield* inPieces ? (result as AsyncIterable<unknown>) : [result];
}

function outgoingPlain(subject: string, name: string, lazy: LazyTensor): OutgoingTensor {
  const format = formatOf(subject, lazy.dtype);
  const shape = readShape(subject, lazy.shape);
  const size = product(shape);
  const mismatch = mismatchOf(subject, format.name, shape);
  async function* chunks(): AsyncGenerator<Uint8Array> {
    let count = 0;
    for await (const piece of piecesOf(lazy, shape, mismatch)) {
      if (piece instanceof QuantizedTensor) throw mismatch('INVALID_DTYPE', 'a QuantizedTensor; add quantized: true');
      if (!(piece instanceof Tensor)) throw mismatch('INVALID_ARGUMENT', `${show(piece)}, which is not a Tensor`);
      if (piece.dtype !== format.name) throw mismatch('INVALID_DTYPE', piece.dtype);
      if ((count * format.storageBits) % 8 !== 0) throw mismatch('INVALID_SHAPE', 'a piece that ends inside a byte');
      if ((count += piece.size) > size) throw mismatch('INVALID_SHAPE', `more than ${size} elements`);
      yield* chunksOfTensor(piece);
    }
    if (count < size) throw mismatch('INVALID_SHAPE', `only ${count} elements`);
  }
  return { name, dtype: format.name, shape, byteLength: byteLengthOf(format, size), chunks };
}

function outgoingLazy(name: string, lazy: LazyTensor): OutgoingTensor {
  const subject = `save: tensor ${quote(name)}`;
  const { dtype, quantized = findScheme(dtype) && !findFormat(dtype) } = lazy;
  if (!quantized) return outgoingPlain(subject, name, lazy);
  const shape = readShape(subject, lazy.shape);
  if (shape.length === 0) throw invalidArgument(subject, 'a quantised shape', 'of rank 1 or more', shape);
  const mismatch = mismatchOf(subject, dtype, shape);
  const options = quantized === true ? {} : quantized;
  return outgoingPieces(subject, {
    name,
    dtype,
    shape,
    options,
    mismatch,
    pieces: () => piecesOf(lazy, shape, mismatch),
  });
}

function outgoingLeaf(name: string, leaf: unknown, reader: ChunkReader): OutgoingTensor | undefined {
  if (isTensor(leaf)) return outgoingTensor(name, leaf);
  const stored = storedTensors.get(leaf as object);
  // Another tool finds its scales by their names, so under a new one they take our layout.
  if (stored)
    return name === stored.name
      ? reader.copyOf(stored)
      : { ...reader.copyOf(stored), name, members: undefined, markers: undefined };
  return isLazy(leaf) ? outgoingLazy(name, leaf) : undefined;
}

function branchesOf(tree: unknown): [key: unknown, branch: unknown][] | undefined {
  if (isInstance(tree, Map)) return [...tree];
  if (Array.isArray(tree)) return Array.from(tree, (item, at) => [storedTensors.get(item)?.name ?? String(at), item]);
  return isRecord(tree) && !isTensor(tree) && !isLazy(tree) ? Object.entries(tree) : undefined;
}

/** `soleName` is for a root that is a leaf, and has no name of its own. Without it, that is refused. */
export function flattenTree(root: unknown, soleName?: string): OutgoingTensor[] {
  const reader = new ChunkReader();
  const rootName = storedTensors.get(root as object)?.name ?? soleName;
  const sole = rootName === undefined ? undefined : outgoingLeaf(rootName, root, reader);
  if (sole) return [sole];
  const tensors = new Map<string, OutgoingTensor>();
  const visit = (tree: unknown, path: readonly string[]): void => {
    const branches = branchesOf(tree);
    if (!branches) {
      throw path.length === 0
        ? invalidArgument('save', 'the tensors', 'named by a Map or an object, as in { weight: x }', tree)
        : invalidArgument('save', quote(path.join('.')), 'a Tensor, { dtype, shape, read } or a tree of them', tree);
    }
    if (path.length === MOST_LEVELS) {
      throw new DemitensorError('TOO_LARGE', `save: the tree holds itself, or has over ${MOST_LEVELS} levels`);
    }
    for (const [key, branch] of branches) {
      if (typeof key !== 'string') throw invalidArgument('save', "a tensor's name", 'a string', key);
      const name = [...path, key].join('.');
      const leaf = outgoingLeaf(name, branch, reader);
      if (!leaf) visit(branch, [...path, key]);
      else if (!tensors.has(name)) tensors.set(name, leaf);
      else throw new DemitensorError('INVALID_ARGUMENT', `save: two tensors are named ${quote(name)}`);
    }
  };
  visit(root, []);
  return [...tensors.values()];
}
