/** Answers `GET /search?q=...` from an index. Embedding and searching both leave the event loop free. */
import { createServer } from 'node:http';
import { parseArgs } from 'node:util';
import { DEFAULT_FOLDER, openSearch } from './support/model.js';

const { values: options } = parseArgs({
  options: { index: { type: 'string', default: DEFAULT_FOLDER }, port: { type: 'string', default: '8080' } },
});
const find = await openSearch(options.index);
let backlog = 0;

const server = createServer(async (request, response) => {
  const reply = (status: number, body: unknown): unknown =>
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  const url = URL.parse(request.url ?? '', 'http://localhost');
  const query = url?.searchParams.get('q');
  if (url?.pathname === '/health') return reply(200, { backlog });
  if (url?.pathname !== '/search' || !query) return reply(400, { error: 'Ask for /search?q=TEXT or /health' });
  backlog++;
  const hits = await find(query).finally(() => backlog--);
  return reply(
    200,
    hits.map(({ id, score, data }) => ({ id, score, text: data.text })),
  );
});
server.listen(Number(options.port), '127.0.0.1', () => {
  const address = server.address();
  if (typeof address === 'object') console.log(`Listening on http://127.0.0.1:${address?.port}`);
});
