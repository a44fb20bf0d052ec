/** Overlapping calls on a vector index, most with rotated codes, against a Map. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { followMap, SETUPS } from '../../search/model.js';
import type { Random } from '../../support/random.js';
import { usingAny } from '../setups.js';

export async function indexing(random: Random) {
  const folder = mkdtempSync(join(tmpdir(), 'demitensor-stress-'));
  try {
    await usingAny(random, () => followMap(random, random.pick(SETUPS), join(folder, 'index')));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
