/** What the calls that write a file share. */
import { option } from '../core/audience.js';
import { DemitensorError, show } from '../core/errors.js';
import { diskFor } from '../io/bytes/disk.js';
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

/** What follows a model's name in that of its one file, a part or an index. */
const MODEL_SUFFIX = /(?:-\d{5}-of-\d{5})?\.(gguf|safetensors)(?:\.index\.json)?$/i;

/** A model that is split anew has other names, so its older files stay. They may be the input, and are not removed. */
export async function notesOnOlderParts(output: string, format: string, written: readonly string[]): Promise<string[]> {
  const { fs, paths } = diskFor(output);
  const modelOf = (path: string): string => paths.basename(path).replace(MODEL_SUFFIX, '');
  const fresh = new Set(written.map((path) => paths.basename(path)));
  const beside = await fs.readdir(paths.dirname(output)).catch(() => []);
  const older = beside.filter(
    (name) =>
      MODEL_SUFFIX.exec(name)?.[1].toLowerCase() === format && modelOf(name) === modelOf(output) && !fresh.has(name),
  );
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
