/** Turns keys, values and the places of tensors into the bytes of a header. */
import { show } from '../../core/errors.js';
import type { Entry } from '../format.js';
import { fileError, quote } from '../messages.js';
import type { NumberArray } from '../metadata.js';
import { ARRAY, BOOL, MAGIC, STRING, Tally, typesOfEmptyLists } from './layout.js';
import { codeOfTensorType } from './tensor-types.js';
import { encodeText } from '../escaped-text.js';
import { numberTypeOf, type Single } from './values.js';

const ACCEPTED = 'a string, boolean, number, bigint or typed array, or a list of strings, of booleans or of lists';

function typeOfItem(item: unknown): number | undefined {
  if (typeof item === 'string') return STRING;
  if (typeof item === 'boolean') return BOOL;
  return Array.isArray(item) || numberTypeOf(item) ? ARRAY : undefined;
}

class HeaderEncoder {
  /** What is being written, for messages. */
  subject = '';
  readonly tally: Tally;
  readonly #file: string;
  #bytes = new Uint8Array(1 << 12);
  #view = new DataView(this.#bytes.buffer);
  #length = 0;

  constructor(file: string) {
    this.#file = file;
    this.tally = new Tally(file);
  }

  #invalid(problem: string): Error {
    return fileError('INVALID_ARGUMENT', this.#file, `${this.subject} ${problem}`);
  }

  /** Makes room for `most` more bytes, of which `least` are sure to be used. */
  #reserve(least: number, most = least): void {
    this.tally.check('bytes', this.#length + least);
    if (this.#length + most <= this.#bytes.length) return;
    const grown = new Uint8Array(Math.max(2 * this.#bytes.length, this.#length + most));
    grown.set(this.#bytes);
    [this.#bytes, this.#view] = [grown, new DataView(grown.buffer)];
  }

  bytes(bytes: ArrayLike<number>): void {
    this.#reserve(bytes.length);
    this.#bytes.set(bytes, this.#length);
    this.#length += bytes.length;
  }

  uint32(value: number): void {
    this.#reserve(4);
    this.#view.setUint32((this.#length += 4) - 4, value, true);
  }

  uint64(value: number): void {
    this.uint32(value % 2 ** 32);
    this.uint32(Math.floor(value / 2 ** 32));
  }

  string(text: string): void {
    this.#reserve(8 + text.length, 8 + 3 * text.length);
    const length = encodeText(text, this.#bytes, this.#length + 8);
    if (length === undefined) throw this.#invalid('is not valid Unicode');
    // The room is there already, and a vocabulary has a great many.
    this.#view.setUint32(this.#length, length, true);
    this.#view.setUint32(this.#length + 4, 0, true);
    this.#length += 8 + length;
  }

  /** The type, the count unless this is a key's one value, and the elements. */
  list(list: NumberArray | readonly unknown[], level: number): void {
    this.tally.check('levels of lists', level);
    this.tally.add('keys, lists and tensors', 1);
    const type =
      numberTypeOf(list)?.code ?? (list.length > 0 ? typeOfItem(list[0]) : (typesOfEmptyLists.get(list) ?? STRING));
    this.uint32(type ?? 0);
    if (level > 0) this.uint64(list.length);
    if (ArrayBuffer.isView(list)) return this.bytes(new Uint8Array(list.buffer, list.byteOffset, list.byteLength));
    if (level > 0 && type !== ARRAY) this.tally.add('strings and booleans in lists', list.length);
    for (const item of list) {
      if (type === undefined || typeOfItem(item) !== type) {
        throw this.#invalid(`must be ${ACCEPTED}, not ${show(level > 0 ? list : item)}`);
      }
      if (type === STRING) this.string(item as string);
      else if (type === BOOL) this.bytes([Number(item)]);
      else this.list(item as unknown[], level + 1);
    }
  }

  finish(): Uint8Array {
    this.#reserve(0);
    return this.#bytes.subarray(0, this.#length);
  }
}

export function encodeHeader(
  file: string,
  version: number,
  values: ReadonlyMap<string, Single>,
  offsets: ReadonlyMap<Entry, number>,
): Uint8Array {
  const encoder = new HeaderEncoder(file);
  encoder.tally.add('keys, lists and tensors', offsets.size);
  encoder.bytes(new TextEncoder().encode(MAGIC));
  encoder.uint32(version);
  encoder.uint64(offsets.size);
  encoder.uint64(values.size);
  for (const [key, single] of values) {
    encoder.subject = `metadata ${quote(key)}`;
    encoder.string(key);
    encoder.list(single, 0);
  }
  for (const [{ name, dtype, shape }, offset] of offsets) {
    encoder.subject = `the name of tensor ${quote(name)}`;
    encoder.string(name);
    encoder.uint32(shape.length);
    for (const size of shape.toReversed()) encoder.uint64(size);
    encoder.uint32(codeOfTensorType(dtype)!);
    encoder.uint64(offset);
  }
  return encoder.finish();
}
