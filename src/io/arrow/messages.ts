/** Finds the messages of an Arrow file or stream, without reading their bodies. */
import type { Schema } from '@uwdata/flechette';
import { decodeBlocks } from '@uwdata/flechette/src/decode/block.js';
import { decodeSchema } from '@uwdata/flechette/src/decode/schema.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { readBytes } from '../bytes/source.js';
import { MOST_LEVELS } from '../json.js';
import { fileError } from '../messages.js';
import { FlatTable } from './flatbuffer.js';

export const SIGNATURE = 'ARROW1';
/** A message starts with 0xFFFFFFFF and the length of its header. With a length of 0, that ends a stream. */
export const PREFIX_BYTES = 8;
const MOST_HEADER_BYTES = 1 << 24;

/** The numbers of fields, as Message.fbs, Schema.fbs and File.fbs declare them. */
const MESSAGE = { version: 0, kind: 1, header: 2, bodyLength: 3, metadata: 4 };
const BATCH = { length: 0, nodes: 1, buffers: 2, variadicCounts: 4 };
const DICTIONARY = { id: 0, batch: 1, isDelta: 2 };
const SCHEMA = { endianness: 0, fields: 1, metadata: 2 };
const FIELD = { children: 5, metadata: 6 };
const FOOTER = { version: 0, schema: 1, dictionaries: 2, batches: 3 };
const KINDS = { schema: 1, dictionary: 2, batch: 3 };
const BLOCK_BYTES = 24;

export interface Message {
  readonly start: number;
  readonly end: number;
  readonly table: FlatTable;
}

export interface RecordBatch {
  readonly start: number;
  readonly end: number;
  readonly rows: number;
  /** Those that are in force for it. */
  readonly dictionaries: readonly Message[];
}

export interface Outline {
  readonly schema: Schema;
  readonly batches: readonly RecordBatch[];
}

function readPart(source: ByteSource, start: number, length: number): Promise<Uint8Array> {
  if (!(start >= 0 && length >= 0 && start + length <= source.byteLength)) throw new Error('it ends inside a message');
  if (length <= MOST_HEADER_BYTES) return readBytes(source, start, length);
  throw fileError('TOO_LARGE', source.name, `has a header of more than the limit of ${MOST_HEADER_BYTES} bytes`);
}

async function messageAt(source: ByteSource, start: number): Promise<Message | undefined> {
  const prefix = new Int32Array((await readPart(source, start, PREFIX_BYTES)).buffer);
  if (prefix[0] !== -1) throw new Error('a message lacks the mark that Arrow has written since 0.15');
  if (prefix[1] === 0) return undefined;
  const table = new FlatTable(await readPart(source, start + PREFIX_BYTES, prefix[1]));
  const end = start + PREFIX_BYTES + prefix[1] + table.size(MESSAGE.bodyLength);
  if (end > source.byteLength) throw new Error('it ends inside a message');
  table.tables(MESSAGE.metadata);
  return { start, end, table };
}

function checkedRows(batch: FlatTable): number {
  const [first] = batch.items(BATCH.nodes, 16);
  batch.items(BATCH.buffers, 16);
  batch.items(BATCH.variadicCounts, 8);
  // A node starts with its column's length.
  if (first === undefined || batch.sizeAt(first) === batch.size(BATCH.length)) return batch.size(BATCH.length);
  throw new Error('a batch and its first column differ in length');
}

function schemaIn(file: string, owner: FlatTable, field: number): Schema {
  const schema = owner.table(field);
  if (schema.byte(SCHEMA.endianness) !== 0)
    throw fileError('UNSUPPORTED_FORMAT', file, 'is big-endian, which is not read');
  // Fields that share their children could be far more than their bytes.
  let left = owner.bytes.length;
  const check = (each: FlatTable, levels: number): void => {
    left -= 1 + each.tables(FIELD.metadata).length;
    if (levels > MOST_LEVELS || left < 0) throw new Error('its schema does not end');
    for (const child of each.tables(FIELD.children)) check(child, levels + 1);
  };
  schema.tables(SCHEMA.metadata);
  for (const each of schema.tables(SCHEMA.fields)) check(each, 1);
  return decodeSchema(owner.bytes, owner.place(field), owner.byte(MESSAGE.version) as Schema['version'] & number);
}

/** Takes the messages that follow the schema, in order. */
class Batches {
  readonly all: RecordBatch[] = [];
  #dictionaries: readonly Message[] = [];

  add(message: Message): void {
    const { start, end, table } = message;
    const [kind, header] = [table.byte(MESSAGE.kind), table.table(MESSAGE.header)];
    if (kind === KINDS.batch)
      return void this.all.push({ start, end, rows: checkedRows(header), dictionaries: this.#dictionaries });
    if (kind !== KINDS.dictionary) throw new Error('a message is neither a record batch nor a dictionary');
    checkedRows(header.table(DICTIONARY.batch));
    const isReplaced = (older: Message): boolean =>
      !header.byte(DICTIONARY.isDelta) &&
      older.table.table(MESSAGE.header).size(DICTIONARY.id) === header.size(DICTIONARY.id);
    this.#dictionaries = [...this.#dictionaries.filter((older) => !isReplaced(older)), message];
  }
}

async function fileOutline(source: ByteSource): Promise<Outline> {
  const tailStart = source.byteLength - 4 - SIGNATURE.length;
  const tail = await readPart(source, tailStart, 4 + SIGNATURE.length);
  if (String.fromCharCode(...tail.subarray(4)) !== SIGNATURE) throw new Error("it lacks Arrow's footer");
  const length = new DataView(tail.buffer).getInt32(0, true);
  const footer = new FlatTable(await readPart(source, tailStart - length, length));
  const batches = new Batches();
  for (const field of [FOOTER.dictionaries, FOOTER.batches]) {
    footer.items(field, BLOCK_BYTES);
    for (const { offset } of decodeBlocks(footer.bytes, footer.place(field))) {
      const message = await messageAt(source, offset);
      if (!message) throw new Error('its footer lists a message that is not there');
      batches.add(message);
    }
  }
  return { schema: schemaIn(source.name, footer, FOOTER.schema), batches: batches.all };
}

async function streamOutline(source: ByteSource): Promise<Outline> {
  const first = await messageAt(source, 0);
  if (first?.table.byte(MESSAGE.kind) !== KINDS.schema) throw new Error('it does not start with a schema');
  const batches = new Batches();
  // The mark at the end is optional.
  for (let position = first.end; position < source.byteLength;) {
    const message = await messageAt(source, position);
    if (message) batches.add(message);
    else if (position + PREFIX_BYTES < source.byteLength) throw new Error('it goes on after the end of its stream');
    position = message?.end ?? source.byteLength;
  }
  return { schema: schemaIn(source.name, first.table, MESSAGE.header), batches: batches.all };
}

/** Either kind reads under either name. */
export async function outlineOf(source: ByteSource): Promise<Outline> {
  const start = String.fromCharCode(...(await readPart(source, 0, SIGNATURE.length)));
  return start === SIGNATURE ? fileOutline(source) : streamOutline(source);
}
