/** Bun and Deno. newer-node.test.ts does the same on the newest Node. */
import { BUN, DENO, itRunsThePackage, programOf } from './support/runtimes.js';

const deno = programOf(DENO);

itRunsThePackage(BUN, [programOf(BUN)]);
itRunsThePackage(DENO, [deno, 'run', '--allow-all']);
itRunsThePackage(
  `${DENO}, allowed only to use files,`,
  [deno, 'run', '--no-prompt', '--allow-read', '--allow-write'],
  'wasm',
);
