/** Brings a file to disk whole and checked, going on from where an earlier try stopped. */
import type { FileHandle } from 'node:fs/promises';
import { nodeProcess } from '../../core/host.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { diskFor, onDisk, readFully, sync } from '../../io/bytes/disk.js';
import { httpSource } from '../../io/bytes/http/source.js';
import { lockFolder } from '../../io/bytes/lock.js';
import { fileError } from '../../io/messages.js';
import { unlessAborted } from '../../io/waiting.js';
import type { DownloadOptions } from '../options.js';

export const PIECE_BYTES = 1 << 20;

interface Wanted {
  readonly url: URL;
  readonly name: string;
  /** The SHA-256 of a large file, or git's hash of a small one. A mirror's other tags say nothing that can be checked. */
  readonly hash: string;
  readonly path: string;
  /** The folder by whose lock those who want this file take turns. */
  readonly locks: string;
}

export function exists(path: string): Promise<boolean> {
  return diskFor(path)
    .fs.stat(path)
    .then(
      () => true,
      () => false,
    );
}

/** Reads what the file has up to `start`, and fetches the rest into it. It says whether the whole has the right hash. */
async function complete(
  handle: FileHandle,
  source: ByteSource,
  start: number,
  wanted: Wanted,
  { signal, onProgress }: DownloadOptions,
): Promise<boolean> {
  const { path, name, hash } = wanted;
  const total = source.byteLength;
  const digest = nodeProcess!.getBuiltinModule('node:crypto').createHash(hash.length === 40 ? 'sha1' : 'sha256');
  if (hash.length === 40) digest.update(`blob ${total}\0`);
  const buffer = new Uint8Array(Math.min(PIECE_BYTES, total));
  for (let done = 0; done < total;) {
    signal?.throwIfAborted();
    const piece = buffer.subarray(0, (done < start ? start : total) - done);
    if (done < start) await readFully(handle, path, piece, done);
    else {
      await unlessAborted(source.readInto(piece, done), signal);
      for (let at = 0; at < piece.length;)
        at += (await onDisk('write', path, () => handle.write(piece, at, piece.length - at, done + at))).bytesWritten;
    }
    digest.update(piece);
    done += piece.length;
    onProgress?.({ stage: 'download', file: name, done, total });
  }
  return !/^([0-9a-f]{40}|[0-9a-f]{64})$/.test(hash) || digest.digest('hex') === hash;
}

async function fetchAlone(wanted: Wanted, options: DownloadOptions): Promise<void> {
  const { path } = wanted;
  const [{ fs, paths }, partial] = [diskFor(path), `${path}.incomplete`];
  const source = await httpSource(wanted.url, options);
  let handle: FileHandle | undefined;
  try {
    handle = await onDisk('write', partial, async () => {
      await fs.mkdir(paths.dirname(path), { recursive: true });
      return fs.open(partial, fs.constants.O_RDWR | fs.constants.O_CREAT);
    });
    const start = Math.min((await handle.stat()).size, source.byteLength);
    // What an earlier try left may be what is wrong.
    const isRight =
      (await complete(handle, source, start, wanted, options)) ||
      (start > 0 && (await complete(handle, source, 0, wanted, options)));
    if (!isRight) {
      await fs.rm(partial, { force: true });
      throw fileError(
        'IO_ERROR',
        source.name,
        'the download does not have the hash that the hub gave for it; try again',
      );
    }
    await onDisk('write', path, async () => {
      await handle!.truncate(source.byteLength);
      await sync(handle!);
      // Python, which takes another lock, may have finished first.
      await fs.rename(partial, path).catch(async (error: unknown) => (await exists(path)) || Promise.reject(error));
    });
  } finally {
    await Promise.all([handle?.close(), source.close?.()]);
  }
}

/** One at a time, or the slower would still be writing to the file that the faster has named, and is reading. */
export async function download(wanted: Wanted, options: DownloadOptions): Promise<void> {
  const { path, locks } = wanted;
  if (await exists(path)) return;
  await onDisk('write', locks, () => diskFor(locks).fs.mkdir(locks, { recursive: true }));
  const lock = await lockFolder(locks, options.signal);
  try {
    if (!(await exists(path))) await fetchAlone(wanted, options);
  } finally {
    await lock.release();
  }
}
