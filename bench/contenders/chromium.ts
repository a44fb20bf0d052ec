/** `chromium.ts MODULE page|worker` runs a contender in a cross-origin-isolated page, and passes the requests on. */
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { ISOLATED, startSite } from '../../peers/support/site.js';
import { launchChromium } from '../../scripts/chromium.js';
import { unlessMissing } from '../../src/models/files/folder.js';
import { modelFile } from './hub.js';
import { answer, type Task } from './serve.js';

const [module, place] = process.argv.slice(2);
const pathOf = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

const { outputFiles } = await build({
  entryPoints: [pathOf(module)],
  bundle: true,
  format: 'esm',
  write: false,
  logLevel: 'error',
  alias: { 'onnxruntime-node': 'onnxruntime-web/wasm' },
  absWorkingDir: pathOf('.'),
  plugins: [
    {
      name: 'browser',
      setup({ onResolve }) {
        onResolve({ filter: /^\.\/serve\.js$/ }, () => ({ path: pathOf('serve-in-browser.ts') }));
        onResolve({ filter: /^\.\/hub\.js$/ }, () => ({ path: pathOf('hub-in-browser.ts') }));
      },
    },
  ],
});

const files = new Map<string, string | Uint8Array>([
  ['/', ''],
  ['/contender.js', outputFiles[0].text],
  ['/worker.js', "import '/contender.js'; postMessage('ready');"],
]);
const site = await startSite(async (path) => {
  const [, model, name] = /^\/models\/([\w-]+\/[\w-]+)\/([\w/]+\.\w+)$/.exec(path) ?? [];
  if (model) return modelFile(model, name).then((file) => readFileSync(file), unlessMissing);
  return /^\/node_modules\/[\w@/-]+\.(wasm|mjs)$/.test(path) ? readFileSync(pathOf(`..${path}`)) : files.get(path);
}, ISOLATED);
const browser = await launchChromium();
// Playwright closes the browser on this signal, but leaves the process running.
process.once('SIGTERM', () => void browser.close().then(() => process.exit()));
const page = await browser.newPage();
await page.goto(site.url);

async function load() {
  if (place === 'page') return page.evaluate("import('/contender.js')").then(() => page);
  const start =
    "new Promise((resolve) => ((window.worker = new Worker('/worker.js', { type: 'module' })).onmessage = resolve))";
  return (await Promise.all([page.waitForEvent('worker'), page.evaluate(start)]))[0];
}

const host = await load();
const ask = (request: string) => (argument: unknown) =>
  host.evaluate(`requests.${request}(${JSON.stringify(argument)})`);
const system = await browser.newBrowserCDPSession();

await answer({
  async prepare(task: Partial<Task>) {
    for (const { path } of task.inputs ?? []) files.set(`/inputs/${path}`, readFileSync(path));
    const prepared = (await ask('prepare')(task)) as { version: string };
    return { ...prepared, version: `${prepared.version} in Chromium ${browser.version()}` };
  },
  sample: ask('sample'),
  time: ask('time'),
  async cpuMs() {
    const { processInfo } = await system.send('SystemInfo.getProcessInfo');
    return 1000 * processInfo.reduce((total, { type, cpuTime }) => total + (type === 'renderer' ? cpuTime : 0), 0);
  },
});
await browser.close();
