/** Answers `GET /search?q=...` from an index. Workers do the arithmetic, so the event loop stays free. */
import { createServer } from 'node:http';
import { parseArgs } from 'node:util';
import { Worker } from 'node:worker_threads';
import { fromPlain, runtimeInfo } from 'demitensor';
import { hitsOf } from './support/hits.js';
import { DEFAULT_FOLDER, loadIndex } from './support/index-folder.js';
import type { Answer, Setup } from './support/searcher.js';

const { values: options } = parseArgs({
  options: {
    index: { type: 'string', default: DEFAULT_FOLDER },
    port: { type: 'string', default: '8080' },
    workers: { type: 'string', default: '1' },
  },
});
if (!(Number(options.workers) >= 1)) throw new Error('There must be at least one worker');
const { passages, bits, bytes, model, precision } = await loadIndex(options.index);
const { backend } = runtimeInfo();
const workerData: Setup = {
  backend,
  bits: bits.toShared().asPlain(),
  bytes: bytes.toShared().asPlain(),
  model,
  precision,
};

// Each Worker answers in the order that it was asked.
const searchers = Array.from({ length: Number(options.workers) }, () => {
  const worker = new Worker(new URL('support/worker.js', import.meta.url), { workerData });
  const waiting: ((answer: Answer) => void)[] = [];
  worker.on('message', (answer) => waiting.shift()?.(answer));
  return { worker, waiting };
});
const backlog = (): number => searchers.reduce((sum, { waiting }) => sum + waiting.length, 0);

function ask(query: string): Promise<Answer> {
  const [{ worker, waiting }] = searchers.toSorted((left, right) => left.waiting.length - right.waiting.length);
  worker.postMessage(query);
  return new Promise((resolve) => waiting.push(resolve));
}

const server = createServer(async (request, response) => {
  const reply = (status: number, body: unknown): unknown =>
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  const url = URL.parse(request.url ?? '', 'http://localhost');
  const query = url?.searchParams.get('q');
  if (url?.pathname === '/health') return reply(200, { backlog: backlog() });
  if (url?.pathname !== '/search' || !query) return reply(400, { error: 'Ask for /search?q=TEXT or /health' });
  const { indices, scores } = await ask(query);
  return reply(200, hitsOf({ indices: fromPlain(indices), scores: fromPlain(scores) }, passages));
});
server.listen(Number(options.port), '127.0.0.1', () => {
  const address = server.address();
  if (typeof address === 'object') console.log(`Listening on http://127.0.0.1:${address?.port}`);
});
