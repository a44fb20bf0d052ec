/** The vectors of a row group. Their bytes are a plain page as they are, where the library would encode value by value. */
import type { ByteWriter, ParquetWriter, SchemaElement } from 'hyparquet-writer';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { INT32 } from '../../formats/dtypes.js';
import { fromBytes } from '../../tensor/assembling.js';
import { crc32 } from '../bytes/crc32.js';
import type { Group, OutgoingTable } from '../columnar/writing.js';

export type ColumnChunk = ParquetWriter['row_groups'][number]['columns'][number];

/** A value is defined if its list, its place in the list and it itself are. */
const DEFINED = 3;
const [STARTS_ROW, CONTINUES_ROW] = [0, 1];

/** So many of one level, in Parquet's run-length encoding. */
function run(count: number, level: number): number[] {
  const bytes: number[] = [];
  for (let rest = 2 * count; rest > 0; rest = Math.floor(rest / 128))
    bytes.push((rest % 128) + (rest >= 128 ? 128 : 0));
  return count > 0 ? [...bytes, level] : [];
}

/** `elements` are the list's, down to its leaf. Vectors neither repeat nor compress, so it has no dictionary or codec. */
export function writeVectors(
  writer: ByteWriter,
  elements: readonly SchemaElement[],
  { dtype, width }: OutgoingTable,
  { rows, bytes }: Group,
): ColumnChunk {
  const count = rows * width;
  // Parquet stores narrower integers in 32 bits.
  const values = /int(8|16)$/.test(dtype) ? fromBytes(bytes, { dtype }).to(INT32.name).toBytes() : bytes;
  const row = [...run(1, STARTS_ROW), ...run(width - 1, CONTINUES_ROW)];
  const repetitions = Uint8Array.from({ length: rows * row.length }, (_, at) => row[at % row.length]);
  const definitions = Uint8Array.from(run(count, DEFINED));
  const parts = [repetitions, definitions, values];
  const [start, size] = [writer.offset, repetitions.length + definitions.length + values.length];
  writePageHeader(writer, {
    type: 'DATA_PAGE_V2',
    uncompressed_page_size: size,
    compressed_page_size: size,
    // Thrift's integers are signed.
    crc: parts.reduce((sum, part) => crc32(part, sum), 0) | 0,
    data_page_header_v2: {
      num_values: count,
      num_nulls: 0,
      num_rows: rows,
      encoding: 'PLAIN',
      repetition_levels_byte_length: repetitions.length,
      definition_levels_byte_length: definitions.length,
      is_compressed: false,
    },
  });
  for (const part of parts) writer.appendBytes(part);
  return {
    file_offset: BigInt(start),
    meta_data: {
      type: elements.at(-1)!.type!,
      encodings: ['PLAIN', 'RLE'],
      path_in_schema: elements.map(({ name }) => name),
      codec: 'UNCOMPRESSED',
      num_values: BigInt(count),
      total_uncompressed_size: BigInt(writer.offset - start),
      total_compressed_size: BigInt(writer.offset - start),
      data_page_offset: BigInt(start),
    },
  };
}
