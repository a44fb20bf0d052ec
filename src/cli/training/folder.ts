/** The folder of a run. Only rank 0 touches it. */
import { existsSync } from 'node:fs';
import { access, constants, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { onDisk } from '../../io/bytes/disk.js';
import { removePartials } from '../../io/bytes/sink.js';
import { fileError } from '../../io/messages.js';

export interface RunFiles {
  readonly checkpoint: string;
  readonly model: string;
}

export function filesIn(folder: string): RunFiles {
  return { checkpoint: join(folder, 'checkpoint.safetensors'), model: join(folder, 'model.safetensors') };
}

/** Fails now, and not after hours, if the folder cannot be used. It says whether there is a checkpoint to resume from. */
export async function prepareFolder(
  folder: string,
  { resume, force }: { resume?: boolean; force?: boolean },
): Promise<boolean> {
  const { checkpoint, model } = filesIn(folder);
  const resumes = Boolean(resume) && existsSync(checkpoint);
  if (!resumes && !force) {
    if (existsSync(checkpoint))
      throw fileError('FILE_EXISTS', checkpoint, 'exists already; --resume goes on from it, and --force starts again');
    if (existsSync(model)) throw fileError('FILE_EXISTS', model, 'exists already; --force replaces it');
  }
  await onDisk('write', folder, async () => {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
    for (const path of [checkpoint, model]) await removePartials(path);
  });
  return resumes;
}
