/** The typed binary format. It is big-endian, and a count takes one byte below 128, or four with the top bit set. */
import { allocateStorage } from '../../backends/memory.js';
import { invalidArgument, readOptions } from '../../core/arguments.js';
import { bytesIn, spanOf } from '../../core/buffers.js';
import { show } from '../../core/errors.js';
import { product, times } from '../../core/numbers.js';
import { allocate } from '../../ops/buffers.js';
import { swapBytes } from '../../ops/byte-order.js';
import { wrap } from '../../tensor/tensor.js';
import { Addresses } from './labels.js';
import { checkLimit, malformed } from './limits.js';
import {
  bytesOfCells,
  readInput,
  TYPE_OPTIONS,
  type VespaInput,
  type VespaOptions,
  type VespaTensor,
} from './tensor.js';
import {
  CELL_TYPES,
  cellTypeOf,
  DOUBLE,
  isSorted,
  makeType,
  shapeOf,
  type Dimension,
  type TensorType,
} from './type.js';

/** The bits of the tag, which say what the header holds. */
const [MAPPED, INDEXED, CELL_TYPE] = [1, 2, 4];
const LONG_COUNT = 0x80;

/** A label may start with U+FEFF. */
const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
const encoder = new TextEncoder();

function cutShort(operation: string, length: number, what: string, end: number): Error {
  return malformed(operation, `the tensor is cut short: there are ${length} bytes, and ${what} would end at ${end}`);
}

export class Cursor {
  position = 0;

  constructor(
    readonly operation: string,
    readonly bytes: Uint8Array,
  ) {}

  /** Gives where the bytes start. */
  skip(count: number, what: string): number {
    const start = this.position;
    if ((this.position += count) <= this.bytes.length) return start;
    throw cutShort(this.operation, this.bytes.length, what, this.position);
  }

  count(what: string): number {
    const { bytes } = this;
    const at = this.skip(1, what);
    if (bytes[at] < LONG_COUNT) return bytes[at];
    this.skip(3, what);
    return ((bytes[at] - LONG_COUNT) << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
  }

  text(what: string): string {
    const start = this.skip(this.count(what), what);
    try {
      // Browsers decode no shared memory.
      return decoder.decode(this.bytes.slice(start, this.position));
    } catch (cause) {
      throw malformed(this.operation, `${what} at byte ${start} is not UTF-8 text`, { cause });
    }
  }
}

function readDimensions(cursor: Cursor, kind: 'mapped' | 'indexed'): Dimension[] {
  const count = cursor.count('the number of dimensions');
  checkLimit(cursor.operation, 'dimensions', count);
  const dimensions = times(count, (): Dimension => {
    const name = cursor.text("a dimension's name");
    return { name, size: kind === 'mapped' ? kind : cursor.count("a dimension's size") };
  });
  const names = dimensions.map(({ name }) => name);
  // Vespa sorts such names without moving the cells, which is not what their writer meant.
  if (isSorted(names)) return dimensions;
  throw malformed(cursor.operation, `the ${kind} dimensions ${show(names)} must be distinct and sorted by name`);
}

interface Heading {
  readonly bytes: Uint8Array;
  readonly type: TensorType;
  readonly countsBlocks: boolean;
}

/** Reading a type costs more than reading an embedding's cells, and the next tensor's is usually the same. */
let last: Heading | undefined;

function readHeading(cursor: Cursor): Heading {
  const { operation } = cursor;
  const tag = cursor.count('the tag');
  if (tag > (MAPPED | INDEXED | CELL_TYPE)) {
    throw malformed(operation, `this is not a Vespa tensor, whose first byte is at most 7, not ${cursor.bytes[0]}`);
  }
  const cell = tag & CELL_TYPE ? cellTypeOf(operation, cursor.count('the cell type')) : DOUBLE;
  const mapped = tag & MAPPED ? readDimensions(cursor, 'mapped') : [];
  const indexed = tag & INDEXED ? readDimensions(cursor, 'indexed') : [];
  const type = makeType(operation, cell, [...mapped, ...indexed]).sorted;
  const bytes = Uint8Array.from(cursor.bytes.subarray(0, cursor.position));
  return { bytes, type, countsBlocks: mapped.length > 0 || !(tag & INDEXED) };
}

/** Reads up to the first block. With no mapped dimension there is one block, or none for a scalar that is 0. */
export function readHeader(cursor: Cursor): { type: TensorType; blocks: number } {
  let same = 0;
  while (last && same < last.bytes.length && last.bytes[same] === cursor.bytes[same]) same++;
  if (same === last?.bytes.length) cursor.position = same;
  else last = readHeading(cursor);
  const { type, countsBlocks } = last;
  const blocks = countsBlocks ? cursor.count('the number of blocks') : 1;
  if (type.mapped.length === 0 && blocks > 1)
    throw malformed(cursor.operation, `a scalar has one value, not ${blocks}`);
  return { type, blocks };
}

/** The tensor must end where the bytes do. */
export function checkEnd(operation: string, { text }: TensorType, end: number, length: number): void {
  if (end > length) throw cutShort(operation, length, 'the cells', end);
  if (end < length) throw malformed(operation, `the ${text} is followed by ${length - end} more bytes`);
}

export function decodeBytes(operation: string, bytes: Uint8Array): VespaTensor {
  const cursor = new Cursor(operation, bytes);
  const { type, blocks } = readHeader(cursor);
  const { cell, mapped } = type;
  const blockBytes = product(type.shape) * cell.bytes;
  // Nothing is allocated until the bytes are known to be there.
  cursor.position = cursor.skip(blocks * (mapped.length + blockBytes), 'the cells');
  checkLimit(operation, 'labels', blocks * mapped.length);
  const view = allocate(operation, { format: cell.format, shape: shapeOf(type, blocks) });
  const cells = view.storage;
  let labels: string[][] = [];

  if (mapped.length === 0) {
    const byteLength = blocks * blockBytes;
    const byteOffset = bytes.byteOffset + cursor.skip(byteLength, 'the cells');
    if (blocks === 0) bytesIn(cells).fill(0);
    else swapBytes(operation, { buffer: bytes.buffer, byteOffset, byteLength }, cells, cell.bytes);
  } else {
    const [addresses, gathered] = [new Addresses(operation), bytesIn(cells)];
    for (let block = 0; block < blocks; block++) {
      addresses.add(mapped.map(() => cursor.text('a label')));
      gathered.set(bytes.subarray(cursor.skip(blockBytes, 'a block'), cursor.position), block * blockBytes);
    }
    swapBytes(operation, cells, cells, cell.bytes);
    labels = addresses.labels;
  }
  checkEnd(operation, type, cursor.position, bytes.length);
  return { type: type.text, labels, values: wrap(view) };
}

/**
 * Reads Vespa's typed binary format, as in a `.tbf` file, into memory of its own.
 * @example
 * ```ts
 * const { type, values } = decodeBinary(Uint8Array.of(6, 3, 1, 1, 0x78, 2, 1, 0xff));
 * type; // => 'tensor<int8>(x[2])'
 * values.toArray(); // => [1, -1]
 * ```
 */
export function decodeBinary(bytes: ArrayBufferLike | ArrayBufferView): VespaTensor {
  const span = spanOf(bytes);
  if (!span) throw invalidArgument('decodeBinary', 'the bytes', 'an ArrayBuffer or a view of one', bytes);
  checkLimit('decodeBinary', 'bytes in the binary format', span.byteLength);
  return decodeBytes('decodeBinary', bytesIn(span));
}

function countBytes(count: number): number[] {
  return count < LONG_COUNT
    ? [count]
    : [LONG_COUNT | (count >> 24), (count >> 16) & 255, (count >> 8) & 255, count & 255];
}

function utf8Length(text: string): number {
  let length = text.length;
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    const isSurrogate = unit >= 0xd800 && unit < 0xe000;
    if (unit >= 0x80) length += unit < 0x800 || isSurrogate ? 1 : 2;
  }
  return length;
}

