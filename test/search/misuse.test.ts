import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { it } from 'node:test';
import { zeros } from '../../src/index.js';
import { VectorIndex } from '../../src/search/index.js';
import { contentsOf, newPath, range, rowsOf } from './support.js';

type Case = [call: () => unknown, code: string, message: RegExp];

async function check(cases: Case[]) {
  for (const [call, code, message] of cases) await assert.rejects(async () => call(), { code, message }, String(call));
}

it('refuses bad rows, wherever they are in a batch, and changes nothing', async () => {
  const index = VectorIndex.inMemory({ dimensions: 2 });
  await index.upsert([0], [[1, 2]], { data: ['old'] });
  const upsert = (ids, vectors, options?) => index.upsert(ids, vectors, options);
  const long = rowsOf(5000, 2, 1);
  const circle: unknown[] = [];
  circle.push(circle);
  await check([
    [() => upsert([0], [[1, 2, 3]]), 'INVALID_SHAPE', /has 2 dimensions, and row 0 has 3/],
    [() => upsert([0, 1, 2], zeros([2, 3])), 'INVALID_SHAPE', /has 2 dimensions.*\[2, 3\]/],
    [() => upsert([0], new Float32Array(3)), 'INVALID_SHAPE', /has 2 dimensions/],
    [() => upsert([0, 1], [[1, 2]]), 'INVALID_SHAPE', /2 ids and 1 vectors/],
    [() => upsert(range(5000), long.with(4999, [1, NaN])), 'INVALID_ARGUMENT', /row 4999 has NaN/],
    [() => upsert([0], [[1e39, 1]]), 'INVALID_ARGUMENT', /finite in float32/],
    [() => upsert([0], [[0, 0]]), 'INVALID_ARGUMENT', /no cosine/],
    [() => upsert(range(5000).with(4999, 3), long), 'INVALID_ARGUMENT', /rows 3 and 4999 have the same id, 3/],
    [() => upsert([NaN], [[1, 2]]), 'INVALID_ARGUMENT', /each id/],
    [() => upsert('a', [[1, 2]]), 'INVALID_ARGUMENT', /the ids/],
    [() => upsert(['é'.repeat(2100)], [[1, 2]]), 'TOO_LARGE', /4096 bytes/],
    [() => upsert([0], [[1, 2]], { data: [] }), 'INVALID_ARGUMENT', /a value for each of 1 rows/],
    [() => upsert([0], [[1, 2]], { data: [{ at: new Date() }] }), 'INVALID_ARGUMENT', /row 0.*Date/],
    [() => upsert([0], [[1, 2]], { data: [[NaN]] }), 'INVALID_ARGUMENT', /row 0.*NaN/],
    [() => upsert([0], [[1, 2]], { data: [circle] }), 'TOO_LARGE', /holds itself/],
    [() => upsert([0], [[1, 2]], { data: ['x'.repeat(1 << 17)] }), 'TOO_LARGE', /131072 bytes/],
    [() => upsert([0], [[1, 2]], { metadata: [1] }), 'UNKNOWN_OPTION', /metadata/],
    [() => index.delete([0, null as never]), 'INVALID_ARGUMENT', /each id/],
  ]);
  assert.deepEqual(await contentsOf(index), new Map([[0, 'old']]));
});

it('refuses values that a plain dtype cannot hold', () =>
  check([
    [
      () => VectorIndex.inMemory({ dimensions: 2, dtype: 'float16' }).upsert([1], [[1, 1e5]]),
      'OVERFLOW',
      /row 0 has 100000 in column 1/,
    ],
    [
      () => VectorIndex.inMemory({ dimensions: 2, dtype: 'int16' }).upsert([1], [[0.5, 1]]),
      'INVALID_ARGUMENT',
      /int16 cannot hold/,
    ],
  ]));

