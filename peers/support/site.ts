/** A web server on loopback, for pages that a browser opens. */
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { extname } from 'node:path';

/** The headers that let a page and its Workers share memory. */
export const ISOLATED = {
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-embedder-policy': 'require-corp',
};

type Contents = string | Uint8Array | undefined;

const TYPES = {
  '': 'text/html',
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};

/** Serves what `contentsOf` gives for a path, whole or by range. */
export async function startSite(
  contentsOf: (path: string, request: IncomingMessage) => Contents | Promise<Contents>,
  headers = {},
) {
  const server = createServer(async (request, response) => {
    const path = decodeURIComponent(request.url!.split('?')[0]);
    const contents = await contentsOf(path, request);
    if (contents === undefined) return void response.writeHead(404).end();
    const bytes = Buffer.from(contents);
    const all = { 'content-type': TYPES[extname(path)] ?? 'application/octet-stream', ...headers };
    const [first, last] = request.headers.range?.match(/\d+/g)?.map(Number) ?? [];
    if (last === undefined) return void response.writeHead(200, all).end(bytes);
    const part = bytes.subarray(first, last + 1);
    response.writeHead(206, { ...all, 'content-range': `bytes ${first}-${first + part.length - 1}/${bytes.length}` });
    response.end(part);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    close: (): void => server.close().closeAllConnections(),
  };
}
