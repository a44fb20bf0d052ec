/** Arrow's files, which Feather's are, and its streams, through flechette. */
import { decodeMessage } from '@uwdata/flechette/src/decode/message.js';
import { createTable } from '@uwdata/flechette/src/decode/table-from-ipc.js';
import * as arrow from '@uwdata/flechette/src/index.js';
import { times } from '../../core/numbers.js';
import { FLOAT16 } from '../../formats/dtypes.js';
import { fromBytes } from '../../tensor/assembling.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { readBytes } from '../bytes/source.js';
import { tableReader } from '../columnar/contents.js';
import { fromLz4Frame, fromZstd } from '../columnar/frames.js';
import { damaged, type StoredColumn, type StoredTable } from '../columnar/table.js';
import type { FormatReader } from '../format.js';
import { fileError } from '../messages.js';
import { checkExtents } from './extents.js';
import { outlineOf, type Outline } from './messages.js';
import { decodeStrictly } from './texts.js';
import { decodingOf, EXACT_VALUES } from './types.js';

/** A record batch is decoded whole. */
const MOST_BATCH_BYTES = 2 ** 31 - 1;
/** A value takes a bit at the least, except in a column of nulls or of runs. */
const MOST_BARE_VALUES = 1 << 22;
const SLICE_ROWS = 1 << 8;

const CODECS = { [arrow.CompressionType.LZ4_FRAME]: fromLz4Frame, [arrow.CompressionType.ZSTD]: fromZstd };

for (const type of [arrow.CompressionType.LZ4_FRAME, arrow.CompressionType.ZSTD]) {
  // A program that uses flechette itself may have set its own, which can compress too.
  if (!arrow.getCompressionCodec(type)) arrow.setCompressionCodec(type, { decode: CODECS[type] } as arrow.Codec);
}

function checkSize(file: string, byteLength: number): void {
  if (byteLength <= MOST_BATCH_BYTES) return;
  const problem = `has a record batch of more than the limit of ${MOST_BATCH_BYTES} bytes`;
  throw fileError('TOO_LARGE', file, `${problem}; write smaller ones, as with pyarrow's max_chunksize`);
}

async function contentAt<T>(source: ByteSource, { start, end }: { start: number; end: number }): Promise<T> {
  checkSize(source.name, end - start);
  const content = decodeMessage(await readBytes(source, start, end - start), 0)!.content as
    arrow.RecordBatch | arrow.DictionaryBatch;
  const { nodes, regions, compression } = 'data' in content ? content.data : content;
  const body = new DataView(content.body!.buffer, content.body!.byteOffset, content.body!.length);
  let unpacked = 0;
  for (const { offset, length } of regions) {
    if (offset < 0 || length < 0 || offset + length > body.byteLength)
      throw new Error('a buffer lies outside its batch');
    // Each compressed buffer starts with its size, or -1 if it was left as it is.
    if (compression && length > 0) unpacked += Math.max(Number(body.getBigInt64(offset, true)), 0);
  }
  checkSize(source.name, unpacked);
  const most = Math.max(8 * (body.byteLength + unpacked), MOST_BARE_VALUES);
  if (nodes.some(({ length }) => length < 0 || length > most)) throw new Error('a column is longer than its batch');
  return content as T;
}

/** flechette works out each half of a list by itself, which takes many times as long as widening them all. */
function widenHalves({ children }: arrow.Batch<unknown>): void {
  const items = children?.[0];
  if (items?.type.typeId !== arrow.Type.Float || items.type.precision !== arrow.Precision.HALF) return;
  if (items.nullCount > 0 || items.length === 0 || children.length > 1) return;
  const halves = fromBytes(items.values, { dtype: FLOAT16.name });
  children[0] = arrow.columnFromArray(halves.toFloat32Array()).data[0];
}

function tableIn(source: ByteSource, { schema, batches }: Outline): StoredTable {
  async function decode(group: number): Promise<arrow.Table> {
    const dictionaries: arrow.DictionaryBatch[] = [];
    for (const each of batches[group].dictionaries) dictionaries.push(await contentAt(source, each));
    const records = [await contentAt<arrow.RecordBatch>(source, batches[group])];
    return createTable({ schema, dictionaries, records, metadata: null }, EXACT_VALUES);
  }
  const failIn = (group: number) => (cause: unknown) =>
    Promise.reject(damaged(source.name, cause, `record batch ${group}`));
  // The vectors, the ids and each other column all ask for it in turn.
  let last: { group: number; table: arrow.Table } | undefined;
  // By column. Batches share one list for as long as no dictionary changes.
  const checked: unknown[] = [];
  const columns = schema.fields.map((field, at): StoredColumn => ({
    name: field.name ?? '',
    decoding: decodingOf(field),
    length: field.type.typeId === arrow.Type.FixedSizeList ? field.type.stride : undefined,
    async *batches(group) {
      const { table } =
        last?.group === group ? last : (last = { group, table: await decode(group).catch(failIn(group)) });
      const column = table.getChildAt(at);
      checkExtents(column);
      const { dictionaries } = batches[group];
      decodeStrictly(column, checked[at] !== dictionaries);
      checked[at] = dictionaries;
      column.data.forEach(widenHalves);
      for (let first = 0; first < column.length; first += SLICE_ROWS)
        yield times(Math.min(SLICE_ROWS, column.length - first), (row) => column.at(first + row));
    },
  }));
  return { file: source.name, columns, groups: batches.map(({ rows }) => rows), metadata: schema.metadata ?? [] };
}

export const reader: FormatReader = tableReader(async (source) => tableIn(source, await outlineOf(source)));
