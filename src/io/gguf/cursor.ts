/** Reads a header, whose length is not stated, from start to end through a window. */
import { clamp } from '../../core/numbers.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { fileError } from '../messages.js';
import { Tally } from './layout.js';
import { decodeText, LONGEST_IN_RUN } from '../escaped-text.js';
import { LENGTH_BYTES, StoredStrings, stringsIn, type Run } from './stored-strings.js';

/** The window grows with the header, so that a long one takes few reads and a short one reads little past its end. */
const READ_AHEAD = [1 << 12, 1 << 20] as const;
const MOST_IN_RUN = 1024;

export class Cursor {
  /** What is being read, for messages. */
  subject = 'the header';
  readonly tally: Tally;
  readonly #source: ByteSource;
  #window = new Uint8Array(0);
  #view = new DataView(this.#window.buffer);
  #windowStart = 0;
  #at = 0;

  constructor(source: ByteSource) {
    this.#source = source;
    this.tally = new Tally(source.name);
  }

  get position(): number {
    return this.#windowStart + this.#at;
  }

  invalid(problem: string): Error {
    return fileError('INVALID_FILE', this.#source.name, `${this.subject} ${problem}`);
  }

  /** Call it before anything is sized by a count from the file. */
  checkRoom(length: number): void {
    const end = this.position + length;
    if (end > this.#source.byteLength)
      throw this.invalid('runs past the end of the file, which is truncated or damaged');
    this.tally.check('bytes', end);
  }

  /** Makes the next `length` bytes available to the methods that do not wait. */
  async need(length: number): Promise<this> {
    this.checkRoom(length);
    const rest = this.#window.subarray(this.#at);
    if (rest.length >= length) return this;
    const start = this.position;
    const window = new Uint8Array(Math.min(length + clamp(start, ...READ_AHEAD), this.#source.byteLength - start));
    window.set(rest);
    await this.#source.readInto(window.subarray(rest.length), start + rest.length);
    [this.#window, this.#view, this.#windowStart, this.#at] = [window, new DataView(window.buffer), start, 0];
    return this;
  }

  bytes(length: number): Uint8Array {
    return this.#window.subarray(this.#at, (this.#at += length));
  }

  peekUint32(): number {
    return this.#view.getUint32(this.#at, true);
  }

  uint32(): number {
    return this.#view.getUint32((this.#at += 4) - 4, true);
  }

  /** Inexact past 2^53, which is past every limit. */
  uint64(): number {
    return this.uint32() + this.uint32() * 2 ** 32;
  }

  /** Takes as many of the next strings as are short and in the window, up to `most`. */
  #shortStrings(most: number): Run | undefined {
    const [window, view, start] = [this.#window, this.#view, this.#at];
    let [count, end] = [0, start];
    for (; count < most && end + LENGTH_BYTES + LONGEST_IN_RUN <= window.length; count++) {
      const length = view.getUint32(end, true);
      if (length === 0 || length > LONGEST_IN_RUN || view.getUint32(end + 4) !== 0) break;
      end += LENGTH_BYTES + length;
    }
    return count > 0 ? { bytes: this.bytes(end - start), count } : undefined;
  }

  /** Waits only where the window ends, since a vocabulary has a great many. */
  async #takeStrings(count: number, take: (part: Run | string) => void): Promise<void> {
    for (let left = count; left > 0;) {
      const run = this.#shortStrings(Math.min(left, MOST_IN_RUN));
      left -= run?.count ?? 1;
      if (run) {
        take(run);
        continue;
      }
      if (this.#at + LENGTH_BYTES > this.#window.length) await this.need(LENGTH_BYTES);
      const length = this.uint64();
      if (this.#at + length > this.#window.length) await this.need(length);
      take(decodeText(this.bytes(length)));
    }
  }

  async strings(count: number): Promise<string[]> {
    const strings: string[] = [];
    await this.#takeStrings(count, (part) =>
      typeof part === 'string' ? strings.push(part) : strings.push(...stringsIn(part)),
    );
    return strings;
  }

  async storedStrings(count: number): Promise<StoredStrings> {
    const parts: (Run | string)[] = [];
    await this.#takeStrings(count, (part) => parts.push(part));
    return new StoredStrings(count, parts);
  }
}
