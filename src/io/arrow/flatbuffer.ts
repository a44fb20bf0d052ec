/** Just enough of FlatBuffers to find a message's sizes, and to check the lengths that flechette takes on trust. */
export class FlatTable {
  readonly bytes: Uint8Array;
  readonly #view: DataView;
  readonly #start: number;

  /** `pointer` is where the offset to the table is: 0 for the root. Reading outside the bytes throws. */
  constructor(bytes: Uint8Array, pointer = 0) {
    this.bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#start = pointer + this.#view.getUint32(pointer, true);
  }

  /** Where the field with this number is, or 0 if it has its default. */
  place(field: number): number {
    const fields = this.#start - this.#view.getInt32(this.#start, true);
    const entry = 4 + 2 * field;
    const offset = entry < this.#view.getUint16(fields, true) ? this.#view.getUint16(fields + entry, true) : 0;
    return offset && this.#start + offset;
  }

  byte(field: number): number {
    return this.place(field) && this.#view.getUint8(this.place(field));
  }

  size(field: number): number {
    return this.place(field) && this.sizeAt(this.place(field));
  }

  sizeAt(place: number): number {
    const size = Number(this.#view.getBigUint64(place, true));
    if (Number.isSafeInteger(size)) return size;
    throw new Error('a size is out of range');
  }

  table(field: number): FlatTable {
    if (this.place(field) === 0) throw new Error('a message is incomplete');
    return new FlatTable(this.bytes, this.place(field));
  }

  /** Where each item of a vector is. They must all fit. */
  items(field: number, itemBytes: number): number[] {
    const pointer = this.place(field);
    if (pointer === 0) return [];
    const start = pointer + this.#view.getUint32(pointer, true);
    const length = this.#view.getUint32(start, true);
    if (start + 4 + length * itemBytes > this.bytes.length) throw new Error('a list runs past its message');
    return Array.from({ length }, (_, at) => start + 4 + at * itemBytes);
  }

  tables(field: number): FlatTable[] {
    return this.items(field, 4).map((pointer) => new FlatTable(this.bytes, pointer));
  }
}
