/** What the commands that write a file share. */
import { readdir, realpath } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { DemitensorError, show } from '../core/errors.js';
import { partName } from '../io/gguf/split.js';
import type { OpenContents } from '../io/reading.js';
import { interruptible } from './interrupts.js';

/** Whether the path is the file or one of its shards, by any name. */
export async function isPartOf(file: OpenContents, path: string): Promise<boolean> {
  const [written, ...read] = await Promise.all(
    [path, file.name, ...file.shards].map((each) => realpath(each).catch(() => each)),
  );
  return read.includes(written);
}

/** A model that is split anew has other names, so its older files stay. They may be the input, and are not removed. */
export async function notesOnOlderParts(output: string, written: readonly string[]): Promise<string[]> {
  const modelOf = (path: string): string => partName(basename(path), 0, 1);
  const fresh = new Set(written.map((path) => basename(path)));
  const beside = await readdir(dirname(output)).catch(() => []);
  const older = beside.filter((name) => /\.gguf$/i.test(name) && modelOf(name) === modelOf(output) && !fresh.has(name));
  return older.length > 0 ? [`older files of a model with this name are still beside it: ${show(older)}`] : [];
}

/** Runs a task that reads `file` and writes another, and lets it clean up after Ctrl-C. */
export function writingFrom<T>(file: OpenContents, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return interruptible((signal) => {
    // A read from a silent server would hold up the end.
    signal.addEventListener('abort', () => void file.close());
    return task(signal).catch((error: unknown) => {
      if (!(error instanceof DemitensorError) || error.code !== 'FILE_EXISTS') throw error;
      throw new DemitensorError(error.code, `${error.message}; --force replaces it`);
    });
  });
}
