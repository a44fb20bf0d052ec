/** Vite and esbuild, run as users run them and with no configuration, and what they make, run in Chromium. */
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { after, it } from 'node:test';
import { gzipSync } from 'node:zlib';
import manifest from '../package.json' with { type: 'json' };
import { launchChromium } from '../scripts/chromium.js';
import { ROOT } from '../scripts/setup.js';
import { checkJob, IMPORTS, JOB } from '../test/package/uses.js';
import { openSite } from './support/pages.js';
import { projectWith } from './support/project.js';
import { ISOLATED } from './support/site.js';

const ENTRIES = Object.keys(manifest.exports)
  .filter((path) => !['./mpi', './package.json'].includes(path))
  .map((path) => manifest.name + path.slice(1));

const pageOf = (script: string) => `<!doctype html><script type="module" src="/${script}"></script>`;

const project = projectWith({
  'index.html': pageOf('main.js'),
  // Each is a chunk of its own, since all of them whole in one would be past the size at which Vite warns.
  ...Object.fromEntries(ENTRIES.map((entry, at) => [`entry${at}.js`, `export * from '${entry}';`])),
  'main.js': `import { brokenFormats } from './every-format.js';
    ${IMPORTS}
    ${JOB}
    const worker = new Worker(new URL('./thread.js', import.meta.url), { type: 'module' });
    const inWorker = new Promise((resolve, reject) => Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }));
    const names = Promise.all([${ENTRIES.map((_, at) => `import('./entry${at}.js')`)}].map(async (entry) => Object.keys(await entry).sort()));
    window.result = Promise.all([names, job(), brokenFormats(), inWorker]);`,
  'thread.js': `import { sharedWork } from './sharing.js';
    import { brokenFormats } from './every-format.js';
    import * as d from 'demitensor';
    Promise.all([sharedWork(d), brokenFormats()]).then(postMessage, reportError);`,
  'core.js': "export * from 'demitensor';",
});

/** Runs a tool that must have no complaint, and gives the files that it wrote to a folder. */
function bundle(tool: string, args: string[], folder: string): Record<string, Buffer> {
  const { status, stderr } = spawnSync(join(ROOT, 'node_modules/.bin', tool), args, { cwd: project, encoding: 'utf8' });
  // On a busy machine Vite also remarks on how long its own plugins took.
  const complaints = stderr.replace(/^.*\[PLUGIN_TIMINGS\][^]*?^Learn more at .*\s*/gm, '');
  assert.deepEqual({ status, complaints }, { status: 0, complaints: '' });
  const pathOf = (name: string) => join(project, folder, name);
  const names = readdirSync(pathOf(''), { recursive: true, encoding: 'utf8' }).filter((name) =>
    statSync(pathOf(name)).isFile(),
  );
  return Object.fromEntries(names.map((name) => [`/${name}`.replace('/index.html', '/'), readFileSync(pathOf(name))]));
}

const esbuild = (folder: string, ...args: string[]) =>
  bundle('esbuild', [...args, '--bundle', '--format=esm', '--log-level=warning', `--outdir=${folder}`], folder);

const BUNDLERS = {
  Vite: () => bundle('vite', ['build'], 'dist'),
  esbuild: () => ({ '/': pageOf('main.js'), ...esbuild('out', 'main.js', 'thread.js') }),
};

const browser = await launchChromium();
after(() => browser.close());

for (const [name, build] of Object.entries(BUNDLERS)) {
  it(`${name} bundles ${ENTRIES.join(', ')} for a page and for a Worker with threads`, async () => {
    const page = await openSite(browser, build(), ISOLATED);
    const [names, job, broken, [{ unshared, threads }, brokenInWorker]] = await page.evaluate('result');
    await page.close();
    assert.deepEqual(names, await Promise.all(ENTRIES.map(async (entry) => Object.keys(await import(entry)))));
    assert.equal(checkJob(job).backend, 'wasm');
    assert.deepEqual([broken, brokenInWorker, unshared, threads], [[], [], [], 2]);
  });
}

it('has a core of under 120 kB, minified and gzipped', (t) => {
  const { length } = gzipSync(esbuild('core', 'core.js', '--minify')['/core.js']);
  t.diagnostic(`${length} bytes`);
  assert.ok(length < 120_000, `${length} bytes`);
});
