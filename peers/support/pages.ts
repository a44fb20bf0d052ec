/** Runs code in a browser, on a page's main thread or in a Worker. */
import type { Browser } from 'playwright-core';
import { startSite } from './site.js';

/** Opens a site of these files, with an empty page at its root unless they have one. */
export async function openSite(browser: Browser, files: Record<string, string | Uint8Array>, headers = {}) {
  const contents = new Map(Object.entries({ '/': '', '/worker.js': WORKER, ...files }));
  const { url } = await startSite((path) => contents.get(path), headers);
  const page = await browser.newPage();
  await page.goto(url);
  return page;
}

export interface Evaluator {
  evaluate(script: string): Promise<unknown>;
}

export const WORKER = `onmessage = ({ data: [module, name, args] }) => import(module).then((exports) => exports[name](...args))
  .then((value) => postMessage({ value }), (error) => postMessage({ error: \`\${error}\\n\${error.stack}\` }));`;

/** What an export of one of the site's modules gives. */
export function callInPage(page: Evaluator, module: string, name: string, ...args: unknown[]) {
  return page.evaluate(`import('${module}').then((exports) => exports.${name}(...${JSON.stringify(args)}))`);
}

/** The same in a new Worker, which stays as the page's `worker`. */
export function callInWorker(page: Evaluator, module: string, name: string, ...args: unknown[]) {
  return page.evaluate(`new Promise((resolve, reject) => {
    window.worker = new Worker('/worker.js', { type: 'module' });
    worker.onmessage = ({ data }) => ('error' in data ? reject(new Error(data.error)) : resolve(data.value));
    worker.onerror = ({ message }) => reject(new Error(message));
    worker.postMessage(${JSON.stringify([module, name, args])});
  })`);
}