it('refuses bad searches', async () => {
  const index = VectorIndex.inMemory({ dimensions: 2, dtype: 'float32' });
  await index.upsert(['a'], [[1, 2]]);
  const search = (query, options?) => index.search(query, options);
  await check([
    [() => search([1, 2, 3]), 'INVALID_SHAPE', /has 2 dimensions/],
    [() => search(zeros([3, 2])), 'INVALID_SHAPE', /searchMany/],
    [() => search([1, NaN]), 'INVALID_ARGUMENT', /NaN/],
    [() => search([1, 2], { k: -1 }), 'INVALID_ARGUMENT', /k must be/],
    [() => search([1, 2], { shortlist: 50 }), 'INVALID_ARGUMENT', /rescore/],
    [() => search([1, 2], { filter: 'a' }), 'INVALID_ARGUMENT', /filter must be/],
    [() => search([1, 2], { filter: { year: { $gt: 1 } } }), 'INVALID_ARGUMENT', /"year"/],
    [() => search([1, 2], { filter: { tenant: undefined } }), 'INVALID_ARGUMENT', /"tenant"/],
    [() => search([1, 2], { filter: async () => false }), 'INVALID_ARGUMENT', /Promise/],
    [() => index.save(), 'UNSUPPORTED_OPERATION', /in memory/],
    [() => index.close().then(() => search([1, 2])), 'FILE_CLOSED', /after close/],
  ]);
});

it('refuses bad settings, and makes no folder for them', async () => {
  const folder = newPath();
  const open = (options, place = folder) => VectorIndex.open(place, options);
  await check([
    [() => open(undefined), 'FILE_NOT_FOUND', /give dimensions/],
    [() => open({ dimensions: 2, readOnly: true }), 'FILE_NOT_FOUND', /has no index/],
    [() => open({ dimensions: 0 }), 'INVALID_ARGUMENT', /dimensions/],
    [() => open({ dimensions: 2, dtype: 'rq3' }), 'INVALID_ARGUMENT', /rq4/],
    [() => open({ dimensions: 2, dtype: 'q4_0' }), 'INVALID_ARGUMENT', /multiple of 32/],
    [() => open({ dimensions: 2, metric: 'hamming' }), 'INVALID_ARGUMENT', /metric for rq4/],
    [() => open({ dimensions: 2, rescore: 'int8' }), 'INVALID_ARGUMENT', /float16, float32 or false/],
    [() => open({ dimension: 2 }), 'UNKNOWN_OPTION', /dimension/],
    [() => open({ dimensions: 2 }, 'http://127.0.0.1/index'), 'INVALID_ARGUMENT', /new URL/],
  ]);
  assert.ok(!existsSync(folder));
});

it('records its model and settings, and refuses others', async () => {
  const folder = newPath();
  await (await VectorIndex.open(folder, { dimensions: 2 })).close();
  await (await VectorIndex.open(folder, { model: 'e5' })).close();
  const reader = await VectorIndex.open(folder, { readOnly: true });
  assert.deepEqual([reader.model, reader.dtype, reader.metric, reader.rescore], ['e5', 'rq4', 'cosine', 'float16']);
  await check([
    [() => VectorIndex.open(folder, { model: 'MiniLM' }), 'MODEL_MISMATCH', /"e5".*"MiniLM"/],
    [() => VectorIndex.open(folder, { model: 'MiniLM', readOnly: true }), 'MODEL_MISMATCH', /"e5"/],
    [() => VectorIndex.open(folder, { dimensions: 3 }), 'INVALID_ARGUMENT', /dimensions 2, not 3/],
    [() => VectorIndex.open(folder, { rescore: false }), 'INVALID_ARGUMENT', /rescore "float16", not false/],
    [() => reader.upsert([], []), 'READ_ONLY', /upsert/],
    [() => reader.delete([]), 'READ_ONLY', /delete/],
    [() => reader.save(), 'READ_ONLY', /save/],
  ]);
  await (await VectorIndex.open(folder, { dimensions: 2, model: 'e5' })).close();
});
