/** Turns the bytes of one file's header into keys, values and the places of tensors. */
import { times } from '../../core/numbers.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { fileError, quote } from '../messages.js';
import type { MetadataValue, NumberArray } from '../metadata.js';
import { checkStoredShape } from '../stored/entries.js';
import { Cursor } from './cursor.js';
import { ARRAY, BOOL, LATEST_VERSION, MAGIC, NUMBER_TYPES, STRING, typesOfEmptyLists } from './layout.js';
import { LENGTH_BYTES, type StoredStrings } from './stored-strings.js';
import { tensorTypeOf, type TensorType } from './tensor-types.js';

export interface TensorInfo {
  readonly name: string;
  readonly shape: readonly number[];
  readonly type: TensorType;
  readonly offset: number;
}

export interface Header {
  readonly version: number;
  readonly values: Map<string, MetadataValue>;
  /** The lists that were to stay as they are stored. `values` has an empty one for each. */
  readonly storedStrings: Map<string, StoredStrings>;
  /** As `Origin` has them. */
  readonly numbers: Map<string, NumberArray | undefined>;
  readonly tensors: readonly TensorInfo[];
  readonly byteLength: number;
}

/** Each of them takes at least this much. */
const SMALLEST_RECORD = 12;
/** Enough to know that a rank is over the limit. */
const MOST_AXES_READ = 64;

function checkVersion(file: string, version: number): number {
  if (version === 2 || version === LATEST_VERSION) return version;
  const problem =
    version > 0 && version % 2 ** 24 === 0
      ? 'is big-endian GGUF; turn it round with gguf-convert-endian, of the Python package gguf'
      : `is GGUF version ${version}; only 2 and 3 can be read`;
  throw fileError('UNSUPPORTED_FORMAT', file, problem);
}

async function readElements(
  cursor: Cursor,
  type: number,
  count: number,
  level: number,
): Promise<NumberArray | MetadataValue[]> {
  const array = NUMBER_TYPES.find(({ code }) => code === type)?.array;
  if (array) {
    const length = count * array.BYTES_PER_ELEMENT;
    return new array((await cursor.need(length)).bytes(length).slice().buffer);
  }
  if (type !== BOOL && type !== STRING && type !== ARRAY) throw cursor.invalid(`has the unknown type ${type}`);
  cursor.checkRoom(count * (type === BOOL ? 1 : LENGTH_BYTES));
  if (type === ARRAY) return readLists(cursor, count, level + 1);
  if (level > 0) cursor.tally.add('strings and booleans in lists', count);
  if (type === STRING) return cursor.strings(count);
  const bytes = (await cursor.need(count)).bytes(count);
  if (bytes.some((byte) => byte > 1)) throw cursor.invalid('has a boolean that is neither 0 nor 1');
  return Array.from(bytes, Boolean);
}

async function readLists(cursor: Cursor, count: number, level: number): Promise<MetadataValue[]> {
  if (count > 0) cursor.tally.check('levels of lists', level);
  cursor.tally.add('keys, lists and tensors', count);
  const lists: MetadataValue[] = [];
  while (lists.length < count) {
    const type = (await cursor.need(4 + LENGTH_BYTES)).uint32();
    const list = await readElements(cursor, type, cursor.uint64(), level);
    if (Array.isArray(list) && list.length === 0) typesOfEmptyLists.set(list, type);
    lists.push(list);
  }
  return lists;
}

/** Reads the next value only if it is a list of strings. */
async function readStoredStrings(cursor: Cursor, type: number): Promise<StoredStrings | undefined> {
  if (type !== ARRAY || (await cursor.need(4 + LENGTH_BYTES)).peekUint32() !== STRING) return undefined;
  cursor.uint32();
  const count = cursor.uint64();
  cursor.checkRoom(count * LENGTH_BYTES);
  cursor.tally.add('keys, lists and tensors', 1);
  cursor.tally.add('strings and booleans in lists', count);
  return cursor.storedStrings(count);
}

/** Reads a name, and makes it the subject of messages. */
async function readName(cursor: Cursor, kind: string, taken: ReadonlyMap<string, unknown>): Promise<string> {
  cursor.subject = `the name of ${kind} number ${taken.size + 1}`;
  const [name] = await cursor.strings(1);
  cursor.subject = `${kind} ${quote(name)}`;
  if (taken.has(name)) throw cursor.invalid('appears twice');
  return name;
}

async function readTensorInfo(cursor: Cursor, file: string, name: string): Promise<TensorInfo> {
  const rank = Math.min((await cursor.need(4)).uint32(), MOST_AXES_READ);
  await cursor.need(8 * rank + 4 + 8);
  const shape = times(rank, () => cursor.uint64()).reverse();
  checkStoredShape(file, name, shape);
  return { name, shape, type: tensorTypeOf(cursor.uint32()), offset: cursor.uint64() };
}

export async function parseHeader(source: ByteSource, leavesStrings = false): Promise<Header> {
  const cursor = new Cursor(source);
  if (String.fromCharCode(...(await cursor.need(4)).bytes(4)) !== MAGIC)
    throw cursor.invalid(`does not start with ${MAGIC}`);
  const version = checkVersion(source.name, (await cursor.need(4)).uint32());
  const [tensorCount, keyCount] = [(await cursor.need(16)).uint64(), cursor.uint64()];
  cursor.checkRoom((tensorCount + keyCount) * SMALLEST_RECORD);
  cursor.tally.add('keys, lists and tensors', tensorCount + keyCount);

  const values: Header['values'] = new Map();
  const numbers: Header['numbers'] = new Map();
  const storedStrings: Header['storedStrings'] = new Map();
  while (values.size < keyCount) {
    const key = await readName(cursor, 'key', values);
    const type = (await cursor.need(4)).uint32();
    const stored = leavesStrings && (await readStoredStrings(cursor, type));
    if (stored) storedStrings.set(key, stored);
    const single = stored ? [[]] : await readElements(cursor, type, 1, 0);
    values.set(key, single[0]);
    numbers.set(key, Array.isArray(single) ? undefined : single);
  }
  const tensors = new Map<string, TensorInfo>();
  while (tensors.size < tensorCount) {
    const name = await readName(cursor, 'tensor', tensors);
    tensors.set(name, await readTensorInfo(cursor, source.name, name));
  }
  return { version, values, storedStrings, numbers, tensors: [...tensors.values()], byteLength: cursor.position };
}
