/** Where a file's bytes go, from start to end: a path or a stream. */
import type { Stats } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { invalidArgument } from '../../core/arguments.js';
import { fileError } from '../messages.js';
import { inBackground, unlessAborted } from '../waiting.js';
import { diskFor, onDisk, pathIn, sync, syncFolder, writeFully } from './disk.js';
import { replaceFile } from './replace.js';

/** A path, a `file:` URL, or a stream of bytes. */
export type Destination = string | URL | WritableStream<Uint8Array<ArrayBuffer>>;

export interface ByteSink {
  /** Takes under 2 GiB, one call at a time. The bytes are free for reuse once it settles. */
  write(bytes: Uint8Array): Promise<void>;
  /** Does all of finishing that can be undone. */
  prepare?(): Promise<void>;
  finish(): Promise<void>;
  /** Undoes what it can. */
  abort(reason: unknown): Promise<void>;
}

/** A destination that has been named and not yet touched. */
export interface Output {
  readonly name: string;
  open(signal?: AbortSignal): Promise<ByteSink>;
  /** Another path, under the same rules. A stream has none. */
  renamed?(path: string): Output;
  /** The same path, for no bytes: finishing removes the file that is there, if that may be replaced. */
  vacated?(): Output;
}

/** With a suffix, this many characters of any script still fit a file name. */
const LONGEST_STEM = 60;
export const PARTIAL_SUFFIX = /\.[\da-f]{8}\.partial$/;

export function partialName(name: string): string {
  return `${name.slice(0, LONGEST_STEM)}.${crypto.randomUUID().slice(0, 8)}.partial`;
}

/** Removes what processes left that were killed as they wrote to the path. No other may be writing to it. */
export async function removePartials(path: string): Promise<void> {
  const { fs, paths } = diskFor(path);
  const [folder, stem] = [paths.dirname(path), paths.basename(path).slice(0, LONGEST_STEM)];
  for (const name of await fs.readdir(folder)) {
    if (PARTIAL_SUFFIX.test(name) && name.replace(PARTIAL_SUFFIX, '') === stem) await fs.rm(paths.join(folder, name));
  }
}

const FLUSH_BYTES = 1 << 24;

/** Has the disk take what is written while more is worked out, so that little is left to wait for at the end. */
function flushingWriter(handle: FileHandle, path: string): { write: ByteSink['write']; flushed(): Promise<void> } {
  let [unflushed, isBusy, flushing] = [0, false, Promise.resolve()];
  return {
    async write(bytes) {
      await writeFully(handle, path, bytes);
      if ((unflushed += bytes.length) < FLUSH_BYTES || isBusy) return;
      [unflushed, isBusy] = [0, true];
      // The system tells of a failure only once, so after one no other flush may take this one's place.
      flushing = inBackground(sync(handle).then(() => void (isBusy = false)));
    },
    flushed: () => flushing,
  };
}

/** What is at the path now, if it may be written over. */
async function occupantOf(path: string, replace: boolean): Promise<Stats | undefined> {
  const occupant = await diskFor(path)
    .fs.stat(path)
    .catch((error: NodeJS.ErrnoException) => (error.code === 'ENOENT' ? undefined : Promise.reject(error)));
  if (occupant?.isDirectory() || ['/', diskFor(path).paths.sep].includes(path.at(-1)!)) {
    throw fileError('IO_ERROR', path, 'is a folder; name the file to write, such as model.safetensors in it');
  }
  if (occupant?.isFile() && !replace) throw fileError('FILE_EXISTS', path, 'exists already');
  return occupant;
}

/** Unlike `realpath`, it follows a link to a file that is not there yet. A loop has been refused by `stat`. */
async function behindLinks(path: string): Promise<string> {
  const { fs, paths } = diskFor(path);
  const target = await fs.readlink(path).catch(() => undefined);
  return target === undefined ? path : behindLinks(paths.resolve(await fs.realpath(paths.dirname(path)), target));
}

/** Writes beside the path and renames at the end, so that the path holds the old file or the whole new one. */
async function fileSink(path: string, replace: boolean): Promise<ByteSink> {
  const { fs, paths } = diskFor(path);
  const old = await occupantOf(path, replace);
  if (old && !old.isFile()) {
    // Renaming would put a file in the place of the device or pipe.
    const device = await fs.open(path, 'w');
    return {
      write: (bytes) => writeFully(device, path, bytes),
      finish: () => device.close(),
      abort: () => device.close(),
    };
  }
  const final = await behindLinks(path);
  const partial = paths.join(paths.dirname(final), partialName(paths.basename(final)));
  const handle = await fs.open(partial, 'wx', old?.mode);
  const { write, flushed } = flushingWriter(handle, path);
  return {
    write,
    prepare: () =>
      onDisk('write', path, async () => {
        // The umask may have taken some permissions. Not every file system has any.
        if (old) await handle.chmod(old.mode).catch(() => {});
        // Otherwise a power cut could leave the name on a file that lacks its bytes.
        await flushed();
        await sync(handle);
        await handle.close();
        await occupantOf(path, replace);
      }),
    finish: () => onDisk('write', path, () => replaceFile(partial, final).then(() => syncFolder(paths.dirname(final)))),
    abort: () => handle.close().finally(() => fs.rm(partial, { force: true })),
  };
}

async function removingSink(path: string, replace: boolean): Promise<ByteSink> {
  const old = await occupantOf(path, replace);
  const done = async (): Promise<void> => {};
  const finish = (): Promise<void> => onDisk('write', path, () => diskFor(path).fs.rm(path, { force: true }));
  return { write: done, finish: old?.isFile() ? finish : done, abort: done };
}

function streamSink(stream: WritableStream<Uint8Array<ArrayBuffer>>, signal?: AbortSignal): ByteSink {
  const writer = stream.getWriter();
  return {
    // A stream may keep what it is given.
    write: (bytes) => unlessAborted(writer.write(new Uint8Array(bytes)), signal),
    finish: () => unlessAborted(writer.close(), signal),
    // It would wait for a write that a stalled reader may never take.
    abort: async (reason) => void inBackground(writer.abort(reason)),
  };
}

export function outputFor(operation: string, destination: unknown, { replace }: { replace: boolean }): Output {
  const path = pathIn(operation, destination);
  if (path !== undefined) {
    return {
      name: path,
      open: () => onDisk('write', path, () => fileSink(path, replace)),
      renamed: (other) => outputFor(operation, other, { replace }),
      vacated: () => ({ name: path, open: () => onDisk('write', path, () => removingSink(path, replace)) }),
    };
  }
  if (destination instanceof WritableStream && !destination.locked) {
    return { name: 'the stream', open: async (signal) => streamSink(destination, signal) };
  }
  throw invalidArgument(operation, 'the destination', 'a path, a URL or an unlocked WritableStream', destination);
}
