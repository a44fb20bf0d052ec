import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, it } from 'node:test';
import { quantize, randn, search, type Tensor } from '../../src/index.js';
import { load } from '../../src/io/index.js';
import { VectorIndex, type IndexOptions } from '../../src/search/index.js';
import { newPath, range, rowsOf, SCORES, topics } from './support.js';

async function filled(options: IndexOptions, corpus: Tensor, step = corpus.shape[0]) {
  const [rows, dimensions] = corpus.shape;
  const index = VectorIndex.inMemory({ dimensions, ...options });
  for (let first = 0; first < rows; first += step) {
    const some = corpus.slice(first, first + step);
    await index.upsert(range(some.shape[0], first), some);
  }
  return index;
}

describe('recall', () => {
  const { corpus, queries } = topics(12, 700, 96);
  const truth = search(queries, corpus, { metric: 'cosine' }).indices.toArray() as number[][];
  const recallOf = (found: unknown[][]) =>
    truth.flatMap((rows, query) => rows.filter((row) => found[query].includes(row))).length / truth.flat().length;
  const recallIn = async (index: VectorIndex, options = {}) =>
    recallOf((await index.searchMany(queries, options)).map((hits) => hits.map(({ id }) => id)));

  for (const dtype of ['rq1', 'rq4']) {
    it(`is 0.99 with ${dtype} and the finer copy, and less with a short shortlist`, async () => {
      const index = await filled({ dtype }, corpus);
      assert.ok((await recallIn(index)) >= 0.99);
      assert.ok((await recallIn(index, { shortlist: 10 })) < 0.95);
    });
  }

  it('of the codes alone is that of one centre for all rows, though they arrive a few at a time and by topic', async () => {
    const atOnce = recallOf(
      search(queries, quantize(corpus, 'rq2'), { metric: 'cosine' }).indices.toArray() as number[][],
    );
    const like = quantize(corpus.slice(0, 7), 'rq2');
    const spoilt = recallOf(
      search(queries, quantize(corpus, 'rq2', { like }), { metric: 'cosine' }).indices.toArray() as number[][],
    );
    assert.ok(spoilt < atOnce - 0.04, `the first rows give ${spoilt}, and all ${atOnce}`);
    for (const step of [7, corpus.shape[0]]) {
      const recall = await recallIn(await filled({ dtype: 'rq2', rescore: false }, corpus, step));
      assert.ok(recall > atOnce - 0.03, `${recall} with ${step} at a time, against ${atOnce}`);
    }
  });

  it('holds where hundreds of rows are too alike for the codes to tell apart', async () => {
    const [query] = rowsOf(1, 64, 1);
    const alike = rowsOf(600, 64, 2).map((row) => row.map((value, at) => query[at] + 0.03 * value));
    const rows = [...rowsOf(2000, 64, 3), ...alike];
    const index = VectorIndex.inMemory({ dimensions: 64, metric: 'dot', rescore: 'float32' });
    await index.upsert(range(rows.length), rows);
    const best = range(rows.length).sort((a, b) => SCORES.dot(query, rows[b]) - SCORES.dot(query, rows[a]));
    assert.deepEqual(
      (await index.search(query, { k: 3 })).map(({ id }) => id),
      best.slice(0, 3),
    );
  });

  it('holds at magnitudes that float16 lacks', async () => {
    for (const scale of [1e-12, 1e12]) {
      const index = await filled({ metric: 'dot' }, corpus.slice(0, 1100).mul(scale));
      const { vector } = (await index.get(5))!;
      assert.ok(Number(vector.div(scale).sub(corpus.slice(5, 6)).abs().max().item()) < 2e-4);
    }
  });
});

describe('any dtype', () => {
  const corpus = randn([300, 64], { seed: 1 }).mul(20).round();
  const query = randn([64], { seed: 2 });
  const cases = [
    ['bfloat16', 'cosine', corpus],
    ['int16', 'euclidean', corpus],
    ['q4_0', 'dot', quantize(corpus, 'q4_0')],
    ['uint8', 'dot', quantize(corpus, 'uint8')],
    ['binary', 'hamming', quantize(corpus, 'binary')],
  ] as const;
  for (const [dtype, metric, codes] of cases) {
    it(`${dtype} has the scores of search, after a save too`, async () => {
      const folder = newPath();
      const writer = await VectorIndex.open(folder, { dimensions: 64, dtype, metric, rescore: false });
      for (const first of [0, 150]) await writer.upsert(range(150, first), corpus.slice(first, first + 150));
      await writer.close();
      const hits = await (await VectorIndex.open(folder, { readOnly: true })).search(query);
      const expected = search(query, codes, { metric }).scores.toFloat32Array();
      expected.forEach((score, at) => assert.ok(Math.abs(hits[at].score - score) <= 1e-5 * score));
    });
  }
});

