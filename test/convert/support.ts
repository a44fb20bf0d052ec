import { join } from 'node:path';
import { folderWith } from '../io/files.js';
import { writeBert, writeLlama } from '../models/tiny.js';
import { seeded } from '../support/random.js';

export const folder = folderWith();
export const at = (name: string) => join(folder, name);
export const llama = await writeLlama(at('llama'));
export const bert = await writeBert(at('bert'));

/** Lines of words from a small list. For the tiny models, each letter is a token. */
export function textOf(seed: number, words: number, letters = 'abcdefghijklmnopqrstuvwxyz') {
  const random = seeded(seed);
  const known = Array.from({ length: 50 }, () =>
    Array.from({ length: random.integer(2, 7) }, () => random.pick([...letters])).join(''),
  );
  return Array.from({ length: words }, (_, word) => random.pick(known) + (word % 8 === 7 ? '\n' : ' ')).join('');
}
