/** Servers that drop, stall, redirect and ration. Each test has its own, so that they wait side by side. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { randn } from '../../src/index.js';
import { load, open } from '../../src/io/index.js';
import { finished } from '../cli/command.js';
import { build } from './files.js';
import { folder, ranges, startServer, type Handler } from './server.js';
import { assertSameTensor, loadOne, saved } from './tensors.js';

const x = randn([1000, 256], { seed: 1 });
const FILE = await saved({ x }, {});
const TAGGED = { headers: { etag: '"a"' } };
const well = ranges(FILE, TAGGED);

const status =
  (code: number, headers = {}): Handler =>
  (_request, response) =>
    response.writeHead(code, headers).end();
const reset: Handler = (request) => request.socket.resetAndDestroy();
const silent: Handler = () => {};
const stalled: Handler = (_request, response) => response.writeHead(200).write('abc');

/** The first requests go to the handlers in turn, and the rest are answered well. */
function inTurn(...handlers: Handler[]): Handler {
  return (request, response) => (handlers.shift() ?? well)(request, response);
}

describe('a failure that may pass', { concurrency: true }, () => {
  const FAULTS = { 429: status(429), 503: status(503), 'a reset': reset, silence: silent };
  for (const [name, fault] of Object.entries(FAULTS)) {
    it(`is tried again: ${name}`, async () => {
      const url = (await startServer()).serve(inTurn(fault, well, fault, fault));
      assertSameTensor(await loadOne(url, fault === silent ? { timeout: 1000 } : {}), x);
    });
  }

  it('resumes a body that is cut again and again', async () => {
    const server = await startServer();
    assertSameTensor(await loadOne(server.serve(ranges(FILE, { ...TAGGED, cutAfter: 100_000 }))), x);
    const starts = server.requests.map(({ headers }) => Number(headers.range!.match(/\d+/)![0]));
    assert.ok(starts.length > 9 && starts.every((start, at) => at === 0 || start > starts[at - 1]), String(starts));
  });

  for (const headers of [{ 'retry-after': '2' }, { ratelimit: '"resolvers";r=0;t=2' }]) {
    it(`waits as ${Object.keys(headers)} asks`, async () => {
      const [url, start] = [(await startServer()).serve(inTurn(status(429, headers))), performance.now()];
      assertSameTensor(await loadOne(url), x);
      assert.ok(performance.now() - start >= 2000);
    });
  }

  it('fails at once where the wait would be hours', async () => {
    const server = await startServer();
    await assert.rejects(load(server.serve(status(503, { 'retry-after': '7200' }))), /try again in 7200 s/);
    assert.equal(server.requests.length, 1);
  });

  const LASTING: [Handler, RegExp][] = [
    [status(502), /answered 502/],
    [reset, /cannot read/],
    [silent, /timed out after 0.3 s/],
    [stalled, /timed out after 0.3 s/],
    [
      ranges(FILE, { most: 10, headers: { etag: '"a"', 'content-range': 'bytes 0-99/999' } }),
      /less than it announced|another range/,
    ],
  ];
  for (const [at, [fault, message]] of LASTING.entries()) {
    it(`is given up in the end: ${at}, ${message.source}`, async () => {
      const server = await startServer();
      // A busy machine could make a short time-out the last failure of the others too.
      const timeout = fault === silent || fault === stalled ? 300 : undefined;
      // It could also time out before the reply that is to stall, so only the replies that came count there.
      let replies = 0;
      const counting = (url: string, init: RequestInit) => fetch(url, init).then((reply) => (replies++, reply));
      const options = { timeout, fetch: fault === stalled ? counting : undefined };
      const error = await load(server.serve(fault, '/a?token=secret'), options).catch((thrown) => thrown);
      assert.match(error.message, message);
      assert.doesNotMatch(error.message, /secret/);
      const tries = fault === stalled ? replies : server.requests.length;
      assert.ok(error.code === 'IO_ERROR' && tries <= 6, `${tries} tries`);
    });
  }

  const ROWS = '1,2,3\n'.repeat(10_000);
  const HEAD = 'HTTP/1.1 200 OK\r\nConnection: close\r\n';
  const CUT = {
    'lacks its last chunk': `${HEAD}Transfer-Encoding: chunked\r\n\r\n${ROWS.length.toString(16)}\r\n${ROWS}\r\n`,
    'is short of its length': `${HEAD}Content-Length: ${4 * ROWS.length}\r\n\r\n${ROWS}`,
    'ends inside its gzip stream': Buffer.concat([
      Buffer.from(`${HEAD}Content-Encoding: gzip\r\n\r\n`),
      gzipSync(ROWS).subarray(0, -8),
    ]),
  };
  for (const [name, reply] of Object.entries(CUT)) {
    it(`gives no rows of a download that ${name}`, async () => {
      const url = (await startServer()).serve((request) => request.socket.end(reply), '/a.csv');
      await assert.rejects(load(url), { code: 'IO_ERROR' });
    });
  }
});