describe('in a service', () => {
  const corpus = randn([20_000, 16], { seed: 1 });

  it('lets the event loop turn during a long write, and during many searches at once', async () => {
    // Each step seems to take 2 ms more, however fast the machine is. The clock then stays ahead, since it cannot go back.
    const now = performance.now.bind(performance);
    let [ahead, step] = [0, 2];
    performance.now = () => now() + (ahead += step);
    let turns = 0;
    const count = () => (turns++, (timer = setImmediate(count)));
    let timer = setImmediate(count);
    const turnsIn = async (work: () => Promise<unknown>) => ((turns = 0), await work(), turns);
    try {
      const index = VectorIndex.inMemory({ dimensions: 16, dtype: 'float32' });
      assert.ok((await turnsIn(() => index.upsert(range(20_000), corpus))) > 1);
      const queries = rowsOf(100, 16, 2);
      assert.ok((await turnsIn(() => Promise.all(queries.map((query) => index.search(query))))) > 3);
    } finally {
      step = 0;
      clearImmediate(timer);
    }
  });

  it('calls a filter that keeps most rows on few of them', async () => {
    let calls = 0;
    const hits = await (
      await filled({}, corpus)
    ).search(corpus.slice(8, 9), { filter: ({ id }) => (calls++, id !== 8) });
    assert.ok(hits.length === 10 && hits[0].id !== 8 && calls < 100);
  });

  it('takes writes in the order of their calls, and has a copy of a small one at once', async () => {
    const [index, buffer] = [VectorIndex.inMemory({ dimensions: 2 }), new Float32Array([1, 2])];
    const calls = [
      index.upsert(
        ['a', 'b'],
        [
          [5, 5],
          [6, 6],
        ],
      ),
      index.delete(['a', 'b']),
      index.upsert(['a'], buffer),
    ];
    buffer.fill(NaN);
    assert.deepEqual(await Promise.all(calls), [undefined, 2, undefined]);
    assert.deepEqual([[...index.ids()], (await index.get('a'))!.vector.toArray()], [['a'], [1, 2]]);
  });

  it('tells of progress, and changes nothing if it is stopped', async () => {
    const [index, stop] = [await filled({}, corpus.slice(0, 3)), new AbortController()];
    const seen: unknown[] = [];
    const onProgress = (progress: unknown) => seen.push(progress) === 2 && stop.abort(new Error('enough'));
    await assert.rejects(index.upsert(range(20_000), corpus, { signal: stop.signal, onProgress }), /enough/);
    assert.deepEqual(
      seen,
      [2048, 4096].map((done) => ({ stage: 'rows', done, total: 20_000 })),
    );
    assert.deepEqual([...index.ids()], [0, 1, 2]);
    await assert.rejects(index.search(corpus.slice(0, 1), { signal: stop.signal }), /enough/);
  });

  it('keeps names such as __proto__ as text', async () => {
    const index = VectorIndex.inMemory({ dimensions: 1 });
    const odd = JSON.parse('{"__proto__": "x", "n": 1}');
    await index.upsert(['__proto__', 'constructor'], [[1], [1]], { data: [odd, { n: '1' }] });
    const found = (filter) => index.search([1], { filter }).then((hits) => hits.map(({ id, data }) => [id, data]));
    assert.deepEqual(await found(JSON.parse('{"__proto__": "x"}')), [['__proto__', odd]]);
    assert.deepEqual(await found({ n: '1' }), [['constructor', { n: '1' }]]);
    assert.deepEqual([await found({ toString: null }), await found(['toString'])], [[], []]);
  });
});

describe('export', () => {
  async function small() {
    const index = VectorIndex.inMemory({ dimensions: 2 });
    const data = [{ text: 'a\tb', year: 1999 }, { text: 'gone' }, undefined];
    await index.upsert(
      ['x', 'y', 'z'],
      [
        [1, 0.5],
        [2, 2],
        [-3, 4],
      ],
      { data },
    );
    await index.delete(['y']);
    return index;
  }

  it("writes pgvector's COPY text, with a column for each field", async () => {
    const path = newPath();
    const notes = await (await small()).export(path, { format: 'pgvector' });
    assert.equal(readFileSync(path, 'utf8'), 'x\t[1.0,0.5]\ta\\tb\t1999\nz\t[-3.0,4.0]\t\\N\t\\N\n');
    assert.match(notes.join(), /"id" text, "embedding" vector\(2\), "text" text, "year" bigint/);
  });

  it('numbers a field that has the name of the ids', async () => {
    const [index, path] = [VectorIndex.inMemory({ dimensions: 1 }), `${newPath()}.jsonl`];
    await index.upsert(['a'], [[1]], { data: [{ id: 7 }] });
    await index.export(path);
    assert.equal(readFileSync(path, 'utf8'), '{"id":"a","embedding":[1.0],"id_2":7}\n');
  });

  it('writes a feed for Vespa', async () => {
    const path = `${newPath()}.jsonl`;
    const feed = { vespaType: 'tensor<float>(x[2])', vespaField: 'v', vespaId: 'id:a:b::', vespaPut: true };
    await (await small()).export(path, { ...feed, dropData: true });
    const [first, second] = readFileSync(path, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    assert.deepEqual([first.put, second.put, first.fields.v.values], ['id:a:b::x', 'id:a:b::z', '3F8000003F000000']);
  });

  it('writes the finer copy of rows that have been encoded', async () => {
    const [corpus, path] = [randn([2500, 8], { seed: 1 }).to('float16'), `${newPath()}.safetensors`];
    await (await filled({}, corpus)).export(path);
    const { tensors, ids } = await load(path);
    assert.ok(
      Number(
        tensors
          .get('embedding')!
          .to('float32')
          .sub(corpus.take(ids as number[]))
          .abs()
          .max()
          .item(),
      ) < 1e-6,
    );
    assert.equal(new Set(ids).size, 2500);
  });

  it('drops no data, and merges no ids, unasked', async () => {
    const index = await small();
    await assert.rejects(index.export(`${newPath()}.npz`), /dropData/);
    await index.upsert(
      [7, '7'],
      [
        [1, 1],
        [2, 2],
      ],
    );
    await assert.rejects(index.export(newPath(), { format: 'pgvector' }), /cannot tell the id 7 from "7"/);
  });
});
