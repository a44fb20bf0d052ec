/** How much of a warm compiled call is JavaScript: the call is timed against its own list of kernels, run directly. */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { median } from 'simple-statistics';
import { ROOT } from '../scripts/setup.js';
import type * as Contender from './contenders/small-steps.js';
import { faster, type Entrant, type Row } from './measure.js';

const [STEPS, CALLS] = [400, 1000];
const KERNELS = 'its kernels alone';

function entrant(name: string, call: () => unknown): Entrant {
  const once = (): number => {
    const start = performance.now();
    call();
    return performance.now() - start;
  };
  return { name, round: async () => ({ ms: median(Array.from({ length: CALLS }, once)) }) };
}

/** tsx gives each new closure a name at run time, which would double the time in JavaScript. The package is bundled too. */
async function bundledContender(): Promise<typeof Contender> {
  const [entry, outfile] = [join(ROOT, 'bench/contenders/small-steps.ts'), join(ROOT, '.cache', 'small-steps.mjs')];
  await build({ entryPoints: [entry], outfile, bundle: true, format: 'esm', platform: 'node', packages: 'external' });
  return import(pathToFileURL(outfile).href);
}

export const planRow: Row = {
  name: `compiled call of ${STEPS} small steps`,
  rounds: 15,
  targets: [faster(0.95, [KERNELS])],
  async prepare({ backend, threads }) {
    const { call, kernels } = (await bundledContender()).smallSteps(STEPS, { backend, threads });
    return { entrants: [entrant('demitensor', call), entrant(KERNELS, kernels)] };
  },
};
