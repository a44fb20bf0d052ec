/** Streams tensors of any size through a few reused buffers. */
import { findFormat } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import type { OutgoingTensor, StoredTensor } from './format.js';
import { inBackground } from './waiting.js';

/** A multiple of 8, so that chunks of every dtype end on a byte. */
export const CHUNK_ELEMENTS = 1 << 20;

/** Buffers that are lent in turn: each stays untouched until `count` more have been asked for. */
export class BufferRing {
  readonly #buffers: Uint8Array[];
  #turn = 0;

  constructor(count: number) {
    this.#buffers = new Array<Uint8Array>(count).fill(new Uint8Array(0));
  }

  next(byteLength: number): Uint8Array {
    const at = this.#turn++ % this.#buffers.length;
    if (this.#buffers[at].length < byteLength) this.#buffers[at] = new Uint8Array(byteLength);
    return this.#buffers[at].subarray(0, byteLength);
  }
}

/** Reads one chunk ahead of its caller. A chunk stays valid until the one after the next is asked for. */
export class ChunkReader {
  /** One is being read, one is with the caller, and one may still be being written. */
  readonly #ring = new BufferRing(3);

  /** Chunks of so many elements, or else bytes where the tensor is quantised or of an unknown type. */
  async *chunksOf(stored: StoredTensor, elements = CHUNK_ELEMENTS): AsyncGenerator<Uint8Array> {
    const format = stored.quantization ? undefined : findFormat(stored.dtype);
    const step = format ? byteLengthOf(format, elements) : elements;
    const startReading = (offset: number): Promise<Uint8Array> | undefined => {
      if (offset >= stored.byteLength) return undefined;
      const chunk = this.#ring.next(Math.min(step, stored.byteLength - offset));
      return inBackground(stored.readInto(chunk, offset).then(() => chunk));
    };
    for (let offset = 0, reading = startReading(0); reading;) {
      const chunk: Uint8Array = await reading;
      reading = startReading((offset += step));
      yield chunk;
    }
  }

  /** The tensor and its companions, to be written as they are. */
  copyOf(stored: StoredTensor): OutgoingTensor {
    const { quantization } = stored;
    const companions = Array.from(quantization?.companions ?? [], ([role, each]) => [role, this.copyOf(each)] as const);
    return {
      ...stored,
      quantization: quantization && { ...quantization, companions: new Map(companions) },
      members: stored.members?.map((each) => this.copyOf(each)),
      markers: stored.markers?.map((each) => this.copyOf(each)),
      chunks: () => this.chunksOf(stored),
    };
  }
}
