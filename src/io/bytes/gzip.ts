/** Files that are compressed as a whole. */
import { Gzip } from 'fflate';
import { DemitensorError, messageOf } from '../../core/errors.js';
import type { Chunked, Layout, ReadContext } from '../format.js';
import { fileError } from '../messages.js';
import { recut } from '../stored/elements.js';
import { inBackground } from '../waiting.js';
import type { ByteSource } from './byte-source.js';
import { readBytes } from './source.js';
import { Spool } from './spool.js';

const CHUNK_BYTES = 1 << 18;
/** Past so many bytes, a file may unpack to so many times its size. Text comes to about 5, and zeros to 1,032. */
const [FREE_BYTES, MOST_INFLATION] = [1 << 27, 200];

type Watching = Pick<ReadContext, 'signal' | 'onProgress'>;

export async function* gunzippedChunks(
  source: ByteSource,
  { signal, onProgress }: Watching,
): AsyncGenerator<Uint8Array> {
  // Unlike fflate, it checks the checksum.
  const { readable, writable } = new DecompressionStream('gzip');
  const [reader, writer] = [readable.getReader(), writable.getWriter()];
  let [taken, given] = [0, 0];
  // A pipe would read thousands of chunks ahead in Node.
  async function feed(): Promise<void> {
    while (taken < source.byteLength) {
      const bytes = await readBytes(source, taken, Math.min(CHUNK_BYTES, source.byteLength - taken));
      taken += bytes.length;
      await writer.write(bytes as Uint8Array<ArrayBuffer>);
      onProgress?.(bytes.length, source.byteLength);
    }
    await writer.close();
  }
  let unreadable: unknown;
  void inBackground(
    feed().catch((error: unknown) => {
      if (error instanceof DemitensorError) unreadable = error;
      return writer.abort(error);
    }),
  );
  const next = (): Promise<ReadableStreamReadResult<Uint8Array>> =>
    reader.read().catch((cause: unknown) => {
      throw (
        unreadable ??
        fileError('INVALID_FILE', source.name, `is damaged or truncated gzip (${messageOf(cause)})`, { cause })
      );
    });
  try {
    for (let step; !(step = await next()).done;) {
      signal?.throwIfAborted();
      if ((given += step.value.length) > Math.max(FREE_BYTES, MOST_INFLATION * taken)) {
        const problem = `unpacks to more than the limit of ${MOST_INFLATION} times its size`;
        throw fileError('TOO_LARGE', source.name, `${problem}; if you trust it, unpack it first`);
      }
      yield step.value;
    }
  } finally {
    // To cancel the reader could end the process: Node then throws from a chunk that is already on its way.
    void inBackground(writer.abort());
  }
}

/** Unpacks all of it, since gzip cannot be read from the middle. */
export function gunzipped(source: ByteSource, watching: Watching): Promise<ByteSource> {
  return Spool.of(source.name, recut(gunzippedChunks(source, watching), CHUNK_BYTES));
}

export function gzipped(layout: Layout): Chunked {
  async function* plain(): AsyncGenerator<Uint8Array> {
    for (const piece of layout) yield* piece instanceof Uint8Array ? [piece] : piece.chunks();
  }
  return {
    async *chunks() {
      const made: Uint8Array[] = [];
      // With no time in its header, the same rows give the same file.
      const gzip = new Gzip({ level: 3, mtime: 0 }, (bytes) => made.push(bytes));
      for await (const bytes of recut(plain(), CHUNK_BYTES)) {
        gzip.push(bytes);
        yield* made.splice(0);
      }
      gzip.push(new Uint8Array(0), true);
      yield* made;
    },
  };
}
