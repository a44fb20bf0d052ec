/** For rows whose contenders reach inside the library, and so run in the benchmark's own process. */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { median } from 'simple-statistics';
import { ROOT } from '../scripts/setup.js';
import type { Entrant } from './measure.js';

/** A round gives the median of so many calls. */
export function entrantOf(name: string, call: () => unknown, calls: number): Entrant {
  const once = (): number => {
    const start = performance.now();
    call();
    return performance.now() - start;
  };
  return { name, round: async () => ({ ms: median(Array.from({ length: calls }, once)) }) };
}

/** tsx gives each new closure a name at run time, which would double the time in JavaScript. The package is bundled too. */
export async function bundledContender<Module>(name: string): Promise<Module> {
  const [entry, outfile] = [join(ROOT, `bench/contenders/${name}.ts`), join(ROOT, '.cache', `${name}.mjs`)];
  await build({ entryPoints: [entry], outfile, bundle: true, format: 'esm', platform: 'node', packages: 'external' });
  return import(pathToFileURL(outfile).href);
}
