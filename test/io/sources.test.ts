/** URLs, on a server of the test's own, and streams. */
import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { it } from 'node:test';
import { gzipSync } from 'node:zlib';
import { arange, randn } from '../../src/index.js';
import { load, open, save } from '../../src/io/index.js';
import { WINDOWS } from '../support/systems.js';
import { build, folderWith } from './files.js';
import { buildGguf, F32, splitKeys } from './gguf-files.js';
import { ranges, startServer, type Handler } from './server.js';
import { assertSameTensor, loadOne, saved } from './tensors.js';

const x = randn([1000, 256], { seed: 1 });
const FILE = await saved({ x }, {});

const server = await startServer();
const serve = (handle: Handler, path = '/model.safetensors?token=secret') => server.serve(handle, path);

const whole: Handler = (_request, response) =>
  response.write(FILE.subarray(0, 9), () => response.end(FILE.subarray(9)));

/** The first request is answered well. */
function thenBy(later: Handler): Handler {
  let count = 0;
  return (request, response) => (count++ === 0 ? ranges(FILE) : later)(request, response);
}

it('fetches only the header and the rows that are asked for', async () => {
  const file = await open(serve(ranges(FILE, { headers: { etag: '"a"' } })));
  assertSameTensor(await file.read('x', { rows: [900, 1000] }), x.slice(900, 1000));
  assert.deepEqual(
    server.requests.map(({ headers }) => headers.range),
    ['bytes=0-65535', `bytes=${FILE.length - 100 * 1024}-${FILE.length - 1}`],
  );
  await file.close();
});

const SERVERS: Record<string, () => Handler> = {
  'ignores Range': () => whole,
  'stops giving ranges': () => thenBy(whole),
  'then compresses the whole, under a weak tag': () => {
    const first = ranges(FILE, { headers: { etag: '"a"' } });
    return (request, response) =>
      request.headers.range!.startsWith('bytes=0-')
        ? first(request, response)
        : response.writeHead(200, { etag: 'W/"a"', 'content-encoding': 'gzip' }).end(gzipSync(FILE, { level: 1 }));
  },
  'gives less than was asked for': () => ranges(FILE, { most: 50_000 }),
  'does not know the size': () => ranges(FILE, { headers: { 'content-range': 'bytes 0-65535/*' } }),
  redirects: () => (request, response) =>
    request.url === '/moved' ? ranges(FILE)(request, response) : response.writeHead(302, { location: '/moved' }).end(),
};
for (const [habit, make] of Object.entries(SERVERS)) {
  it(`reads from a server that ${habit}`, async () => assertSameTensor(await loadOne(serve(make())), x));
}

it('reads any format, and the shards beside an index', async () => {
  for (const format of ['npz', 'csv']) {
    assertSameTensor(await loadOne(serve(ranges(await saved(x, { format })), `/a.${format}`)), x);
  }
  const files = {
    '/m/model.safetensors.index.json': Buffer.from('{"weight_map": {"a": "part #1?.safetensors"}}'),
    '/m/part%20%231%3F.safetensors': build([['a', 'I8', [1], Int8Array.of(3)]]),
  };
  const url = serve((request, response) => ranges(files[request.url!])(request, response), Object.keys(files)[0]);
  assert.deepEqual((await loadOne(url)).toArray(), [3]);
});

it('finds the parts of a GGUF model whose name has escapes', async () => {
  const paths = [1, 2].map((part) => `/my%20m%C3%B6del%2B-0000${part}-of-00002.gguf`);
  const part = (at: number) => buildGguf(splitKeys(at, 2, 2), [[`t${at}`, F32, [1], Float32Array.of(at)]]);
  const url = serve((request, response) => {
    const at = paths.indexOf(request.url!);
    return at < 0 ? response.writeHead(404).end() : ranges(part(at))(request, response);
  }, paths[0]);
  assert.deepEqual([...(await load(url)).tensors.keys()], ['t0', 't1']);
});

it('says what a server did wrong, without the query', async () => {
  const cases: [Handler, string, RegExp][] = [
    [(_request, response) => response.writeHead(404).end(), 'FILE_NOT_FOUND', /answered 404/],
    [(_request, response) => response.writeHead(403).end(), 'IO_ERROR', /answered 403 Forbidden/],
    [(request, response) => response.writeHead(302, { location: request.url }).end(), 'IO_ERROR', /redirect/],
    [thenBy(ranges(FILE, { headers: { etag: '"new"' } })), 'IO_ERROR', /changed on the server/],
    [thenBy(ranges(FILE.subarray(1))), 'IO_ERROR', /changed on the server/],
    [thenBy(ranges(FILE, { headers: { 'content-range': `bytes 0-9/${FILE.length}` } })), 'IO_ERROR', /another range/],
    [ranges(new Uint8Array(0)), 'INVALID_FILE', /is empty/],
  ];
  for (const [handle, code, message] of cases) {
    await assert.rejects(load(serve(handle)), { code, message });
  }
});

it('stops waiting for a server or a stream when it is aborted', async () => {
  for (const source of [() => serve(() => {}), () => serve(thenBy(() => {})), () => new ReadableStream()]) {
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 50);
    await assert.rejects(load(source(), { signal: controller.signal }), { name: 'AbortError' });
  }
});

it('reads streams, through a temporary file that has no name if they are long', async (t) => {
  assertSameTensor(await loadOne(new Blob([FILE]).stream()), x);
  await assert.rejects(load(Readable.from(['text'])), /must give bytes/);

  const variable = WINDOWS ? 'TEMP' : 'TMPDIR';
  const [long, folder, before] = [arange(9e6, { dtype: 'int32' }), folderWith(), process.env[variable]];
  t.after(() => (before === undefined ? delete process.env[variable] : (process.env[variable] = before)));
  const stream = () => Readable.from([long.toBytes().subarray(0, 1001), long.toBytes().subarray(1001)]);
  process.env[variable] = folder;
  const file = await open(stream(), { dtype: 'int32', format: 'raw' });
  assert.deepEqual(readdirSync(folder), []);
  assertSameTensor(await file.read('array'), long);
  await file.close();
  process.env[variable] = `${folder}/missing`;
  await assert.rejects(open(stream()), new RegExp(`temporary file for the stream in .*missing \\(${variable}\\)`));
});

it('refuses a file that was rewritten while open, but not one that another has replaced', async () => {
  const folder = folderWith({ a: FILE, b: FILE });
  const [rewritten, replaced] = [await open(`${folder}/a`), await open(`${folder}/b`)];
  writeFileSync(`${folder}/a`, await saved({ x: x.neg() }, {}));
  await save(`${folder}/b`, { x: x.neg() }, { format: 'safetensors' });
  await assert.rejects(rewritten.read('x'), { code: 'IO_ERROR', message: /changed after it was opened/ });
  assertSameTensor(await replaced.read('x'), x);
  await Promise.all([rewritten.close(), replaced.close()]);
  assertSameTensor(await loadOne(`${folder}/b`), x.neg());
  assert.deepEqual(readdirSync(folder).sort(), ['a', 'b']);
});
