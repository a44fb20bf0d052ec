import { readBytes } from './source.js';
import type { ByteSource } from './byte-source.js';

const BLOCK_BYTES = 1 << 20;

/** Reads a source from front to back, in pieces that may be far smaller than a read is worth. */
export class PieceReader {
  position: number;
  readonly #source: ByteSource;
  readonly #end: number;
  /** What has been read from `position` on. */
  #ahead: Uint8Array = new Uint8Array(0);
  #readBytes = 1 << 10;

  constructor(source: ByteSource, position: number, end = source.byteLength) {
    this.#source = source;
    this.position = position;
    this.#end = end;
  }

  get left(): number {
    return this.#end - this.position;
  }

  /** The caller has checked that so many bytes are left. */
  async take(length: number): Promise<Uint8Array> {
    if (this.#ahead.length < length) {
      // Reads grow with use, so that a look at the start costs little.
      this.#readBytes = Math.min(4 * this.#readBytes, BLOCK_BYTES);
      this.#ahead = await readBytes(
        this.#source,
        this.position,
        Math.min(Math.max(length, this.#readBytes), this.left),
      );
    }
    const piece = this.#ahead.subarray(0, length);
    this.skip(length);
    return piece;
  }

  skip(length: number): void {
    this.position += length;
    this.#ahead = this.#ahead.subarray(length);
  }

  async *stream(length: number): AsyncGenerator<Uint8Array> {
    for (let left = length; left > 0; left -= BLOCK_BYTES) yield await this.take(Math.min(left, BLOCK_BYTES));
  }
}
