/** Runs code in a headless Firefox. It uses no WebDriver, under which Firefox may hang when a Worker starts another. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { WORKER, type Evaluator } from './pages.js';
import { startSite } from './site.js';

const MOST_MS = process.env.DEMITENSOR_TEST_ALL ? 3_600_000 : 300_000;

/** A page of a site of these files, in the program that `FIREFOX` names, or `firefox-esr`. Each script has a new browser. */
export const inFirefox = (files: Record<string, string | Uint8Array>, headers = {}): Evaluator => ({
  async evaluate(script) {
    const contents = {
      '/': '<script src="/page.js"></script>',
      '/page.js': `(${script}).then((value) => ({ value }), (error) => ({ error: String(error) }))
        .then((outcome) => fetch('/outcome', { method: 'POST', body: JSON.stringify(outcome) }));`,
      '/worker.js': WORKER,
      ...files,
    };
    const posted = new EventTarget();
    const site = await startSite(async (path, request) => {
      if (path === '/outcome') posted.dispatchEvent(new CustomEvent('outcome', { detail: await json(request) }));
      return contents[path];
    }, headers);
    const profile = await mkdtemp(join(tmpdir(), 'firefox-'));
    // It then reaches none of its makers' services.
    await writeFile(join(profile, 'user.js'), 'user_pref("network.dns.disabled", true);');
    const args = ['--headless', '--no-remote', '--profile', profile, site.url];
    const browser = spawn(process.env.FIREFOX ?? 'firefox-esr', args, { stdio: 'ignore', timeout: MOST_MS });
    const ended = once(browser, 'exit');
    try {
      const [{ detail = { error: 'Firefox ended with no answer' } }] = await Promise.race([
        once(posted, 'outcome'),
        ended.then(() => [{}]),
      ]);
      if ('error' in detail) throw new Error(detail.error);
      return detail.value;
    } finally {
      browser.kill();
      site.close();
      await ended.finally(() => rm(profile, { recursive: true, force: true, maxRetries: 10 }));
    }
  },
});
