/** The folder of a training run. Only rank 0 touches it. */
import { option } from '../core/audience.js';
import { diskFor, onDisk } from '../io/bytes/disk.js';
import { removePartials } from '../io/bytes/sink.js';
import { fileError } from '../io/messages.js';

export const CHECKPOINT = 'checkpoint.safetensors';

/** Fails now, and not after hours, if the folder cannot be used. It says whether there is a checkpoint to resume from. */
export async function prepareFolder(
  folder: string,
  results: readonly string[],
  { resume, force }: { resume?: boolean; force?: boolean },
): Promise<boolean> {
  const { fs, paths } = diskFor(folder);
  const all = [CHECKPOINT, ...results].map((name) => paths.join(folder, name));
  const found = await Promise.all(all.map((path) => fs.stat(path).then(Boolean, () => false)));
  const resumes = Boolean(resume) && found[0];
  if (!resumes && !force && found.includes(true)) {
    const ways = found[0]
      ? `${option('resume')} goes on from it, and ${option('force')} starts again`
      : `${option('force')} replaces it`;
    throw fileError('FILE_EXISTS', all[found.indexOf(true)], `exists already; ${ways}`);
  }
  await onDisk('write', folder, async () => {
    await fs.mkdir(folder, { recursive: true });
    await fs.access(folder, fs.constants.W_OK);
    for (const path of all) await removePartials(path);
  });
  return resumes;
}
