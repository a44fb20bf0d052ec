import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { searchFile, type Progress, type SearchFileOptions } from '../../src/convert/index.js';
import { tensor, zeros } from '../../src/index.js';
import { CHUNK_ELEMENTS } from '../../src/io/chunks.js';
import { save } from '../../src/io/index.js';
import { folderWith } from '../io/files.js';

const corpus = new File(['id,x,y\neast,1,0\nnorth,0,1\nboth,1,1\n'], 'corpus.csv');

it('searchFile takes its queries from a file or a tensor', async () => {
  const matches = [
    { row: 2, id: 'both', score: 4 },
    { row: 1, id: 'north', score: 3 },
  ];
  const common = { corpus: 'corpus.csv', metric: 'dot', k: 2, notes: [] };
  const fromFile = await searchFile(corpus, new File(['id,x,y\nq,1,3\n'], 'q.csv'), { k: 2 });
  assert.deepEqual(fromFile, { ...common, queries: 'q.csv', results: [{ query: 0, id: 'q', matches }] });
  for (const queries of [tensor([1, 3]), tensor([[1, 3]])])
    assert.deepEqual(await searchFile(corpus, queries, { k: 2 }), { ...common, results: [{ query: 0, matches }] });
});

it('searchFile goes through a corpus in parts, and can be stopped between them', async () => {
  const [path, rows] = [join(folderWith(), 'corpus.npy'), CHUNK_ELEMENTS / 2];
  const values = new Float32Array(4 * rows);
  [values[4 * 5], values[4 * (rows - 1)]] = [1, 2];
  await save(path, tensor(values, { shape: [rows, 4] }));
  const [query, seen, stop] = [tensor([1, 0, 0, 0]), [] as Progress[], new AbortController()];
  const { results } = await searchFile(path, query, { k: 3, onProgress: (each) => seen.push(each) });
  assert.deepEqual(
    results[0].matches.map(({ row }) => row),
    [rows - 1, 5, 0],
  );
  assert.deepEqual(
    seen,
    [8 * rows, 16 * rows].map((done) => ({ stage: 'search', done, total: 16 * rows })),
  );
  const onProgress = () => stop.abort(new Error('enough'));
  await assert.rejects(searchFile(path, query, { signal: stop.signal, onProgress }), /enough/);
});

it('searchFile names what is wrong with its arguments', async () => {
  for (const [queries, options, message] of [
    [tensor([1, 3]), { recall: true }, /unknown option "recall"/],
    [tensor([1, 3]), { k: 0 }, /k must be an integer/],
    [tensor([1, 3]), { queryId: 'id' }, /queryId does nothing without a file of queries/],
    [tensor([1, 3, 5]), {}, /queries must have shape \[2\] or \[rows, 2\]/],
    [zeros([400_000, 2]), {}, /with the option k: 3 would give over 1,000,000 matches/],
    [undefined!, {}, /queries must be a Tensor or a file/],
  ] as const)
    await assert.rejects(searchFile(corpus, queries, options as SearchFileOptions), {
      name: 'DemitensorError',
      message,
    });
});
