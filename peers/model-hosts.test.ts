/** Small models in other runtimes, in a page, and under LangChain and the `ai` package. */
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, it } from 'node:test';
import { buildSync } from 'esbuild';
import { loadEmbedder } from '../dist/models/index.js';
import { launchChromium } from '../scripts/chromium.js';
import { ROOT } from '../scripts/setup.js';
import { writeBert, writeLlama } from '../test/models/tiny.js';
import { run, temporaryFolder } from '../test/package/support.js';
import { callInPage, callInWorker, WORKER } from './support/pages.js';
import { projectWith } from './support/project.js';
import { BUN, DENO, programOf } from './support/runtimes.js';
import { ISOLATED, startSite } from './support/site.js';

// From where it lies, and not from this test's bundle.
const { embed, embedMany, MemoryVectorStore } = await import(new URL('../bench/frameworks.js', import.meta.url).href);

const root = temporaryFolder();
const [bert] = [await writeBert(join(root, 'bert')), await writeLlama(join(root, 'llama'))];
const TEXTS = ['a cat sat', 'stocks fell 3 points', 'zz'];

const JOB = `import { loadEmbedder, loadLanguageModel } from 'demitensor/models';
export async function job(base, options) {
  const [embedder, model] = [await loadEmbedder(base + '/bert', options), await loadLanguageModel(base + '/llama', options)];
  const tokens = [];
  const generating = (async () => {
    for await (const { id } of model.generate([{ role: 'user', content: 'Hi' }], { maxTokens: 6 })) tokens.push(id);
  })();
  const [vectors] = await Promise.all([embedder.embed(${JSON.stringify(TEXTS)}), generating]);
  return { tokens, values: [...vectors.data] };
}`;
const project = projectWith({
  'job.js': JOB,
  'main.js': `import { job } from './job.js';\nconsole.log(JSON.stringify(await job(${JSON.stringify(root)})));`,
});
const inRuntime = (...command: string[]) => JSON.parse(run(project, [...command, 'main.js']));
const inNode = inRuntime(process.execPath);

function assertAsInNode({ tokens, values }) {
  assert.deepEqual([tokens, values.length], [inNode.tokens, inNode.values.length]);
  values.forEach((value, at) => assert.ok(Math.abs(value - inNode.values[at]) < 1e-4));
}

it('Bun embeds and generates as Node does', () => assertAsInNode(inRuntime(programOf(BUN))));
it('Deno does too', () => assertAsInNode(inRuntime(programOf(DENO), 'run', '--allow-all')));
it('Deno does with no more than files to read', () =>
  assertAsInNode(inRuntime(programOf(DENO), 'run', '--no-prompt', '--allow-read')));

it("a page does too, and its Worker finds the files in the browser's cache until they change", async () => {
  const { outputFiles } = buildSync({
    stdin: { contents: JOB, resolveDir: ROOT },
    bundle: true,
    format: 'esm',
    write: false,
  });
  const own = { '/': '', '/job.js': outputFiles[0].text, '/worker.js': WORKER };
  const headers = { ...ISOLATED, etag: '"1"' };
  let fetched: string[] = [];
  const site = await startSite((path, { method }) => {
    if (path in own || !existsSync(root + path)) return own[path];
    if (method === 'GET') fetched.push(path);
    return readFileSync(root + path);
  }, headers);
  const browser = await launchChromium();
  after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(site.url);

  assertAsInNode(await callInPage(page, '/job.js', 'job', ''));
  assert.ok(fetched.includes('/bert/model.safetensors'));
  fetched = [];
  assertAsInNode(await callInWorker(page, '/job.js', 'job', ''));
  assert.equal(fetched.length, 0);
  headers.etag = '"2"';
  assertAsInNode(await callInPage(page, '/job.js', 'job', '', { offline: true }));
  assert.equal(fetched.length, 0);
  assertAsInNode(await callInPage(page, '/job.js', 'job', ''));
  assert.ok(fetched.includes('/llama/model.safetensors'));
  site.close();
  assertAsInNode(await callInPage(page, '/job.js', 'job', ''));
});

const embedder = await loadEmbedder(bert);
const rows = (await embedder.embed(TEXTS)).toArray();

it("LangChain's vector store takes an embedder", async () => {
  const store = await MemoryVectorStore.fromTexts(TEXTS, {}, embedder);
  assert.deepEqual(
    store.memoryVectors.map(({ embedding }) => embedding),
    rows,
  );
  for (const text of TEXTS) assert.equal((await store.asRetriever(1).invoke(text))[0].pageContent, text);
});

it('the ai package takes an embedder, with its signal', async () => {
  const { embeddings, usage, warnings } = await embedMany({ model: embedder, values: TEXTS });
  assert.deepEqual([embeddings, usage.tokens, warnings], [rows, TEXTS.flatMap(embedder.tokenize).length, []]);
  assert.deepEqual((await embed({ model: embedder, value: 'zz' })).embedding, (await embedder.embed('zz')).toArray());
  await assert.rejects(embedMany({ model: embedder, values: TEXTS, abortSignal: AbortSignal.abort() }), {
    name: 'AbortError',
  });
});
