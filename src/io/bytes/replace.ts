/** Puts a finished file in the place of another, which may be open. */
import { nodeProcess } from '../../core/host.js';
import { diskFor } from './disk.js';

/** How Windows refuses to touch a name while a reader, a virus scanner or an indexer has its file open. */
const IN_USE = ['EPERM', 'EACCES', 'EBUSY'];

const isInUse = (error: unknown): boolean => IN_USE.includes((error as NodeJS.ErrnoException).code!);

/** Windows renames nothing over an open file, but lets that file itself be renamed, and deleted once it is closed. */
async function renameOver(from: string, to: string): Promise<void> {
  const { fs } = diskFor(to);
  try {
    return await fs.rename(from, to);
  } catch (error) {
    // A read-only file is refused in the same words, and must stay.
    const isWritable = (): Promise<boolean> =>
      fs.access(to, fs.constants.W_OK).then(
        () => true,
        () => false,
      );
    if (!isInUse(error) || !(await isWritable())) throw error;
  }
  const aside = `${from}.old`;
  await fs.rename(to, aside);
  try {
    await fs.rename(from, to);
  } catch (error) {
    await fs.rename(aside, to);
    throw error;
  }
  // The new file is in place, so a failure here costs only room.
  await fs.unlink(aside).catch(() => {});
}

export async function replaceFile(from: string, to: string): Promise<void> {
  if (nodeProcess!.platform !== 'win32') return diskFor(to).fs.rename(from, to);
  const { default: pRetry } = await import('p-retry');
  // A scanner soon lets go, so this tries for about three seconds.
  return pRetry(() => renameOver(from, to), { retries: 6, minTimeout: 50, shouldRetry: ({ error }) => isInUse(error) });
}
