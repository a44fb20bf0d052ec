/** Downloads, from a server of the test's own that answers as the hub does. */
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeEach, it } from 'node:test';
import { compare } from '../../src/convert/index.js';
import { lockFolder } from '../../src/io/bytes/lock.js';
import { downloadModel, loadEmbedder } from '../../src/models/index.js';
import { folder as plainFiles, ranges, startServer } from '../io/server.js';
import { temporaryFolder } from '../package/support.js';
import { writeBert } from './tiny.js';

const [root, hub, storage] = [temporaryFolder(), await startServer(), await startServer()];
// Large enough to come in several pieces.
const source = await writeBert(join(root, 'source'), (_, shapes) => (shapes['cls.predictions.bias'] = [700_000]));
const FILES = Object.fromEntries(readdirSync(source).map((name) => [name, readFileSync(join(source, name))]));
const WEIGHTS = FILES['model.safetensors'];
const [FIRST, SECOND] = ['1', '2'].map((digit) => digit.repeat(40));
const sha256 = createHash('sha256').update(WEIGHTS).digest('hex');
const expected = (await (await loadEmbedder(source)).embed('abc')).toArray();

/** Large files are on another origin. `sent` is what that gives for the weights. */
function serveHub({ files = FILES as Record<string, Buffer>, main = FIRST, sent = WEIGHTS, hash = sha256 } = {}) {
  const large = storage.serve(ranges(sent, { headers: { etag: '"of-the-storage"' } }));
  process.env.HF_ENDPOINT = hub.serve((request, response) => {
    const [, revision, name] = /^\/owner\/model\/resolve\/([^/]+)\/(.+)$/.exec(request.url!) ?? [];
    const commit = revision === 'main' ? main : [FIRST, SECOND].find((each) => each === revision);
    if (!commit || !files[name]) return response.writeHead(404).end();
    const headers = { 'x-repo-commit': commit };
    if (name === 'model.safetensors')
      return response.writeHead(302, { ...headers, 'x-linked-etag': `"${hash}"`, location: large.href }).end();
    const etag = `"${createHash('sha1').update(`blob ${files[name].length}\0`).update(files[name]).digest('hex')}"`;
    if (request.method === 'HEAD') return response.writeHead(200, { ...headers, etag }).end();
    return ranges(files[name], { headers: { ...headers, etag } })(request, response);
  }, '/').href;
}

let [cache, homes] = ['', 0];
beforeEach(() => {
  for (const name of ['HF_HUB_CACHE', 'HUGGINGFACE_HUB_CACHE', 'HF_HUB_OFFLINE', 'HF_TOKEN']) delete process.env[name];
  process.env.HF_HOME = join(root, `home${homes++}`);
  cache = join(process.env.HF_HOME, 'hub', 'models--owner--model');
  serveHub();
});

const works = async (options = {}) =>
  assert.deepEqual((await (await loadEmbedder('owner/model', options)).embed('abc')).toArray(), expected);

it("keeps a model in Python's layout, reports progress, and then asks only for the commit", async () => {
  const seen: number[] = [];
  await works({
    onProgress: ({ stage, file, done }) => stage === 'download' && file === 'model.safetensors' && seen.push(done),
  });
  assert.ok(seen.length > 1 && seen.at(-1) === WEIGHTS.length, `${seen}`);
  assert.equal(readFileSync(join(cache, 'refs', 'main'), 'utf8'), FIRST);
  assert.deepEqual(readFileSync(join(cache, 'blobs', sha256)), WEIGHTS);
  assert.deepEqual(readFileSync(join(cache, 'snapshots', FIRST, 'config.json')), FILES['config.json']);
  assert.ok(existsSync(join(cache, '.no_exist', FIRST, 'modules.json')));
  serveHub();
  await works();
  assert.deepEqual([hub.requests.map(({ method }) => method), storage.requests], [['HEAD'], []]);
});

it('follows a branch that has moved without fetching the same bytes, and asks nothing about a pinned commit', async () => {
  await works();
  serveHub({ main: SECOND });
  assert.equal(await downloadModel('owner/model'), join(cache, 'snapshots', SECOND));
  assert.ok(storage.requests.every(({ method }) => method === 'HEAD'));
  serveHub();
  await works({ revision: FIRST });
  assert.deepEqual(hub.requests, []);
  await assert.rejects(works({ revision: 'v9' }), { code: 'FILE_NOT_FOUND', message: /v9/ });
});

it('compare takes a revision for its first model alone', async () => {
  const changed = Buffer.concat([WEIGHTS.subarray(0, -1), Buffer.of(WEIGHTS.at(-1)! ^ 1)]);
  await works({ revision: FIRST });
  const hash = createHash('sha256').update(changed).digest('hex');
  serveHub({ main: SECOND, sent: changed, hash });
  assert.equal((await compare('owner/model', 'owner/model', { revision: FIRST })).same, false);
});

