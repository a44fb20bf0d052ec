/** The loop of a JavaScript contender's process. python/serve.py is its twin. */
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { requestsOf, type Contender } from './requests.js';

export * from './requests.js';

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Answers these requests, and `cpuMs`, until standard input ends. */
export async function answer(own: Record<string, (argument: never) => unknown>): Promise<void> {
  const requests: typeof own = { cpuMs, ...own };
  for await (const line of createInterface({ input: process.stdin })) {
    const [request, argument] = JSON.parse(line) as [string, never];
    console.log(JSON.stringify(await requests[request](argument)));
  }
}

export function serve(contender: Contender): Promise<void> {
  return answer(requestsOf(contender, async (path) => new Uint8Array(await readFile(path))));
}
