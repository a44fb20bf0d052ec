/** flechette replaces bytes that are not UTF-8, and says nothing. */
import * as arrow from '@uwdata/flechette/src/index.js';
import { strictText } from '../columnar/table.js';

const { Type } = arrow;

type Batch = arrow.Batch<unknown> & { dictionary?: arrow.Column<unknown>; view?(row: number): Uint8Array };

function checkBatch(batch: Batch): void {
  const { type, length, values, offsets, children = [], dictionary } = batch;
  children.forEach(checkBatch);
  if (dictionary) checkTexts(dictionary);
  if (type.typeId !== Type.Utf8 && type.typeId !== Type.LargeUtf8 && type.typeId !== Type.Utf8View) return;
  const bytesAt = (row: number): Uint8Array =>
    batch.view?.(row) ?? (values as Uint8Array).subarray(Number(offsets[row]), Number(offsets[row + 1]));
  for (let row = 0; row < length; row++) if (batch.nullCount === 0 || batch.isValid(row)) strictText(bytesAt(row));
}

export function checkTexts({ data }: arrow.Column<unknown>): void {
  data.forEach(checkBatch);
}
