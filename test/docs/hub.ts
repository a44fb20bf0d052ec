/** Small models under the names that the docs use, in a cache of the hub's that is used offline. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeBert, writeLlama } from '../models/tiny.js';
import { temporaryFolder } from '../package/support.js';

const COMMIT = '0'.repeat(40);
const WRITERS = {
  'sentence-transformers/all-MiniLM-L6-v2': writeBert,
  'HuggingFaceTB/SmolLM2-135M-Instruct': writeLlama,
  'intfloat/e5-small-v2': writeBert,
  'cross-encoder/ms-marco-MiniLM-L6-v2': writeBert,
  'openai-community/gpt2': writeLlama,
};

/** Gives their folders. */
export function fillHubCache(): Promise<string[]> {
  const cache = temporaryFolder();
  Object.assign(process.env, { HF_HUB_CACHE: cache, HF_HUB_OFFLINE: '1' });
  return Promise.all(
    Object.entries(WRITERS).map(([name, write]) => {
      const root = join(cache, `models--${name.replace('/', '--')}`);
      mkdirSync(join(root, 'refs'), { recursive: true });
      writeFileSync(join(root, 'refs', 'main'), COMMIT);
      return write(join(root, 'snapshots', COMMIT));
    }),
  );
}
