import type { Source } from '../../io/bytes/source.js';
import { fileError } from '../../io/messages.js';
import { contentsOf } from '../../io/reading.js';
import type { Description } from '../architectures/registry.js';
import { locate } from '../files/locate.js';
import type { DownloadOptions } from '../options.js';
import type { Adapter } from './adapter.js';
import { readGgufAdapter } from './gguf.js';
import { PEFT_CONFIG, PEFT_WEIGHTS, readPeft } from './peft.js';

/** From a folder of PEFT's, wherever a model's may be, or from a GGUF file. */
export async function readAdapter(
  source: Source,
  description: Description,
  options: DownloadOptions,
  withClassifier = false,
): Promise<Adapter> {
  // The revision is the model's.
  const { folder, isGguf, openWeights } = await locate('load', source, { ...options, revision: undefined });
  const config = isGguf ? undefined : await folder!.settings(PEFT_CONFIG, true);
  const file = await contentsOf('load', await (config ? folder!.open(PEFT_WEIGHTS) : openWeights()), {
    signal: options.signal,
  });
  try {
    const adapter = await (config
      ? readPeft(config, file, description, withClassifier)
      : readGgufAdapter(file, description));
    if (adapter.factors.size === 0) throw fileError('INVALID_FILE', file.name, 'has no factors of an adapter');
    return adapter;
  } finally {
    await file.close();
  }
}
