/** An index that Node saved, opened by its URL in a page and in a Worker. */
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { buildSync } from 'esbuild';
import { randn } from '../dist/index.js';
import { VectorIndex } from '../dist/search/index.js';
import { launchChromium } from '../scripts/chromium.js';
import { ROOT } from '../scripts/setup.js';
import { temporaryFolder } from '../test/package/support.js';
import { callInPage, callInWorker, openSite } from './support/pages.js';

const JOB = `import { VectorIndex } from 'demitensor/search';
export async function job(query) {
  const index = await VectorIndex.open(new URL('/index', location.href));
  const hits = await index.search(query, { filter: { even: true } });
  const own = VectorIndex.inMemory({ dimensions: query.length });
  await own.upsert(['query'], [query]);
  return { size: index.size, hits, own: (await own.search(query))[0].id };
}`;

it('a page and its Worker find what Node does', async () => {
  const [folder, ids] = [temporaryFolder(), Array.from({ length: 6000 }, (_, at) => at)];
  const index = await VectorIndex.open(folder, { dimensions: 96 });
  await index.upsert(ids, randn([6000, 96], { seed: 1 }), { data: ids.map((id) => ({ even: id % 2 === 0 })) });
  await index.delete(ids.slice(0, 100));
  const query = randn([96], { seed: 2 }).toArray() as number[];
  const expected = await index.search(query, { filter: { even: true } });
  await index.close();

  const { outputFiles } = buildSync({
    stdin: { contents: JOB, resolveDir: ROOT },
    bundle: true,
    format: 'esm',
    write: false,
    logLevel: 'error',
  });
  const files = Object.fromEntries(
    readdirSync(folder).map((name) => [`/index/${name}`, readFileSync(join(folder, name))]),
  );
  const browser = await launchChromium();
  try {
    const page = await openSite(browser, { ...files, '/job.js': outputFiles[0].text });
    for (const call of [callInPage, callInWorker]) {
      const { size, hits, own } = (await call(page, '/job.js', 'job', query)) as {
        size: number;
        hits: typeof expected;
        own: string;
      };
      assert.deepEqual([size, own, hits.map(({ id }) => id)], [5900, 'query', expected.map(({ id }) => id)]);
      hits.forEach(({ score }, at) => assert.ok(Math.abs(score - expected[at].score) < 1e-5));
    }
  } finally {
    await browser.close();
  }
});
