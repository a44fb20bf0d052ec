/** What the calls that write a file share. */
import { option } from '../core/audience.js';
import { DemitensorError, show } from '../core/errors.js';
import { diskFor } from '../io/bytes/disk.js';
import { partName } from '../io/gguf/split.js';
import type { OpenContents } from '../io/reading.js';

/** Whether the path is the file or one of its shards, by any name. */
export async function isPartOf(file: Pick<OpenContents, 'name' | 'shards'>, path: string): Promise<boolean> {
  const [written, ...read] = await Promise.all(
    [path, file.name, ...file.shards].map((each) =>
      diskFor(path)
        .fs.realpath(each)
        .catch(() => diskFor(path).paths.resolve(each)),
    ),
  );
  return read.includes(written);
}

/** A model that is split anew has other names, so its older files stay. They may be the input, and are not removed. */
export async function notesOnOlderParts(output: string, written: readonly string[]): Promise<string[]> {
  const { fs, paths } = diskFor(output);
  const modelOf = (path: string): string => partName(paths.basename(path), 0, 1);
  const fresh = new Set(written.map((path) => paths.basename(path)));
  const beside = await fs.readdir(paths.dirname(output)).catch(() => []);
  const older = beside.filter((name) => /\.gguf$/i.test(name) && modelOf(name) === modelOf(output) && !fresh.has(name));
  return older.length > 0 ? [`older files of a model with this name are still beside it: ${show(older)}`] : [];
}

/** Runs a task that reads `file` and writes another, and then closes `file`. */
export async function writingFrom<T>(
  file: OpenContents,
  signal: AbortSignal | undefined,
  task: () => Promise<T>,
): Promise<T> {
  // A read from a silent server would hold up the end.
  const stop = (): void => void file.close();
  signal?.addEventListener('abort', stop);
  try {
    return await task();
  } catch (error) {
    signal?.throwIfAborted();
    if (!(error instanceof DemitensorError) || !error.message.endsWith('exists already')) throw error;
    throw new DemitensorError(error.code, `${error.message}; ${option('force', true)} replaces it`);
  } finally {
    signal?.removeEventListener('abort', stop);
    await file.close();
  }
}
