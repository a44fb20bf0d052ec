/** Bytes that can be read at any position: a file, a Blob, memory, a server, or a stream that has been kept. */
import { invalidArgument } from '../../core/arguments.js';
import { liveByteLength, spanOf, type ByteSpan } from '../../core/buffers.js';
import { messageOf, show } from '../../core/errors.js';
import { isInstance } from '../../core/realms.js';
import { fileError } from '../messages.js';
import type { OpenOptions } from '../options.js';
import { inBackground, unlessAborted } from '../waiting.js';
import { diskFor, onDisk, pathIn } from './disk.js';
import { openFile } from './file.js';
import { Spool } from './spool.js';
import { windowsOf } from './windows.js';
import type { ByteSource } from './byte-source.js';

/** A path, a `file:` or http(s) URL, a Blob, the bytes of a file, or a stream of them. */
export type Source =
  string | URL | Blob | ArrayBufferLike | ArrayBufferView | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

export async function readBytes(source: ByteSource, position: number, length: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  await source.readInto(bytes, position);
  return bytes;
}

export interface SourceOptions extends Pick<OpenOptions, 'timeout' | 'headers' | 'fetch' | 'signal'> {
  /** Chooses the file that a folder stands for, by the names in it. */
  chooseFile?(folder: string, names: readonly string[]): string;
}

/** Reads it to its end. */
function streamSource(name: string, stream: AsyncIterable<unknown>, signal?: AbortSignal): Promise<ByteSource> {
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const iterator = stream[Symbol.asyncIterator]();
    const next = async (): Promise<IteratorResult<unknown>> => {
      try {
        return await iterator.next();
      } catch (cause) {
        throw fileError('IO_ERROR', name, `cannot read: ${messageOf(cause)}`, { cause });
      }
    };
    try {
      for (let step; !(step = await unlessAborted(next(), signal)).done;) {
        const span = spanOf(step.value);
        if (!span) throw fileError('INVALID_ARGUMENT', name, `must give bytes, not ${show(step.value)}`);
        for (const [window] of windowsOf(span)) yield window;
      }
    } finally {
      // It would wait for a read that may never end.
      void inBackground(Promise.resolve(iterator.return?.()));
    }
  }
  return Spool.of(name, chunks());
}

function fileSource(path: string, { chooseFile, signal }: SourceOptions = {}): Promise<ByteSource> {
  const { fs, paths } = diskFor(path);
  return onDisk('read', path, async () => {
    const kind = await fs.stat(path);
    if (kind.isDirectory() && chooseFile) return fileSource(paths.join(path, chooseFile(path, await fs.readdir(path))));
    // A shell's <(…) and /dev/stdin are pipes. A part of a model may not be one, since opening it could wait for ever.
    if (kind.isFIFO() && chooseFile) return streamSource(path, (await fs.open(path, 'r')).createReadStream(), signal);
    if (!kind.isFile()) {
      throw fileError('IO_ERROR', path, `is ${kind.isDirectory() ? 'a folder' : 'a pipe or device'}, not a file`);
    }
    return { ...(await openFile(path)), openSibling: (name) => fileSource(paths.join(paths.dirname(path), name)) };
  });
}

function blobSource(blob: Blob): ByteSource {
  const name = (blob as Partial<File>).name || 'the Blob';
  return {
    name,
    byteLength: blob.size,
    async readInto(target, position) {
      try {
        target.set(new Uint8Array(await blob.slice(position, position + target.length).arrayBuffer()));
      } catch (cause) {
        // The error's own message speaks of permissions, which are seldom the cause.
        const isStale = ['NotReadableError', 'NotFoundError'].includes((cause as Error).name);
        const problem = isStale ? 'it has changed or moved since it was chosen; choose it again' : messageOf(cause);
        throw fileError('IO_ERROR', name, `cannot read: ${problem}`, { cause });
      }
    },
  };
}

function memorySource({ buffer, byteOffset, byteLength }: ByteSpan): ByteSource {
  const name = 'the buffer';
  return {
    name,
    byteLength,
    async readInto(target, position) {
      if (liveByteLength(buffer) < byteOffset + byteLength) {
        throw fileError('BUFFER_GONE', name, 'was detached or shrunk after it was opened');
      }
      if (target.length > 0) target.set(new Uint8Array(buffer, byteOffset + position, target.length));
    },
  };
}

export async function openSource(operation: string, source: unknown, options: SourceOptions): Promise<ByteSource> {
  if (isInstance(source, URL) && /^https?:$/.test(source.protocol)) {
    return unlessAborted((await import('./http/source.js')).httpSource(source, options), options.signal);
  }
  const path = pathIn(operation, source);
  if (path !== undefined) return fileSource(path, options);
  if (isInstance(source, Blob)) return blobSource(source);
  const span = spanOf(source);
  if (span) return memorySource(span);
  const stream = Object(source) as Partial<AsyncIterable<unknown>> & { fd?: unknown; locked?: unknown };
  if (stream[Symbol.asyncIterator] && !stream.locked) {
    const name = stream.fd === 0 ? 'standard input' : 'the stream';
    return streamSource(name, stream as AsyncIterable<unknown>, options.signal);
  }
  throw invalidArgument(operation, 'the source', 'a path, a URL, a Blob, bytes or an unlocked stream', source);
}
