/** What the writers of text share. */
import { product } from '../../core/numbers.js';
import { FLOAT64 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { fromBytes } from '../../tensor/assembling.js';
import type { Chunked, OutgoingTensor } from '../format.js';
import { Cursor } from '../stored/cursor.js';
import { batchesOf } from '../stored/elements.js';
import { float32Text, floatText } from './numbers.js';

const WRITE_CHARACTERS = 1 << 16;

/** Where a format spells an element in its own way; otherwise `undefined`. */
export type Spelling = (value: number) => string | undefined;

/** A tensor's elements as text. Floats that a float32 holds take the fewest digits that read back as that float32. */
export function cellsOf(tensor: OutgoingTensor, format: Format, spell: Spelling = () => undefined): Cursor<string[]> {
  const usual = format.kind !== 'float' ? String : format === FLOAT64 ? floatText : float32Text;
  async function* batches(): AsyncGenerator<string[]> {
    for await (const { bytes, size } of batchesOf(tensor.chunks(), format, product(tensor.shape))) {
      const values = fromBytes(bytes, { dtype: format.name, shape: [size] });
      if (format.kind === 'integer' && format.bits === 64) yield (values.toArray() as bigint[]).map(String);
      else yield Array.from(values.toFloat64Array(), (value) => spell(value) ?? usual(value));
    }
  }
  return new Cursor(batches());
}

/** How nested lists look. `place` is a value's index in its list, or the name of the outermost. */
export interface Nesting {
  readonly separator: string;
  open(place: number | string): string;
  close(place: number | string): string;
  item?(cell: string, place: number | string): string;
}

export async function* nestedText(
  cells: Cursor<string[]>,
  [size, ...inner]: readonly number[],
  nesting: Nesting,
  place: number | string = 0,
): AsyncGenerator<string> {
  const { separator, item } = nesting;
  if (size === undefined) {
    const [cell] = await cells.take(1);
    return yield item?.(cell, place) ?? cell;
  }
  // A short vector is given in one piece, since each costs more than a number does.
  let text = nesting.open(place);
  for (let at = 0; at < size;) {
    if (at > 0 || inner.length > 0) {
      yield at > 0 ? text + separator : text;
      text = '';
    }
    if (inner.length > 0) {
      yield* nestedText(cells, inner, nesting, at++);
    } else {
      const some = await cells.take(size - at);
      text += (item ? some.map((cell, index) => item(cell, at + index)) : some).join(separator);
      at += some.length;
    }
  }
  yield text + nesting.close(place);
}

export const JSON_ARRAYS: Nesting = { separator: ',', open: () => '[', close: () => ']' };

/** Text in any pieces, as UTF-8 in chunks that are worth a write. */
export function asUtf8(pieces: () => AsyncIterable<string>): Chunked {
  return {
    async *chunks() {
      const encoder = new TextEncoder();
      let text = '';
      for await (const piece of pieces()) {
        if ((text += piece).length < WRITE_CHARACTERS) continue;
        yield encoder.encode(text);
        text = '';
      }
      yield encoder.encode(text);
    },
  };
}
