import assert from 'node:assert/strict';
import { join } from 'node:path';
import { configure, randn, type Tensor } from '../../src/index.js';
import type { VectorIndex } from '../../src/search/index.js';
import { temporaryFolder } from '../package/support.js';

// Idle threads spin, which on such small work only costs time.
configure({ threads: 1 });

const root = temporaryFolder();
let folders = 0;
/** A path where nothing is yet. */
export const newPath = () => join(root, `${folders++}`);

export * from './vectors.js';

/** Rows sorted by topic, that share a long mean as e5's do, and queries from all the topics. */
export function topics(count: number, each: number, dimensions: number): { corpus: Tensor; queries: Tensor } {
  const centres = randn([count, 1, dimensions], { seed: 1 }).add(randn([dimensions], { seed: 2 }).mul(2.5));
  const around = (rows: number, seed: number) =>
    randn([count, rows, dimensions], { seed }).add(centres).reshape([-1, dimensions]).normalize();
  return { corpus: around(each, 3), queries: around(Math.ceil(128 / count), 4) };
}

/** Every row's data, by its id. */
export async function contentsOf(index: VectorIndex) {
  const hits = await index.search(new Float32Array(index.dimensions).fill(1), { k: index.size + 1 });
  assert.equal(hits.length, index.size);
  return new Map(hits.map(({ id, data }) => [id, data]));
}
