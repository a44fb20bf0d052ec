import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { randn } from '../../src/index.js';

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
