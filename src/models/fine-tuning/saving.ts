/** The files of a run. docs/fine-tuning.md describes what its checkpoint keeps. */
import { option } from '../../core/audience.js';
import { diskFor } from '../../io/bytes/disk.js';
import { outputFor } from '../../io/bytes/sink.js';
import { fileError } from '../../io/messages.js';
import { save } from '../../io/save.js';
import { versionedMetadata } from '../../io/versions.js';
import type { Adapter } from '../adapters/adapter.js';
import { asGgufAdapter } from '../adapters/gguf.js';
import { asPeft, PEFT_CONFIG, PEFT_WEIGHTS } from '../adapters/peft.js';
import type { Description } from '../architectures/registry.js';
import { FINETUNE } from './options.js';

const KEY = 'demitensor.finetune';
const VERSION = 1;
const GGUF_ADAPTER = 'adapter.gguf';

/** What must stay the same for a checkpoint's step to mean the same. The first two are checksums. */
export type RunSettings = Record<'model' | 'data' | 'batchSize' | 'scale', number>;

const CHANGES: Record<keyof RunSettings, () => string> = {
  model: () => `another model or ${option('dtype')}`,
  data: () => `other data, or another ${option('test')} or ${option('maxTokens')}`,
  batchSize: () => `another ${option('batchSize')} or number of processes`,
  scale: () => `another ${option('alpha')}`,
};

export const metadataOf = (settings: RunSettings): Record<string, string> => ({
  [KEY]: JSON.stringify({ version: VERSION, ...settings }),
});

export function checkResumable(file: string, metadata: Readonly<Record<string, string>>, now: RunSettings): void {
  const before = versionedMetadata(file, metadata, KEY, VERSION);
  if (!before) throw fileError('INVALID_FILE', file, `has no metadata "${KEY}", so ${FINETUNE} did not write it`);
  for (const key of Object.keys(CHANGES) as (keyof RunSettings)[])
    if (before[key] !== now[key])
      throw fileError('INVALID_FILE', file, `was trained with ${CHANGES[key]()}; ${option('force')} starts again`);
}

export const RESULT_FILES = [PEFT_WEIGHTS, GGUF_ADAPTER, PEFT_CONFIG];

/** Gives the paths. */
export async function saveAdapter(
  folder: string,
  adapter: Pick<Adapter, 'factors'>,
  description: Description,
  base?: string,
): Promise<string[]> {
  const { fs, paths } = diskFor(folder);
  const [weights, gguf, settings] = RESULT_FILES.map((name) => paths.join(folder, name));
  const { config, tensors } = asPeft(adapter, description, base);
  const sink = await outputFor(FINETUNE, settings, { replace: true }).open();
  try {
    await sink.write(new TextEncoder().encode(`${JSON.stringify(config, undefined, 2)}\n`));
    await sink.prepare?.();
    await save(weights, tensors, { metadata: { format: 'pt' } });
    await sink.finish();
  } catch (error) {
    await sink.abort(error);
    throw error;
  }
  if (!description.architecture.gguf) return fs.rm(gguf, { force: true }).then(() => [settings, weights]);
  const own = asGgufAdapter(adapter, description);
  await save(gguf, own.tensors, { metadata: own.metadata });
  return [settings, weights, gguf];
}