it('works offline from the cache, and when the hub fails', async () => {
  process.env.HF_HUB_OFFLINE = '1';
  await assert.rejects(works(), { code: 'FILE_NOT_FOUND', message: /not in the cache/ });
  assert.deepEqual(hub.requests, []);
  await downloadModel('owner/model', { offline: false });
  hub.serve((_, response) => response.writeHead(503).end());
  await works();
  assert.deepEqual(hub.requests, []);
  await works({ offline: false });
});

it('sends the token to the hub, and not on to its storage', async () => {
  process.env.HF_TOKEN = 'hf_secret';
  await works();
  const sent = [hub, storage].map(({ requests }) => [...new Set(requests.map(({ headers }) => headers.authorization))]);
  assert.deepEqual(sent, [['Bearer hf_secret'], [undefined]]);
});

it('goes on from a download that was stopped, unless what that left is wrong', async () => {
  const partial = join(cache, 'blobs', `${sha256}.incomplete`);
  const stopPartWay = async () => {
    const controller = new AbortController();
    const onProgress = ({ done }) => done > 1.5e6 && controller.abort(new Error('enough'));
    await assert.rejects(works({ signal: controller.signal, onProgress }), /enough/);
    serveHub();
  };
  await stopPartWay();
  const { size } = statSync(partial);
  await works();
  assert.ok(storage.requests.some(({ headers }) => headers.range?.startsWith(`bytes=${size}-`)));

  process.env.HF_HUB_CACHE = join(root, 'other');
  await stopPartWay();
  writeFileSync(join(root, 'other', 'models--owner--model', 'blobs', `${sha256}.incomplete`), 'damaged');
  await works();
});

it('keeps no download that has another hash', async () => {
  serveHub({ sent: Buffer.concat([WEIGHTS.subarray(0, -1), Buffer.of(~WEIGHTS.at(-1)!)]) });
  await assert.rejects(works(), { code: 'IO_ERROR', message: /does not have the hash/ });
  assert.deepEqual(
    readdirSync(join(cache, 'blobs')).filter((name) => name.startsWith(sha256)),
    [],
  );
});

it('lets several loads ask for one model at once, of which one fetches it', async () => {
  await Promise.all([works(), works(), works()]);
  const fromStart = storage.requests.filter(({ headers }) => headers.range?.startsWith('bytes=0-'));
  assert.equal(fromStart.length, 1);
});

it('can be stopped while it waits for the download of another', async () => {
  const locks = join(cache, '..', '.locks', basename(cache), sha256);
  mkdirSync(locks, { recursive: true });
  const lock = await lockFolder(locks);
  await assert.rejects(works({ signal: AbortSignal.timeout(300) }), { name: 'TimeoutError' }).finally(lock.release);
  assert.ok(storage.requests.every(({ method }) => method === 'HEAD'));
  await works();
});

it("makes no path outside the cache of a hash, a commit, a revision or a shard's name", async () => {
  serveHub({ hash: '../../escaped' });
  await assert.rejects(works(), /gave no commit and hash/);
  await assert.rejects(works({ revision: '../../escaped' }), /not a name inside/);
  const rest = Object.fromEntries(Object.entries(FILES).filter(([name]) => name !== 'model.safetensors'));
  const index = Buffer.from(JSON.stringify({ weight_map: { x: '../../escaped.safetensors' } }));
  serveHub({ files: { ...rest, 'model.safetensors.index.json': index } });
  await assert.rejects(works(), /escaped.safetensors/);
  process.env.HF_HOME += '-fresh';
  serveHub({ main: '../../escaped' });
  await assert.rejects(works(), /gave no commit and hash/);
  assert.deepEqual(
    readdirSync(root, { recursive: true }).filter((name) => String(name).includes('escaped')),
    [],
  );
});

it("takes an app's page, which its host gives for any file that it lacks, for no file", async () => {
  const page = ranges(Buffer.from('<!doctype html>\n<title>An app</title>'));
  const url = hub.serve(
    (request, response) => (FILES[request.url!.slice(1)] ? plainFiles(FILES) : page)(request, response),
    '/',
  );
  assert.deepEqual((await (await loadEmbedder(url.href)).embed('abc')).toArray(), expected);
  await assert.rejects(loadEmbedder(`${url.href}other`), { code: 'FILE_NOT_FOUND', message: /has no config.json/ });
});

it('says that a name is no file here, when the hub refuses it', async () => {
  process.env.HF_ENDPOINT = hub.serve((_, response) => response.writeHead(401).end(), '/').href;
  await assert.rejects(loadEmbedder('smol.ggf'), { message: /^smol.ggf: is no file or folder here.*401/ });
});

it('reads a folder at any URL', async () => {
  const files = Object.fromEntries(Object.entries(FILES).map(([name, bytes]) => [`some/where/${name}`, bytes]));
  const url = hub.serve(plainFiles(files), '/some/where?key=1');
  assert.deepEqual((await (await loadEmbedder(url.href)).embed('abc')).toArray(), expected);
  assert.ok(hub.requests.every((request) => request.url!.endsWith('?key=1')));
});
