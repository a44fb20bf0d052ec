/** Other JavaScript runtimes, from their makers' npm packages. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { configure, randn, runtimeInfo } from '../../src/index.js';
import { run, temporaryFolder } from '../../test/package/support.js';
import { checkJob, IMPORTS, JOB } from '../../test/package/uses.js';
import { projectWith } from './project.js';

export const [NEWEST_NODE, BUN, DENO] = ['node@26.15.1', 'bun@1.5.0', 'deno@2.9.6'];

/** The path of a package's program of the same name, which is installed if need be. */
export function programOf(pinned: string): string {
  const [name] = pinned.split('@');
  const print = name === 'deno' ? ['eval', '--print'] : ['--print'];
  return run(temporaryFolder(), [
    'npm',
    'exec',
    '--yes',
    `--package=${pinned}`,
    '--',
    name,
    ...print,
    'process.execPath',
  ]).trim();
}

const SCRIPT = `import { sharedWork } from './sharing.js';
import { brokenFormats } from './every-format.js';
import * as d from 'demitensor';
${IMPORTS}
${JOB}
const narrowed = d.randn([100_000], { seed: 1 }).to('float8_e4m3fn', { rounding: 'stochastic', seed: 2 });
await save('x.safetensors', { narrowed });
const bytes = [...(await load('x.safetensors')).tensors.get('narrowed').toBytes()];
console.log(JSON.stringify({ job: await job(), bytes, broken: await brokenFormats(), wasm: await sharedWork(d) }));`;

/** The built package works with files and Wasm threads, gives the bits that it gives here, and lets the process end. */
export function itRunsThePackage(title: string, command: string[], backend?: string) {
  it(`${title} runs the package`, () => {
    const { job, bytes, broken, wasm } = JSON.parse(run(projectWith({ 'main.js': SCRIPT }), [...command, 'main.js']));
    configure({ backend: 'auto' });
    assert.equal(checkJob(job).backend, backend ?? runtimeInfo().backend);
    const narrowed = randn([100_000], { seed: 1 }).to('float8_e4m3fn', { rounding: 'stochastic', seed: 2 });
    assert.deepEqual(Uint8Array.from(bytes), narrowed.toBytes());
    assert.deepEqual([broken, wasm.unshared, wasm.threads], [[], [], 2]);
  });
}
