/** A web server of the test's own. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { after } from 'node:test';

export type Handler = (request: IncomingMessage, response: ServerResponse) => unknown;

const closings: (() => void)[] = [];
after(() => closings.forEach((close) => close()));

export async function startServer() {
  let handler: Handler;
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    requests.push(request);
    handler(request, response);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  closings.push(() => server.close().closeAllConnections());
  function serve(handle: Handler, path = '/model.safetensors') {
    [handler, requests.length] = [handle, 0];
    return new URL(path, `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  }
  return { serve, requests };
}

/** Answers Range requests with at most `most` bytes, and drops the connection after `cutAfter` of them. */
export const ranges =
  (bytes: Uint8Array, { most = Infinity, cutAfter = Infinity, headers = {} } = {}): Handler =>
  (request, response) => {
    if (!request.headers.range) return response.end(bytes);
    const [start, last] = request.headers.range.match(/\d+/g)!.map(Number);
    const part = bytes.subarray(start, Math.min(last + 1, start + most));
    const range = `bytes ${start}-${start + part.length - 1}/${bytes.length}`;
    response.writeHead(part.length > 0 ? 206 : 416, { 'content-range': range, ...headers });
    if (part.length <= cutAfter) return response.end(part);
    response.write(part.subarray(0, cutAfter), () => response.socket?.end());
  };

/** Serves files by their paths, whatever the query. */
export const folder =
  (files: Record<string, Uint8Array | string>): Handler =>
  (request, response) => {
    const file = files[request.url!.replace(/\?.*/, '').slice(1)];
    return file
      ? ranges(Buffer.from(file), { headers: { etag: '"a"' } })(request, response)
      : response.writeHead(404).end();
  };
