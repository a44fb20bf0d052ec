/** Takes the place of serve.ts in a page or a Worker. chromium.ts calls the requests. */
import { requestsOf, type Contender } from './requests.js';

export * from './requests.js';

export async function answer(requests: object): Promise<void> {
  Object.assign(globalThis, { requests });
}

export async function serve(contender: Contender): Promise<void> {
  const read = async (path: string) =>
    new Uint8Array(await (await fetch(`/inputs/${encodeURIComponent(path)}`)).arrayBuffer());
  return answer(requestsOf(contender, read));
}
