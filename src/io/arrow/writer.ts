/** Arrow's files and streams, through flechette. A file is a stream between a signature and a list of its batches. */
import { Builder } from '@uwdata/flechette/src/encode/builder.js';
import { writeFooter } from '@uwdata/flechette/src/encode/footer.js';
import { MemorySink } from '@uwdata/flechette/src/encode/sink.js';
import * as arrow from '@uwdata/flechette/src/index.js';
import { outgoingTable, type Group } from '../columnar/writing.js';
import { DAY_MILLISECONDS } from '../columns/plain.js';
import { mapScalars, type Field } from '../columns/types.js';
import type { FormatWriter } from '../format.js';
import { PREFIX_BYTES, SIGNATURE } from './messages.js';
import { arrowField, schemaOf, streamOf } from './types.js';

/** Over the tensor's own bytes, which are laid out as Arrow's are. */
function vectorColumn(type: arrow.FixedSizeListType, { rows, bytes }: Group): arrow.Column<unknown> {
  const whole = { nullCount: 0, validity: new Uint8Array(0) };
  const items = new arrow.Batch({ ...whole, type: type.children[0].type, length: rows * type.stride, values: bytes });
  return new arrow.Column([new arrow.Batch({ ...whole, type, length: rows, children: [items] })]);
}

function otherColumn(field: Field, values: readonly unknown[]): arrow.Column<unknown> {
  // flechette takes a date in milliseconds.
  const taken = values.map((value) =>
    mapScalars(field.type, value, ({ kind }, each) => (kind === 'date' ? DAY_MILLISECONDS * (each as number) : each)),
  );
  return arrow.columnFromArray(taken, arrowField(field).type);
}

export const arrowWriter = (isFile: boolean): FormatWriter => ({
  layOut(file, tensors, context) {
    const table = outgoingTable(file, tensors, context);
    const { name, dtype, width, place } = table;
    async function* chunks(): AsyncGenerator<Uint8Array> {
      const fields = await table.fields();
      const vectors = arrow.fixedSizeList(arrowField({ name: 'item', type: { kind: 'number', dtype } }), width);
      const schema = schemaOf(fields.map(arrowField).toSpliced(place, 0, arrow.field(name, vectors)), table.metadata);
      const empty = streamOf(schema, []);
      const schemaBytes = empty.length - PREFIX_BYTES;
      const lead = new TextEncoder().encode(isFile ? `${SIGNATURE}\0\0` : '');
      yield* [lead, empty.subarray(0, schemaBytes)];

      const blocks: arrow.Block[] = [];
      let offset = lead.length + schemaBytes;
      for await (const group of table.groups(fields)) {
        const others = fields.map((field, at) => otherColumn(field, group.values[at]));
        const stream = streamOf(schema, others.toSpliced(place, 0, vectorColumn(vectors, group)));
        const message = stream.subarray(schemaBytes, -PREFIX_BYTES);
        const metadataLength = PREFIX_BYTES + new DataView(stream.buffer, message.byteOffset).getInt32(4, true);
        blocks.push({ offset, metadataLength, bodyLength: message.length - metadataLength });
        offset += message.length;
        yield message;
      }
      if (!isFile) return yield empty.subarray(schemaBytes);
      const footer = new MemorySink();
      writeFooter(new Builder(footer), schema, [], blocks, null);
      yield footer.finish();
    }
    return [{ chunks }];
  },
});
