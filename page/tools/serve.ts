/** `npm run page [-- PORT]` serves the page to this machine alone. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { bundlePage } from './bundle.js';

const USUAL_PORT = 4173;
const HOST = '127.0.0.1';

const asked = process.argv.at(2);
if (asked !== undefined && !(/^\d+$/.test(asked) && Number(asked) < 2 ** 16)) {
  console.error('Usage: npm run page [-- PORT]');
  process.exit(2);
}

const page = await bundlePage();
const server = createServer(({ url }, response) => {
  if (url?.split('?')[0] === '/') response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(page);
  else response.writeHead(404).end();
});

const listen = (port: number): Promise<unknown> => once(server.listen(port, HOST), 'listening');
await listen(Number(asked ?? USUAL_PORT)).catch((error: Error) => {
  // Port 0 is any that is free.
  if (asked === undefined) return listen(0);
  console.error(`Cannot serve the page: ${error.message}`);
  return process.exit(1);
});
console.log(`The page is at http://${HOST}:${(server.address() as AddressInfo).port}/ until you press Ctrl+C.`);
