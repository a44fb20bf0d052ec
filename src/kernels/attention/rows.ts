/** Reads the rows of a key-value cache as float32. */
import { times } from '../../core/numbers.js';
import { FLOAT32, INT8 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import type { Layout, Stored } from '../../formats/layouts.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { valuesAs } from '../codecs/convert.js';
import { decode } from '../codecs/decode.js';
import { codeBytes, loadCodes } from '../fused/row.js';

/** Plain values of a format or, with `blocks`, the bytes of a scheme that `isReadInPlace`. */
export interface Rows {
  readonly format: Format;
  readonly blocks?: Layout;
}

/** Whether a block is one scale and a run of signed bytes. */
export function isReadInPlace({ name }: Layout): boolean {
  return name === 'q8_0';
}

/** How many elements `readValues` gives at a time. */
export function stepOf(b: Builder, { blocks }: Rows): number {
  return blocks?.size ?? b.lanes('f32');
}

/** Where an element that starts a step is, in bytes from the start of its row. */
export function offsetOf(b: Builder, { format, blocks }: Rows, element: Value): Value {
  return blocks ? b.mul(b.div(element, blocks.size), blocks.bytes) : b.mul(element, codeBytes(format));
}

/** One step's vectors. `left` counts the elements of a partial one, whose other lanes are 0. */
export function readValues(b: Builder, { format, blocks }: Rows, address: Value, left?: Value): Value[] {
  const valuesOf = (own: Format, codes: Value): Value => valuesAs(b, decode(b, own, codes), FLOAT32);
  if (!blocks) return [valuesOf(format, loadCodes(b, address, codeBytes(format), 'i32', left))];
  const placeOf = ({ fields: [[bit]] }: Stored): Value => b.add(address, bit / 8);
  const [stored] = blocks.scale!(0) as Stored[];
  const scale = valuesOf(stored.format, b.splat(b.loadInt(placeOf(stored), codeBytes(stored.format)), 'i32'));
  const lanes = b.lanes('f32');
  return times(blocks.size / lanes, (vector) =>
    b.mul(valuesOf(INT8, loadCodes(b, placeOf(blocks.code(vector * lanes)), 1, 'i32')), scale),
  );
}

/** Folds over the steps of a row from element `start` to `end`. A row of blocks has no partial step. */
export function foldRow(
  b: Builder,
  rows: Rows,
  [start, end]: readonly [Value | number, Value],
  initial: readonly Value[],
  body: (element: Value, sofar: Value[], left?: Value) => readonly Value[],
): Value[] {
  const step = stepOf(b, rows);
  return rows.blocks ? b.fold(start, end, step, initial, body) : b.foldSteps(end, step, initial, body, start);
}

/** Widens a whole row to float32s in scratch memory, padded with zeros to whole vectors. */
export function widenRow(b: Builder, rows: Rows, from: Value, to: Value, length: Value): void {
  foldRow(b, rows, [0, length], [], (element, _, left) => {
    const destination = b.advance(to, element, 4);
    readValues(b, rows, b.add(from, offsetOf(b, rows, element)), left).forEach((values, vector) =>
      b.store(b.add(destination, vector * b.target.vectorBytes), values),
    );
    return [];
  });
}
