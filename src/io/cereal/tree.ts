/** cereal's XML and JSON archives hold the same tree: objects, vectors, and leaves that state no type. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { BOOL, FLOAT16, FLOAT32, FLOAT64, formatOf } from '../../formats/dtypes.js';
import { sameShape } from '../../ops/shapes.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Contents, StoredTensor } from '../format.js';
import { isRecord } from '../json.js';
import { fileError, tensorError } from '../messages.js';
import { checkDistinct, checkStoredShape } from '../stored/entries.js';
import { misfitIn, parseNumber } from '../text/numbers.js';

const MOST_ARCHIVE_BYTES = 100_000_000;
const MOST_TENSORS = 100_000;

export async function readArchive(source: ByteSource): Promise<Uint8Array> {
  if (source.byteLength > MOST_ARCHIVE_BYTES) {
    throw fileError('TOO_LARGE', source.name, `is over the limit of ${MOST_ARCHIVE_BYTES} bytes for a text archive`);
  }
  return readBytes(source, 0, source.byteLength);
}

/** A bigint is an integer that no double holds, such as a seed. */
type Leaf = number | boolean | bigint;

/** In JSON, long integers and those that are not finite arrive as text too. */
export function numberOf(text: string): number | bigint | undefined {
  return /^-?\d{16,20}$/.test(text) && BigInt(text) !== BigInt(Number(text)) ? BigInt(text) : parseNumber(text);
}

/** The GPU's half is saved as an object around a float. */
function leafOf(node: unknown): Leaf | undefined {
  const value = isRecord(node) && Object.keys(node).length === 1 ? node.value0 : node;
  if (typeof value === 'string') return numberOf(value);
  return ['number', 'boolean', 'bigint'].includes(typeof value) ? (value as Leaf) : undefined;
}

/** Gives the shape, if the node is a number or vectors of equal lengths. */
function gather(node: unknown, leaves: Leaf[]): number[] | undefined {
  const leaf = leafOf(node);
  if (leaf !== undefined) return (leaves.push(leaf), []);
  if (!Array.isArray(node)) return undefined;
  let inner: number[] | undefined;
  for (const item of node) {
    const shape = gather(item, leaves);
    if (!shape || !sameShape((inner ??= shape), shape)) return undefined;
  }
  return [node.length, ...(inner ?? [])];
}

function narrowestDtype(leaves: readonly Leaf[], values: Float64Array): string {
  if (leaves.length > 0 && leaves.every((leaf) => typeof leaf === 'boolean')) return BOOL.name;
  const holds = ({ name: dtype }: { name: string }): boolean =>
    tensor(values, { dtype })
      .toFloat64Array()
      .every((value, at) => Object.is(value, values[at]));
  return ([FLOAT16, FLOAT32].find(holds) ?? FLOAT64).name;
}

/** The leaves as 64-bit integers, if a double would round some of them. */
function asLongIntegers(leaves: readonly Leaf[], dtype: string | undefined): Tensor | undefined {
  if (!leaves.some((leaf) => typeof leaf === 'bigint')) return undefined;
  if (!leaves.every((leaf) => Number.isInteger(Number(leaf)))) return undefined;
  const integers = leaves.map(BigInt);
  const holders = { int64: BigInt64Array, uint64: BigUint64Array };
  for (const [name, array] of Object.entries(holders)) {
    const held = (dtype ?? name) === name ? new array(integers) : undefined;
    if (held?.every((integer, at) => integer === integers[at])) return tensor(held);
  }
  return undefined;
}

function asDoubles(file: string, name: string, leaves: readonly Leaf[], dtype: string | undefined): Tensor {
  const values = Float64Array.from(leaves, Number);
  const format = formatOf(file, dtype ?? narrowestDtype(leaves, values));
  const misfit = misfitIn(format);
  const stray = values.findIndex((value) => misfit(value) !== undefined);
  if (stray < 0) return tensor(values, { dtype: format.name });
  throw tensorError('INVALID_FILE', file, name, `cannot be read: ${misfit(values[stray])}; see ${option('dtype')}`);
}

/** Names are the paths to the values, joined with dots. Strings become metadata. */
export function contentsOf(file: string, root: Iterable<[string, unknown]>, dtype: string | undefined): Contents {
  const tensors: StoredTensor[] = [];
  const strings: [string, string][] = [];
  function visit(name: string, node: unknown): void {
    if (tensors.length + strings.length === MOST_TENSORS) {
      throw fileError('TOO_LARGE', file, `has more than the limit of ${MOST_TENSORS} named values`);
    }
    const leaves: Leaf[] = [];
    const shape = gather(node, leaves);
    if (!shape) {
      const items = Array.isArray(node) && node.some((item) => leafOf(item) !== undefined) ? (node as unknown[]) : [];
      const stray = items.findIndex((item) => leafOf(item) === undefined);
      if (stray >= 0) throw tensorError('INVALID_FILE', file, name, `has ${show(items[stray])} among its numbers`);
      if (typeof node !== 'object' || node === null) strings.push([name, String(node)]);
      else for (const [key, child] of Object.entries(node)) visit(`${name}.${key}`, child);
      return;
    }
    checkStoredShape(file, name, shape);
    const values = asLongIntegers(leaves, dtype) ?? asDoubles(file, name, leaves, dtype);
    const bytes = values.toBytes();
    const readInto: StoredTensor['readInto'] = async (target, at) => target.set(bytes.subarray(at, at + target.length));
    tensors.push({ name, dtype: values.dtype, shape, byteLength: bytes.length, readInto });
  }
  for (const [name, node] of root) visit(name, node);
  checkDistinct(file, tensors);
  return { tensors, metadata: Object.fromEntries(strings) };
}
