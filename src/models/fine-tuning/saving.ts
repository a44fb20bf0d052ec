/** The files of a run. docs/fine-tuning.md describes what its checkpoint keeps. */
import { option } from '../../core/audience.js';
import { messageOf } from '../../core/errors.js';
import { diskFor } from '../../io/bytes/disk.js';
import { outputFor } from '../../io/bytes/sink.js';
import { fileError } from '../../io/messages.js';
import { open } from '../../io/open.js';
import { save } from '../../io/save.js';
import { versionedMetadata } from '../../io/versions.js';
import { CHECKPOINT } from '../../nn/run-folder.js';
import type { Adapter } from '../adapters/adapter.js';
import { asGgufAdapter } from '../adapters/gguf.js';
import { asPeft, PEFT_CONFIG, PEFT_WEIGHTS } from '../adapters/peft.js';
import type { Description } from '../architectures/registry.js';
import { unlessMissing } from '../files/folder.js';
import { FINETUNE, readFinetuneOptions, type FinetuneOptions } from './options.js';

const KEY = 'demitensor.finetune';
const VERSION = 2;
const GGUF_ADAPTER = 'adapter.gguf';

/** What must stay the same for a checkpoint's step to mean the same. The first two are checksums. */
export type RunSettings = Record<'model' | 'data' | 'batchSize' | 'scale', number>;

const CHANGES: Record<keyof RunSettings, () => string> = {
  model: () => `another model or ${option('dtype')}`,
  data: () => `other data, or another ${option('test')} or ${option('maxTokens')}`,
  batchSize: () => `another ${option('batchSize')} or number of processes`,
  scale: () => `another ${option('alpha')}`,
};

/** The options that a resumed run takes from its checkpoint, unless it is given them. The trainer keeps the seed itself. */
const KEPT = [
  ...(['steps', 'rate', 'batchSize', 'rank', 'alpha', 'dtype', 'activations'] as const),
  ...(['maxTokens', 'truncate', 'prefixes', 'checkpointEvery'] as const),
];

const keptOf = (options: FinetuneOptions): FinetuneOptions =>
  Object.fromEntries(KEPT.flatMap((name) => (options[name] === undefined ? [] : [[name, options[name]]])));

export const metadataOf = (settings: RunSettings, options: FinetuneOptions): Record<string, string> => ({
  [KEY]: JSON.stringify({ version: VERSION, ...settings, options: keptOf(options) }),
});

/** These set each step's learning rate. Version 1 has no trace of them, and nothing else would show that they had changed. */
const SCHEDULE = ['rate', 'steps'] as const;

/** Those of the folder's checkpoint. There are none if it has no checkpoint, or one of version 1. */
export async function readKeptOptions(folder: string, given: FinetuneOptions): Promise<FinetuneOptions> {
  const path = diskFor(folder).paths.join(folder, CHECKPOINT);
  const file = await open(path).catch(unlessMissing);
  await file?.close();
  const { version, options = {} } =
    (file && versionedMetadata(path, file.metadata as Record<string, string>, KEY, VERSION)) ?? {};
  const lacking = version === 1 ? SCHEDULE.filter((name) => given[name] === undefined) : [];
  if (lacking.length > 0) {
    const names = lacking.map((name) => option(name)).join(' and ');
    const remedy = `give ${names} again, even if the run had the default, with any other options that it had`;
    throw fileError(
      'INVALID_ARGUMENT',
      path,
      `does not record its options, so its learning rate is not known; ${remedy}`,
    );
  }
  try {
    return keptOf(readFinetuneOptions(options as FinetuneOptions));
  } catch (cause) {
    throw fileError('INVALID_FILE', path, `its options are damaged: ${messageOf(cause)}`, { cause });
  }
}

export const withKeptOptions = (options: FinetuneOptions, kept: FinetuneOptions): FinetuneOptions => ({
  ...options,
  ...kept,
  ...keptOf(options),
});

export function checkResumable(file: string, metadata: Readonly<Record<string, string>>, now: RunSettings): void {
  const before = versionedMetadata(file, metadata, KEY, VERSION);
  if (!before) throw fileError('INVALID_FILE', file, `has no metadata "${KEY}", so ${FINETUNE} did not write it`);
  for (const key of Object.keys(CHANGES) as (keyof RunSettings)[])
    if (before[key] !== now[key])
      throw fileError(
        'INVALID_FILE',
        file,
        `was trained with ${CHANGES[key]()}; give the same as then, or ${option('force')} to start again`,
      );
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