it('reads a long file in order with a few requests, and asks the origin once', async () => {
  const [origin, store] = [await startServer(), await startServer()];
  const tensors = Array.from({ length: 200 }, (_, seed) => randn([64, 1024], { seed }));
  const location = store.serve(ranges(await saved(tensors, {}), TAGGED)).href;
  const loaded = await load(origin.serve(status(302, { location })));
  assertSameTensor(loaded.tensors.get('199')!, tensors[199]);
  assert.equal(origin.requests.length, 1);
  assert.ok(store.requests.length <= 6, `${store.requests.length} requests`);
});

it('resolves a signed target again once it has expired', async () => {
  const [origin, store] = [await startServer(), await startServer()];
  let signature = 1;
  const target = store.serve((request, response) =>
    (request.url!.endsWith(`=${signature}`) ? well : status(403))(request, response),
  );
  const file = await open(
    origin.serve((request, response) => status(302, { location: `${target}?s=${signature}` })(request, response)),
  );
  signature++;
  assertSameTensor(await file.read('x'), x);
  assert.equal(origin.requests.length, 2);
  await file.close();
});

it('notices a change on a server that gives no validator', async () => {
  const server = await startServer();
  const file = await open(server.serve(ranges(FILE)));
  server.serve(ranges(await saved({ x: x.neg() }, {})));
  await assert.rejects(file.read('x', { rows: [900, 1000] }), /changed on the server/);
  await file.close();
});

it('sends headers and HF_TOKEN to their own origins alone', async (t) => {
  const [hub, store] = [await startServer(), await startServer()];
  const sentTo = ({ requests }: typeof hub) => [
    ...new Set(requests.map(({ headers }) => `${headers.authorization} ${headers['x-key']}`)),
  ];
  const url = () => hub.serve(status(302, { location: store.serve(well).href }));
  const before = { ...process.env };
  t.after(() => (process.env = before));
  Object.assign(process.env, { HF_ENDPOINT: url().origin, HF_TOKEN: 'hf_secret' });

  await load(url(), { headers: { 'X-Key': 'mine' } });
  assert.deepEqual([sentTo(hub), sentTo(store)], [['Bearer hf_secret mine'], ['undefined undefined']]);
  await load(store.serve(well));
  assert.deepEqual(sentTo(store), ['undefined undefined']);
  await assert.rejects(load(hub.serve(status(401))), /check that HF_TOKEN is valid/);
  delete process.env.HF_TOKEN;
  await assert.rejects(load(hub.serve(status(401))), /set HF_TOKEN/);

  assert.equal((await finished('.', ['inspect', url().href, '--headers', 'X-Key: a:b'])).status, 0);
  assert.deepEqual([sentTo(hub), sentTo(store)], [['undefined a:b'], ['undefined undefined']]);
  const { status: code, stderr } = await finished('.', ['inspect', url().href, '--headers', 'Bearer hf_secret']);
  assert.ok(code === 1 && !stderr.includes('hf_secret'), stderr);
});

it('keeps the query, the headers and the fetch function for the shards', async () => {
  const server = await startServer();
  const files = {
    'model.safetensors.index.json': '{"weight_map": {"a": "a.safetensors"}}',
    'a.safetensors': build([['a', 'I8', [1], Int8Array.of(3)]]),
  };
  let calls = 0;
  const url = server.serve(folder(files), '/model.safetensors.index.json?token=t');
  const counting = (address: string, init: RequestInit) => (calls++, fetch(address, init));
  assert.deepEqual((await loadOne(url, { headers: { key: 'k' }, fetch: counting })).toArray(), [3]);
  assert.deepEqual(
    server.requests.map(({ url, headers }) => `${url} ${headers.key}`),
    ['/model.safetensors.index.json?token=t k', '/a.safetensors?token=t k'],
  );
  assert.equal(calls, 2);
});
