/** flechette replaces bytes that are not UTF-8, and says nothing. */
import * as arrow from '@uwdata/flechette/src/index.js';
import { strictText } from '../columnar/table.js';

const { Type } = arrow;

type Batch = arrow.Batch<unknown> & { dictionary?: arrow.Column<unknown>; view?(row: number): Uint8Array };

function makeStrict(batch: Batch, withDictionaries: boolean): void {
  const { type, values, offsets, children = [], dictionary } = batch;
  for (const child of children) makeStrict(child, withDictionaries);
  if (dictionary && withDictionaries) {
    // flechette has decoded these already.
    decodeStrictly(dictionary, true);
    dictionary.toArray();
  }
  if (type.typeId !== Type.Utf8 && type.typeId !== Type.LargeUtf8 && type.typeId !== Type.Utf8View) return;
  batch.value = (row) =>
    strictText(batch.view?.(row) ?? (values as Uint8Array).subarray(Number(offsets[row]), Number(offsets[row + 1])));
}

/** Has a text that is not UTF-8 throw when it is read. A dictionary's throw here, unless they are passed over. */
export function decodeStrictly({ data }: arrow.Column<unknown>, withDictionaries: boolean): void {
  for (const batch of data) makeStrict(batch, withDictionaries);
}