/** All that comes before the number of blocks, with the tag that Vespa chooses. */
function typeBytes({ cell, mapped, indexed, shape }: TensorType): number[] {
  const hasIndexed = indexed.length > 0 || mapped.length === 0;
  const bytes = [(mapped.length > 0 ? MAPPED : 0) | (hasIndexed ? INDEXED : 0) | (cell === DOUBLE ? 0 : CELL_TYPE)];
  const addNames = (names: readonly string[], sizes?: readonly number[]): void => {
    bytes.push(names.length);
    names.forEach((name, axis) => {
      bytes.push(...countBytes(name.length));
      for (let at = 0; at < name.length; at++) bytes.push(name.charCodeAt(at));
      if (sizes) bytes.push(...countBytes(sizes[axis]));
    });
  };
  if (cell !== DOUBLE) bytes.push(CELL_TYPES.indexOf(cell));
  if (mapped.length > 0) addNames(mapped);
  if (hasIndexed) addNames(indexed, shape);
  return bytes;
}

export function encodeBytes(operation: string, input: unknown, options: VespaOptions): Uint8Array<ArrayBuffer> {
  const { type, labels, values } = readInput(operation, input, options);
  const header = typeBytes(type);
  if (type.mapped.length > 0) header.push(...countBytes(labels.length));
  // An array for each label would take far more memory than the labels do.
  const lengths = labels.flat().map(utf8Length);
  let start = header.length;
  for (const length of lengths) start += countBytes(length).length + length;
  checkLimit(operation, 'bytes in the binary format', start + values.byteLength);
  const cells = bytesOfCells(operation, values);

  // The cells go to the end, and each block then moves forward to its place behind its labels.
  const { buffer } = allocateStorage(operation, start + cells.byteLength, true);
  swapBytes(operation, cells, { buffer, byteOffset: start, byteLength: cells.byteLength }, type.cell.bytes);
  const bytes = new Uint8Array(buffer as ArrayBuffer);
  let position = 0;
  const append = (part: ArrayLike<number>): void => {
    bytes.set(part, position);
    position += part.length;
  };
  append(header);
  const blockBytes = cells.byteLength / labels.length;
  let next = 0;
  for (const block of labels) {
    for (const label of block) {
      append(countBytes(lengths[next++]));
      position += encoder.encodeInto(label, bytes.subarray(position, start)).written;
    }
    bytes.copyWithin(position, start, (start += blockBytes));
    position += blockBytes;
  }
  return bytes;
}

/**
 * Writes Vespa's typed binary format, with the blocks in the order of their labels.
 * @example
 * ```ts
 * encodeBinary(tensor([1, -1]), { type: 'tensor<int8>(x[2])' }); // => Uint8Array.of(6, 3, 1, 1, 0x78, 2, 1, 0xff)
 * ```
 */
export function encodeBinary(tensor: VespaInput, options?: VespaOptions): Uint8Array<ArrayBuffer> {
  return encodeBytes('encodeBinary', tensor, readOptions('encodeBinary', options, TYPE_OPTIONS));
}
