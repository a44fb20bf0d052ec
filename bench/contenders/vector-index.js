/** `vector-index.js JOB FOLDER [ARGUMENT]` does one job on an index, and prints its cost. Plain JavaScript, since a loader takes memory. */
import { closeSync, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { randn, search } from '../../dist/index.js';
import { load } from '../../dist/io/index.js';
import { VectorIndex } from '../../dist/search/index.js';

const [job, folder, argument] = process.argv.slice(2);
const [DIMENSIONS, BATCH_ROWS, REPEATS] = [384, 10_000, 21];

const idOf = (row) => `document-${row}`;
const sizes = () => new Map(readdirSync(folder).map((name) => [name, statSync(join(folder, name)).size]));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median, after as many calls again to warm up. */
async function typical(work) {
  const times = [];
  for (let call = 0; call < 2 * REPEATS; call++) times.push(await timed(() => work(call)));
  return median(times.slice(REPEATS));
}

const JOBS = {
  /** The argument is the number of rows, and any options. */
  async make() {
    const { rows, ...options } = JSON.parse(argument);
    const index = await VectorIndex.open(folder, { dimensions: DIMENSIONS, ...options });
    let idBytes = 0;
    for (let first = 0; first < rows; first += BATCH_ROWS) {
      const ids = Array.from({ length: BATCH_ROWS }, (_, at) => idOf(first + at));
      await index.upsert(ids, randn([BATCH_ROWS, DIMENSIONS], { seed: first }));
      idBytes += ids.join('').length;
    }
    await index.close();
    return { idBytes };
  },

  /** The mean, since merges make some saves dearer than others. */
  async add() {
    const index = await VectorIndex.open(folder);
    let [ms, writtenBytes] = [0, 0];
    for (let call = 0; call < 2 * REPEATS; call++) {
      const [before, vector] = [sizes(), randn([1, DIMENSIONS], { seed: index.size })];
      const own = await timed(() => index.upsert([idOf(index.size)], vector).then(() => index.save()));
      if (call < REPEATS) continue;
      ms += own / REPEATS;
      for (const [name, size] of sizes())
        if (!before.has(name) || name === 'manifest.json') writtenBytes += size / REPEATS;
    }
    await index.close();
    return { ms, writtenBytes };
  },

  async open() {
    let index;
    const ms = await timed(async () => (index = await VectorIndex.open(folder)));
    await index.close();
    return { ms, size: index.size };
  },

  /** Into memory of each file's own, as `readFile` does. */
  async read() {
    const kept = [];
    const ms = await timed(() => {
      for (const [name, size] of sizes()) {
        const [file, bytes] = [openSync(join(folder, name)), Buffer.allocUnsafeSlow(size)];
        for (let done = 0; done < size;) done += readSync(file, bytes, done, size - done, done);
        closeSync(file);
        kept.push(bytes);
      }
    });
    return { ms };
  },

  /** Each query is a row, which must come first. */
  async search() {
    const [index, queries] = [await VectorIndex.open(folder), randn([2 * REPEATS, DIMENSIONS], { seed: 0 })];
    const ms = await typical(async (row) => {
      const [best] = await index.search(queries.slice(row, row + 1));
      if (best.id !== idOf(row)) throw new Error(`row ${row} found ${best.id}`);
    });
    await index.close();
    return { ms };
  },

  /** The argument is a file of a corpus and queries, of length 1. */
  async recall() {
    const { corpus, queries } = Object.fromEntries((await load(argument)).tensors);
    const index = await VectorIndex.open(folder, { dimensions: corpus.shape[1] });
    if (index.size === 0) await index.upsert([...Array(corpus.shape[0]).keys()], corpus).then(() => index.save());
    const [truth, hits] = [search(queries, corpus).indices.toArray(), await index.searchMany(queries)];
    const found = hits.flatMap((own, query) => own.filter(({ id }) => truth[query].includes(id)));
    const ms = await typical((row) => index.search(queries.slice(row, row + 1)));
    await index.close();
    return { ms, recall: found.length / truth.flat().length };
  },

  async exact() {
    const { corpus, queries } = Object.fromEntries((await load(argument)).tensors);
    return { ms: await typical((row) => search(queries.slice(row, row + 1), corpus)), recall: 1 };
  },
};

console.log(JSON.stringify({ ...(await JOBS[job]()), peakBytes: 1024 * process.resourceUsage().maxRSS }));
