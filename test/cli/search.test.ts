import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { times } from '../../src/core/numbers.js';
import { quantize, tensor } from '../../src/index.js';
import { save } from '../../src/io/index.js';
import { build, folderWith } from '../io/files.js';
import { seeded } from '../support/random.js';
import { fails, reportOf, succeeds } from './command.js';

describe('search', { concurrency: 2 }, () => {
  it('merges the slabs of a large corpus: best first, and ties to the lower row', async () => {
    const [random, rows, columns, k] = [seeded(4), 40_000, 64, 30];
    const [corpus, queries] = [rows, 2].map((count) => new Int8Array(count * columns).map(() => random.integer(-1, 1)));
    const folder = folderWith({
      corpus: build([['v', 'I8', [rows, columns], corpus]]),
      queries: build([['q', 'I8', [2, columns], queries]]),
    });
    const expected = times(2, (query) => {
      const own = queries.subarray(query * columns, (query + 1) * columns);
      const all = times(rows, (row) => ({
        row,
        score: own.reduce((sum, x, at) => sum + x * corpus[row * columns + at], 0),
      }));
      return { query, matches: all.sort((a, b) => b.score - a.score).slice(0, k) };
    });
    assert.deepEqual((await reportOf(folder, `search corpus queries -k ${k}`)).results, expected);
  });

  it('prints ids, and gives each input the flags that it takes', async () => {
    const folder = folderWith({
      'docs.jsonl': '{"sku":"a","x":[0,0],"y":[9]}\n{"sku":"b\\u001b","x":[3,4],"y":[9]}\n',
      queries: 'name,u,v\nnear b,3,3\n',
    });
    const flags = '--field x --id sku --query-field= --query-id name --format csv --metric euclidean';
    assert.match(
      await succeeds(folder, `search docs.jsonl queries ${flags}`),
      /^query +rank +row +euclidean +id\nnear b +1 +1 +1 +b\\u001b\nnear b +2 +0 +4\.2426405 +a\n/,
    );
  });

  it('matches the columns of two tables by name', async () => {
    const folder = folderWith({ 'a.csv': 'u,v\n1.5,0.5\n0.5,1.5\n', 'b.csv': 'v,u\n2.5,0.5\n' });
    assert.deepEqual((await reportOf(folder, 'search a.csv b.csv -k 1')).results[0].matches, [{ row: 1, score: 4 }]);
  });

  it('searches a binary corpus by hamming, and asks which of several tensors', async () => {
    const folder = folderWith({ query: build([['q', 'F32', [3], Float32Array.of(5, -5, 5)]]) });
    const rows = tensor([
      [-1, 1, -1],
      [1, -1, -1],
    ]);
    await save(join(folder, 'in'), { bits: quantize(rows, 'binary'), rows });
    const { metric, results } = await reportOf(folder, 'search in query --tensor bits');
    assert.deepEqual(
      [metric, results[0].matches],
      [
        'hamming',
        [
          { row: 1, score: 1 },
          { row: 0, score: 3 },
        ],
      ],
    );
    await fails(folder, 'search in query', /has 2 matrices; choose with --tensor: "bits", "rows"/);
  });

  it('measures recall, in which no query finds itself', async () => {
    // The signs are all the same, so binary gives the lowest rows. By dot, the highest are the true ones.
    const values = Float32Array.from(times(40 * 32, (at) => 1 + Math.floor(at / 32)));
    const folder = folderWith({ in: build([['v', 'F32', [40, 32], values]]) });
    const [own, given] = await Promise.all([
      reportOf(folder, 'search in --recall'),
      succeeds(folder, 'search in in --recall -k 1 --metric euclidean --to binary'),
    ]);
    assert.deepEqual(
      own.formats.map(({ format, byteLength, recall }) => [format, byteLength / 40, recall]),
      [
        ['float32', 128, 1],
        ['float16', 64, 1],
        ['int8', 36, 1],
        // These rows lie along their centre, whose 160 bytes they share.
        ['rq4', 16 + 12 + 4, 1],
        ['rq2', 8 + 12 + 4, 1],
        ['rq1', 4 + 8 + 4, 1],
        ['q4_0', 18, 1],
        ['binary', 4, 0],
        ['binary+int8', 40, 1],
      ],
    );
    assert.ok(own.formats.every(({ queriesPerSecond, secondsPerQuery }) => queriesPerSecond * secondsPerQuery > 0));
    assert.match(own.notes.join(), /no negative values/);
    assert.deepEqual(own.recommended, [
      { recall: 0.9, format: 'rq1' },
      { recall: 0.99, format: 'rq1' },
    ]);
    assert.match(given, /\nUse float32: it is the smallest with a recall@1 of 0\.99 or more on these vectors\.\n$/);
    // Only rows 0 and 1 find a neighbour, which is each other.
    assert.match(given, /40 of them rows of the corpus.*\nbinary +160 B +3\.1% +0\.0500 /s);
  });
});
