/** Runs the programs of examples/ as users do, and holds their results to transformers on PyTorch. */
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { MINILM } from '../examples/support/model.js';
import { nouns } from '../examples/support/wordnet.js';
import { ROOT } from '../scripts/setup.js';
import { javaWithVespa } from '../scripts/vespa-jars.js';
import { quantize, stack } from '../src/index.js';
import { decodeBinary } from '../src/interop/vespa/index.js';
import { downloadModel } from '../src/models/index.js';
import { VectorIndex } from '../src/search/index.js';
import { openPeer } from './support/peer.js';
import { startPipe } from './support/pipe.js';

const ALL = Boolean(process.env.DEMITENSOR_TEST_ALL);
const [STEPS, LEAST_ACCURACY] = ALL ? [200, 0.7] : [20, 0.45];
// Beside other tests, a pool's threads mostly spin.
if (!ALL) process.env.DEMITENSOR_THREADS = '1';

const torch = openPeer('with_transformers');
const folder = mkdtempSync(join(tmpdir(), 'demitensor-examples-'));
after(() => rmSync(folder, { recursive: true, force: true }));

const model = await downloadModel(MINILM);

const commandOf = (program: string, args: unknown[]) => [
  '--import',
  'tsx',
  `examples/${program}.ts`,
  ...args.map(String),
];
const run = async (program: string, ...args: unknown[]): Promise<string> =>
  (await promisify(execFile)(process.execPath, commandOf(program, args), { cwd: ROOT })).stdout;
const figureIn = (output: string, name: string): number => Number(new RegExp(`${name}: ([\\d.]+)`).exec(output)?.[1]);
const textsOf = (count: number): string[] => nouns(count).map(({ text }) => text);

const dot = (left: number[], right: number[]): number => left.reduce((sum, value, at) => sum + value * right[at], 0);
const byTorch = async (texts: string[]): Promise<number[][]> => (await torch('embed', model, texts)).toArray();

describe('semantic search', () => {
  const passages = ALL ? textsOf(5000) : textsOf(2000).filter(({ length }) => length < 56);
  const index = join(folder, 'index');
  // Other nouns' definitions, without the word.
  const queries = textsOf(ALL ? 101 : 13)
    .slice(1)
    .map((text) => text.slice(text.indexOf(': ') + 2));
  let [report, printed] = ['', [] as string[][]];

  before(async () => {
    writeFileSync(join(folder, 'passages.txt'), passages.join('\r\n'));
    report = await run('index', '--passages', join(folder, 'passages.txt'), '--index', index);
    const lines = (await run('search', '--index', index, '--', ...queries)).split('\n');
    printed = queries.map((_, at) =>
      lines.slice(11 * at + 1, 11 * at + 11).map((line) => line.replace(/^ +\S+ +/, '')),
    );
  });

  it('prints a recall over 0.95', () => assert.ok(figureIn(report, 'recall@10') > 0.95, report));

  it("finds, in a new process, over 0.95 of what an exact search of PyTorch's embeddings does", async (t) => {
    const [corpus, asked] = [await byTorch(passages), await byTorch(queries)];
    const found = asked.flatMap((query, at) => {
      const scores = corpus.map((row) => dot(row, query));
      const best = [...scores.keys()].sort((left, right) => scores[right] - scores[left]).slice(0, 10);
      return best.filter((row) => printed[at].includes(passages[row]));
    });
    const recall = found.length / (10 * queries.length);
    t.diagnostic(`recall ${recall}`);
    assert.ok(recall > 0.95, `${recall}`);
  });

  it("writes a feed whose vectors Vespa's reader takes", async (t) => {
    await run('feed', '--index', index);
    const feed = readFileSync(join(index, 'feed.jsonl'), 'utf8')
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    assert.deepEqual(
      feed.map(({ fields }) => fields.text),
      passages,
    );

    const reader = await VectorIndex.open(index, { readOnly: true });
    const vectors = stack(await Promise.all(passages.map(async (_, id) => (await reader.get(id))!.vector)));
    await reader.close();
    // Vespa packs the first of eight values into the top bit.
    const packed = (signs: number[]): number[] =>
      Array.from(
        new Int8Array(48).map((_, at) =>
          parseInt(
            signs
              .slice(8 * at, 8 * at + 8)
              .map((sign) => Number(sign > 0))
              .join(''),
            2,
          ),
        ),
      );
    const java = startPipe(javaWithVespa(fileURLToPath(new URL('java/VespaPeer.java', import.meta.url))));
    t.after(java.stop);
    for (const [field, rows] of Object.entries({
      bits: (vectors.toArray() as number[][]).map(packed),
      bytes: quantize(vectors, 'int8').codes.toArray() as number[][],
    })) {
      const operations = JSON.stringify(feed.map(({ put, fields }) => ({ put, fields: { [field]: fields[field] } })));
      const { documents, error } = await java.ask('feed', `tensor<int8>(x[${rows[0].length}])`, field, operations);
      assert.equal(error, undefined);
      assert.deepEqual(
        documents.map(({ binary }) => decodeBinary(Buffer.from(binary, 'base64')).values.toArray()),
        rows,
      );
    }
  });

  it('serves the same results, and answers while it is busy', async (t) => {
    const command = commandOf('serve', ['--index', index, '--port', 0]);
    const server = spawn(process.execPath, command, { cwd: ROOT, stdio: ['ignore', 'pipe', 'inherit'] });
    t.after(() => server.kill());
    const { value: line } = await createInterface({ input: server.stdout })[Symbol.asyncIterator]().next();
    const get = async (path: string) => (await fetch(line.replace('Listening on ', '') + path)).json();
    const search = async (query: string): Promise<string[]> =>
      (await get(`/search?q=${encodeURIComponent(query)}`)).map(({ text }) => text);
    assert.deepEqual(await Promise.all(queries.map(search)), printed);
    assert.match((await get('/search')).error, /q=/);

    // A server that searched on its event loop could answer only between searches, with none waiting.
    let [busy, mostWaiting] = [true, 0];
    const long = Array.from({ length: 8 }, () => search(passages.slice(0, 10).join(' ')));
    const done = Promise.all(long).finally(() => (busy = false));
    while (busy && mostWaiting < 3) mostWaiting = (await get('/health')).backlog;
    await done;
    assert.ok(mostWaiting >= 3);
  });
});

it('fine-tunes the last layers into a checkpoint with which PyTorch is as accurate', async (t) => {
  const checkpoint = join(folder, 'tuned.safetensors');
  const output = await run('fine-tune', '--model', model, '--steps', STEPS, '--checkpoint', checkpoint);
  const heldOut = nouns(6400).filter((_, at) => at % 25 === 0);
  const { changed, unexpected, classes } = await torch(
    'classify',
    model,
    checkpoint,
    heldOut.map(({ text }) => text),
    24,
  );
  assert.deepEqual(unexpected, []);
  assert.equal(changed.length, 2 * 16);
  for (const name of changed) assert.match(name, /^encoder\.layer\.[45]\./);

  const accuracy = heldOut.filter(({ category }, at) => category === classes[at]).length / heldOut.length;
  t.diagnostic(`accuracy ${accuracy}`);
  // The commonest category is 14% of the nouns.
  assert.ok(accuracy > LEAST_ACCURACY, `${accuracy}`);
  assert.ok(Math.abs(accuracy - figureIn(output, 'accuracy')) < 0.02, output);
});
