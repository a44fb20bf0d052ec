/** What reading and writing paths share. */
import type { FileHandle } from 'node:fs/promises';
import { advise } from '../../core/audience.js';
import { DemitensorError, messageOf } from '../../core/errors.js';
import { nodeProcess } from '../../core/host.js';
import { times } from '../../core/numbers.js';
import { isInstance } from '../../core/realms.js';
import { fileError } from '../messages.js';

export interface Disk {
  readonly fs: typeof import('node:fs/promises');
  readonly paths: typeof import('node:path');
}

export const WEB_ADDRESS = /^https?:\/\//i;

/** A path or a URL as text. Any other source has none, and bytes would be spelt out whole. */
export const pathOrUrlOf = (place: unknown): string | undefined =>
  typeof place === 'string' || isInstance(place, URL) ? String(place) : undefined;

/** For a message: what was meant as a URL, without the password or the query, which may hold a token. */
export function withoutSecrets(address: string): string {
  return address.replace(/[?#].*/s, '').replace(/\/\/[^/]*@/, '//');
}

function requireNode(name: string): NodeJS.Process {
  if (nodeProcess) return nodeProcess;
  throw fileError(
    'INVALID_ARGUMENT',
    name,
    'paths need Node.js; elsewhere, read a Blob, bytes or new URL(path, location.href), and write to a stream',
  );
}

export function diskFor(path: string): Disk {
  const node = requireNode(path);
  return { fs: node.getBuiltinModule('node:fs/promises'), paths: node.getBuiltinModule('node:path') };
}

/** The path that a string or URL names; `undefined` for anything else. */
export function pathIn(operation: string, place: unknown): string | undefined {
  if (place === '') throw new DemitensorError('INVALID_ARGUMENT', `${operation}: the path is empty`);
  if (typeof place === 'string') return place;
  if (!isInstance(place, URL)) return undefined;
  if (place.protocol !== 'file:') {
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `${operation}: a URL must be a file: one, or http(s): to read, not ${place.protocol}`,
    );
  }
  const urls = requireNode(place.href).getBuiltinModule('node:url');
  try {
    return urls.fileURLToPath(place);
  } catch (cause) {
    throw fileError('INVALID_ARGUMENT', place.href, messageOf(cause), { cause });
  }
}

/** Runs calls of the file system, and words their failure. The system's error is the `cause`. */
export async function onDisk<T>(action: 'read' | 'write', path: string, calls: () => Promise<T>): Promise<T> {
  try {
    return await calls();
  } catch (cause) {
    if (cause instanceof DemitensorError) throw cause;
    const { code, errno = 0 } = cause as NodeJS.ErrnoException;
    if (code === 'ENOENT') {
      const missing = action === 'read' ? 'there is no such file' : 'its folder does not exist';
      if (!WEB_ADDRESS.test(path)) throw fileError('FILE_NOT_FOUND', path, missing, { cause });
      const advice = advise({ program: 'a string is always a path, so pass new URL(…)', command: 'it must be a path' });
      throw fileError('FILE_NOT_FOUND', withoutSecrets(path), `${missing}; ${advice}`);
    }
    const reason = requireNode(path).getBuiltinModule('node:util').getSystemErrorMap().get(errno)?.[1];
    throw fileError('IO_ERROR', path, `cannot ${action}: ${reason ?? messageOf(cause)}`, { cause });
  }
}

/** A long read from the page cache is bound by one core's copying and page faults, so it is shared among threads. */
const MOST_READERS = 4;
const LEAST_SHARE = 1 << 22;

export async function readFully(handle: FileHandle, path: string, target: Uint8Array, position: number): Promise<void> {
  const readPart = async (start: number, end: number): Promise<void> => {
    for (let done = start; done < end;) {
      const { bytesRead } = await handle.read(target, done, end - done, position + done);
      if (bytesRead === 0) throw fileError('INVALID_FILE', path, 'was truncated after it was opened');
      done += bytesRead;
    }
  };
  const share = Math.max(Math.ceil(target.length / MOST_READERS), LEAST_SHARE);
  const parts = times(Math.ceil(target.length / share), (at) =>
    readPart(at * share, Math.min((at + 1) * share, target.length)),
  );
  await onDisk('read', path, () => Promise.all(parts));
}

export function writeFully(handle: FileHandle, path: string, bytes: Uint8Array, position?: number): Promise<void> {
  return onDisk('write', path, async () => {
    for (let done = 0; done < bytes.length;)
      done += (await handle.write(bytes, done, undefined, position === undefined ? null : position + done))
        .bytesWritten;
  });
}

/** How a system says that it cannot sync such a thing: Windows of any folder, and some mounts of anything. */
const CANNOT_SYNC = ['EINVAL', 'ENOTSUP', 'ENOSYS', 'EPERM', 'EACCES', 'EISDIR', 'EBADF'];

function unlessUnsupported(error: NodeJS.ErrnoException): undefined {
  if (CANNOT_SYNC.includes(error.code!)) return undefined;
  throw error;
}

/** Waits until what has been written would survive a power cut. */
export function sync(handle: FileHandle): Promise<void> {
  return handle.sync().catch(unlessUnsupported);
}

/** The same for the names in a folder. */
export async function syncFolder(folder: string): Promise<void> {
  const handle = await diskFor(folder).fs.open(folder, 'r').catch(unlessUnsupported);
  if (handle) await sync(handle).finally(() => handle.close());
}
