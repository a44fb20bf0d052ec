import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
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

export const range = (count: number, first = 0) => Array.from({ length: count }, (_, at) => first + at);
export const rowsOf = (count: number, dimensions: number, seed: number) =>
  randn([count, dimensions], { seed }).toArray() as number[][];

export const sizesIn = (folder: string) =>
  new Map(readdirSync(folder).map((name) => [name, statSync(join(folder, name)).size]));
export const segmentsIn = (folder: string) => readdirSync(folder).filter((name) => name.startsWith('segment-'));

const dot = (a: ArrayLike<number>, b: ArrayLike<number>) => {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at] * b[at];
  return sum;
};

/** In float64, with no help from the library. */
export const SCORES = {
  dot,
  cosine: (a: number[], b: number[]) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b)),
  euclidean: (a: number[], b: number[]) => Math.hypot(...a.map((value, at) => value - b[at])),
};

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
