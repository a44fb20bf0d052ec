/** The CRC-32 of a whole file, worked out as it is written or read. */
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { crc32 } from '../../io/bytes/crc32.js';
import type { Output } from '../../io/bytes/sink.js';
import { BufferRing } from '../../io/chunks.js';
import { inBackground, unlessAborted } from '../../io/waiting.js';

/** It is summed while it is still in the cache, and while the next is read. */
const WINDOW_BYTES = 1 << 21;

export interface Tally {
  bytes: number;
  crc32: number;
}

function add(tally: Tally, bytes: Uint8Array): void {
  tally.crc32 = crc32(bytes, tally.crc32);
  tally.bytes += bytes.length;
}

export function tallying(output: Output, tally: Tally): Output {
  return {
    name: output.name,
    async open(signal) {
      const sink = await output.open(signal);
      async function write(bytes: Uint8Array): Promise<void> {
        for (let start = 0; start < bytes.length; start += WINDOW_BYTES) {
          const window = bytes.subarray(start, start + WINDOW_BYTES);
          const writing = sink.write(window);
          add(tally, window);
          await writing;
        }
      }
      return { ...sink, write };
    },
  };
}

export interface Reading {
  readonly signal?: AbortSignal;
  onBytes(count: number): void;
}

/** Sums a file as it is read, one read at a time. What the reads pass over is read only to be summed. */
export class SummedSource implements ByteSource {
  readonly name: string;
  readonly byteLength: number;
  readonly #source: ByteSource;
  readonly #tally: Tally = { bytes: 0, crc32: 0 };
  /** Absent once the whole file has been summed. */
  #reading?: Reading;

  constructor(source: ByteSource, reading: Reading) {
    ({ name: this.name, byteLength: this.byteLength } = source);
    this.#source = source;
    this.#reading = reading;
  }

  async readInto(target: Uint8Array, position: number): Promise<void> {
    if (!this.#reading) return this.#source.readInto(target, position);
    await this.#skipTo(position);
    const summed = target.subarray(0, this.#tally.bytes - position);
    if (summed.length > 0) await this.#source.readInto(summed, position);
    await this.#sumTo(position + target.length, (start, end) => target.subarray(start - position, end - position));
  }

  /** The sum of the whole file. */
  async finish(): Promise<number> {
    await this.#skipTo(this.byteLength);
    this.#reading = undefined;
    return this.#tally.crc32;
  }

  #skipTo(position: number): Promise<void> {
    const ring = new BufferRing(2);
    return this.#sumTo(position, (start, end) => ring.next(end - start));
  }

  async #sumTo(end: number, windowAt: (start: number, end: number) => Uint8Array): Promise<void> {
    const read = (start: number): Promise<Uint8Array> | undefined => {
      if (start >= end) return undefined;
      const window = windowAt(start, Math.min(start + WINDOW_BYTES, end));
      return inBackground(this.#source.readInto(window, start).then(() => window));
    };
    for (let next = read(this.#tally.bytes); next;) {
      const window: Uint8Array = await unlessAborted(next, this.#reading!.signal);
      next = read(this.#tally.bytes + window.length);
      add(this.#tally, window);
      this.#reading!.onBytes(window.length);
    }
  }
}
