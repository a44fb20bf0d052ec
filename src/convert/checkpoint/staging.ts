/** Puts a model's files into a folder all together, and touches no others. */
import { option } from '../../core/audience.js';
import { diskFor, onDisk, syncFolder } from '../../io/bytes/disk.js';
import { outputFor, partialName, type Output } from '../../io/bytes/sink.js';
import { CONFIG_NAME } from '../../io/checkpoints/config.js';
import { fileError, quote } from '../../io/messages.js';
import { USUAL_FILES } from './files.js';

const WEIGHTS = /^model(-\d+-of-\d+)?\.safetensors(\.index\.json)?$/;

export interface Site {
  readonly folder: string;
  readonly force?: boolean;
  /** The input's folder and files, which must stay as they are. */
  readonly inputs: readonly string[];
  /** The files that are written beside the weights and config.json. */
  readonly names: readonly string[];
}

const ifAbsent = (error: NodeJS.ErrnoException): undefined | Promise<never> =>
  error.code === 'ENOENT' ? undefined : Promise.reject(error);

/**
 * The files that must give way, config.json first, or nothing if there is no folder yet. An older model's other files go too, or
 * they would be taken for the new one's.
 */
export function occupantsOf({ folder, force, inputs, names }: Site): Promise<string[] | undefined> {
  const { fs, paths } = diskFor(folder);
  return onDisk('write', folder, async () => {
    const listed = await fs.readdir(folder).catch(ifAbsent);
    if (!listed) return undefined;
    const real = (path: string): Promise<string> => fs.realpath(path).catch(() => paths.resolve(path));
    const read = new Set(await Promise.all(inputs.map(real)));
    const weights = listed.filter((name) => WEIGHTS.test(name));
    const occupants: string[] = [];
    for (const name of new Set([CONFIG_NAME, ...weights, ...names, ...(weights.length > 0 ? USUAL_FILES : [])])) {
      const path = paths.join(folder, name);
      const parent = await real(paths.dirname(path));
      if (read.has(parent) || read.has(paths.join(parent, paths.basename(path))))
        throw fileError('FILE_EXISTS', folder, 'holds the input, or a part of it; choose another folder');
      const there = await fs.lstat(path).catch(ifAbsent);
      if (there?.isDirectory()) throw fileError('FILE_EXISTS', path, 'is a folder, where the model has a file');
      if (there) occupants.push(name);
    }
    if (force || occupants.length === 0) return occupants;
    throw fileError(
      'FILE_EXISTS',
      folder,
      `has a ${quote(occupants[0])} already; ${option('force', true)} replaces the model's files, and leaves any others`,
    );
  });
}

/** Nothing loads a folder without its config.json, so the old one is the first to go and the new one the last to come. */
async function exchange(
  folder: string,
  stage: string,
  old: readonly string[],
  fresh: readonly string[],
): Promise<void> {
  const { fs, paths } = diskFor(folder);
  const aside = paths.join(folder, partialName('replaced'));
  const moves = [
    ...old.map((name) => [paths.join(folder, name), paths.join(aside, name)]),
    ...fresh.map((name) => [paths.join(stage, name), paths.join(folder, name)]),
  ];
  let done = 0;
  try {
    for (const [from, to] of moves) {
      await fs.mkdir(paths.dirname(to), { recursive: true });
      if (done === moves.length - 1)
        for (const each of new Set(moves.map(([, path]) => paths.dirname(path)))) await syncFolder(each);
      await fs.rename(from, to);
      done++;
    }
  } catch (error) {
    // If this fails too, the old files stay where they were set aside.
    for (const [from, to] of moves.slice(0, done).reverse()) await fs.rename(to, from);
    await fs.rm(aside, { recursive: true, force: true });
    throw error;
  }
  await syncFolder(folder);
  await fs.rm(aside, { recursive: true, force: true });
}

/** `task` writes the files to the outputs that it is lent, config.json last. They take their places once it has ended. */
export async function writeFolder<T>(
  site: Site,
  signal: AbortSignal | undefined,
  task: (outputAt: (name: string) => Output) => Promise<T>,
): Promise<T> {
  const { folder } = site;
  const { fs, paths } = diskFor(folder);
  const whole = paths.resolve(folder);
  // One that exists may be a mount, or the working folder, so it cannot be replaced.
  const isNew = (await occupantsOf(site)) === undefined;
  const stage = paths.join(isNew ? paths.dirname(whole) : whole, partialName(paths.basename(whole)));
  const fresh: string[] = [];
  const outputAt = (name: string): Output => ({
    name: paths.join(folder, name),
    async open() {
      const path = paths.join(stage, name);
      await onDisk('write', folder, () => fs.mkdir(paths.dirname(path), { recursive: true }));
      fresh.push(name);
      return outputFor('convert', path, { replace: false }).open();
    },
    renamed: (path) => outputAt(paths.basename(path)),
  });
  await onDisk('write', folder, () => fs.mkdir(stage));
  try {
    const result = await task(outputAt);
    const old = isNew ? undefined : await occupantsOf(site);
    signal?.throwIfAborted();
    await onDisk('write', folder, async () => {
      if (old) return exchange(whole, stage, old, fresh);
      await syncFolder(stage);
      await fs.rename(stage, whole);
      await syncFolder(paths.dirname(whole));
    });
    return result;
  } finally {
    await fs.rm(stage, { recursive: true, force: true });
  }
}
