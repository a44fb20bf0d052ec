/** The tests of test/ in headless Chromium and Firefox, and when a browser has threads. DEMITENSOR_TEST_ALL=1 leaves none out. */
import assert from 'node:assert/strict';
import { after, describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildSync } from 'esbuild';
import type { Page } from 'playwright-core';
import { launchChromium } from '../scripts/chromium.js';
import { ROOT } from '../scripts/setup.js';
import { build } from '../test/io/files.js';
import { bundleSuites } from './browser/bundle.js';
import type { Outcome } from './browser/test.js';
import { verdicts } from './browser/verdicts.js';
import { inFirefox } from './support/firefox.js';
import { callInPage, callInWorker, openSite } from './support/pages.js';
import { ISOLATED } from './support/site.js';

const [browser, suites] = await Promise.all([launchChromium(), bundleSuites()]);
after(() => browser.close());

const SUITES = {
  '/suites.js': suites,
  '/model.safetensors': build([['x', 'I32', [1000, 100], Int32Array.from({ length: 100_000 }, (_, at) => at)]]),
};

it("has stand-ins that judge as Node's assertions do", async () => {
  assert.deepEqual(await callInPage(await openSite(browser, SUITES), '/suites.js', 'verdicts'), await verdicts());
});

const inChromium = (files, headers) => openSite(browser, files, headers);

describe('the conformance suite', { concurrency: true }, () => {
  const places = [
    ["in Chromium, on a page's main thread", inChromium, callInPage, {}, 1],
    ['in Chromium, in a Worker of an isolated page, on two threads', inChromium, callInWorker, ISOLATED, 2],
    ['in Firefox, in a Worker of an isolated page, on two threads', inFirefox, callInWorker, ISOLATED, 2],
  ] as const;
  places.forEach(([place, open, call, headers, threads], turn) => {
    it(place, async (t) => {
      const page = await open(SUITES, headers);
      const share = process.env.DEMITENSOR_TEST_ALL ? [] : [turn];
      const { outcomes, info } = await call(page, '/suites.js', 'runSuites', ...share);
      await page.close?.();
      assert.deepEqual([info.backend, info.threads], ['wasm', threads]);
      for (const [suite, tests] of Object.entries<Outcome[]>(outcomes)) {
        await t.test(`${suite}: ${tests.length} tests`, () => {
          assert.notEqual(tests.length, 0);
          assert.deepEqual(
            tests.filter(({ error }) => error),
            [],
          );
        });
      }
    });
  });
});

describe('threads', { concurrency: 2 }, () => {
  const contents = `import { sharedWork, workOf } from './test/package/sharing.js';
    import * as d from './dist/index.js';
    export const share = (tries) => sharedWork(d, tries);
    export function resident() {
      const weight = d.prepare(d.quantize(d.full([64, 64], -8), 'q4_0'));
      const layer = (x) => d.linear(x, weight, { activations: 'int8' });
      return d.compile((x) => layer(x).softmax().add(layer(x).abs().sqrt()))(d.full([5, 64], 2)).data[0];
    }
    export const unconfigured = () => d.runtimeInfo();
    export function withoutYielding() {
      d.configure({ threads: 4 });
      return d.ones([300, 500]).matmul(d.ones([500, 300])).sum().item();
    }
    export async function failure() {
      try { d.ones([1]); } catch ({ code, message }) { return { code, message }; }
    }
    export async function endlessly() {
      await sharedWork(d);
      const { matmul } = workOf(d);
      setTimeout(() => { for (;;) matmul(); });
    }`;
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir: ROOT },
    bundle: true,
    format: 'esm',
    write: false,
    logLevel: 'error',
  });
  const policy = (text: string) => ({ ...ISOLATED, 'content-security-policy': text });

  async function on<T>(headers: object, use: (page: Page) => Promise<T>): Promise<T> {
    const page = await openSite(browser, { '/main.js': outputFiles[0].text }, headers);
    const errors: Error[] = [];
    page.on('pageerror', (error) => errors.push(error));
    const result = await use(page);
    await page.close();
    assert.deepEqual(errors, []);
    return result;
  }

  const onFirefox = (headers: object, use) => use(inFirefox({ '/main.js': outputFiles[0].text }, headers));

  it('are one by default, and do not wait for helpers that have yet to start', () =>
    on(ISOLATED, async (page) => {
      const { threads, whyFewerThreads } = await callInWorker(page, '/main.js', 'unconfigured');
      assert.deepEqual([threads, whyFewerThreads], [1, undefined]);
      assert.equal(await callInWorker(page, '/main.js', 'withoutYielding'), 300 * 500 * 300);
    }));

  for (const [name, onPage] of Object.entries({ Chromium: on, Firefox: onFirefox })) {
    it(`share the work in a Worker of an isolated page, under a policy that allows blob: Workers, in ${name}`, async () => {
      const headers = policy("script-src 'self' 'wasm-unsafe-eval'; worker-src 'self' blob:");
      const { unshared, threads } = await onPage(headers, (page) => callInWorker(page, '/main.js', 'share'));
      assert.deepEqual({ unshared, threads }, { unshared: [], threads: 2 });
    });

    it(`are not needed for prepared weights, in a page that is not isolated, in ${name}`, async () => {
      const value = await onPage({}, (page) => callInPage(page, '/main.js', 'resident'));
      assert.ok(Math.abs(value - (1 / 64 + Math.sqrt(64 * 8 * 2))) < 1e-4, `${value}`);
    });
  }

  for (const [place, call, headers, reason] of [
    ["on an isolated page's main thread", callInPage, ISOLATED, /main thread/],
    ['in a Worker of a page that is not isolated', callInWorker, {}, /isolation/],
    ['under a policy that forbids blob: Workers', callInWorker, policy("worker-src 'self'"), /could not start/],
  ] as const) {
    it(`are one, with no error, ${place}`, async () => {
      const { threads, whyFewerThreads } = await on(headers, (page) => call(page, '/main.js', 'share', 3));
      assert.equal(threads, 1);
      assert.match(whyFewerThreads, reason);
    });
  }

  it('end when their owner is terminated at work', () =>
    on(ISOLATED, async (page) => {
      await callInWorker(page, '/main.js', 'endlessly');
      assert.equal(page.workers().length, 2);
      await page.evaluate('worker.terminate()');
      for (let waits = 0; waits < 600 && page.workers().length > 0; waits++) await sleep(50);
      assert.equal(page.workers().length, 0);
    }));

  it('have no backend, and say why, under a policy that forbids WebAssembly', async () => {
    const { code, message } = await on(policy("script-src 'self'"), (page) =>
      callInWorker(page, '/main.js', 'failure'),
    );
    assert.equal(code, 'BACKEND_UNAVAILABLE');
    assert.match(message, /Content Security/i);
  });
});
