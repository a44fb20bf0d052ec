/** Parquet, through hyparquet-writer. */
import { ByteWriter, ParquetWriter, type ColumnSource, type SchemaElement } from 'hyparquet-writer';
import { outgoingTable } from '../columnar/writing.js';
import type { Field } from '../columns/types.js';
import type { FormatWriter } from '../format.js';
import { arrowSchemaEntries } from './arrow-schema.js';
import { elementsOf } from './schema.js';
import { writeVectors, type ColumnChunk } from './vector-chunk.js';

/** The library makes a row group of whatever columns it is given. That is taken back, to be joined with the others. */
async function writeColumns(parquet: ParquetWriter, columnData: ColumnSource[], rows: number): Promise<ColumnChunk[]> {
  if (columnData.length === 0) return [];
  await parquet.write({ columnData, rowGroupSize: rows });
  parquet.num_rows -= BigInt(rows);
  return parquet.row_groups.pop()!.columns;
}

export const writer: FormatWriter = {
  layOut(file, tensors, context) {
    const table = outgoingTable(file, tensors, context);
    const { name, dtype, place } = table;
    async function* chunks(): AsyncGenerator<Uint8Array> {
      const fields = await table.fields();
      const vectors: Field = { name, type: { kind: 'list', item: { kind: 'number', dtype } } };
      const all = fields.toSpliced(place, 0, vectors);
      const elements = all.map(elementsOf) as SchemaElement[][];
      const schema: SchemaElement[] = [{ name: 'schema', num_children: elements.length }, ...elements.flat()];
      // The library would round JSON's long integers, so until it writes the footer it takes such columns for text.
      const asText = schema.map((each): SchemaElement =>
        each.converted_type === 'JSON' ? { ...each, converted_type: 'UTF8', logical_type: undefined } : each,
      );
      const bytes = new ByteWriter();
      const kvMetadata = [...table.metadata, ...arrowSchemaEntries(all, table.metadata)].map(([key, value]) => ({
        key,
        value,
      }));
      const parquet = new ParquetWriter({
        writer: bytes,
        schema: asText,
        ...(kvMetadata.length > 0 && { kvMetadata }),
      });
      const written = (): Uint8Array => {
        const chunk = new Uint8Array(bytes.getBuffer());
        bytes.index = 0;
        return chunk;
      };
      for await (const group of table.groups(fields)) {
        const others = fields.map(({ name }, at): ColumnSource => ({ name, data: group.values[at] }));
        const columns = [
          ...(await writeColumns(parquet, others.slice(0, place), group.rows)),
          writeVectors(bytes, elements[place], table, group),
          ...(await writeColumns(parquet, others.slice(place), group.rows)),
        ];
        const size = columns.reduce((total, chunk) => total + chunk.meta_data!.total_uncompressed_size, 0n);
        parquet.row_groups.push({ columns, num_rows: BigInt(group.rows), total_byte_size: size });
        parquet.num_rows += BigInt(group.rows);
        yield written();
      }
      parquet.schema = schema;
      await parquet.finish();
      yield written();
    }
    return [{ chunks }];
  },
};
