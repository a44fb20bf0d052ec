/** Rotated codes as docs/files.md defines them, in doubles and with no fast transform, and rows to try them on. */
import { arange, quantize, randn, tensor } from '../../../src/index.js';
import { SEED } from '../../support/random.js';
import { range } from './numbers.js';

export const LEVELS = { rq1: [1], rq2: [3, 10], rq4: [3, 9, 15, 22, 29, 37, 48, 63] };
/** Of Lloyd and Max's grids for a normal value: the outermost level, and the squared error. */
export const LLOYD_MAX = { rq1: [0.7979, 0.3634], rq2: [1.5104, 0.1175], rq4: [2.7326, 0.0095] };

export const dot = (x: number[], y: number[]) => x.reduce((sum, value, at) => sum + value * y[at], 0);
const isOdd = (bits: number): boolean => bits > 0 && (bits & 1) !== Number(isOdd(bits >> 1));

export function rotated(vector: number[], signs: number[]) {
  const width = vector.length;
  const [size, half] = [2 ** Math.floor(Math.log2(width)), Math.ceil(width / 2)];
  return range(4).reduce((x, round) => {
    const start = round % 2 === 0 ? 0 : width - size;
    const flipped = range(size).map((at) => x[start + at] * (1 - 2 * ((signs[start + at] >> round) & 1)));
    const mixed = range(size).map(
      (row) => flipped.reduce((sum, value, at) => sum + (isOdd(row & at) ? -value : value), 0) / Math.sqrt(size),
    );
    const y = x.toSpliced(start, size, ...mixed);
    if (size === width) return y;
    return y.map((value, at) =>
      at < width - half ? (value + y[at + half]) / Math.SQRT2 : at < half ? value : (y[at - half] - value) / Math.SQRT2,
    );
  }, vector);
}

export function split(vector: number[], centre: number[], signs: number[]) {
  const projection = dot(vector, centre);
  return {
    projection,
    residual: rotated(
      vector.map((value, at) => value - projection * centre[at]),
      signs,
    ),
  };
}

export function levelsIn(dtype: string, bytes: number[], columns: number) {
  const levels = [...LEVELS[dtype].map((level) => -level).reverse(), ...LEVELS[dtype]];
  const bits = Math.log2(levels.length);
  return range(columns).map((at) => levels[(bytes[(at * bits) >> 3] >> ((at * bits) % 8)) & (levels.length - 1)]);
}

export const METRICS = ['dot', 'cosine', 'euclidean'] as const;

/** Rows that share a mean, as e5's do, and whose first columns are the largest, as a Matryoshka model's are. */
export function vectors(rows: number, columns: number, seed = 1, mean = 2) {
  const spread = arange(columns).add(4).div(4).pow(-0.5);
  return randn([rows, columns], { seed })
    .add(randn([columns], { seed: 0 }).mul(mean))
    .mul(spread);
}

/** Rows of every size, with zeros and subnormals. */
export function awkward(rows: number, columns: number) {
  const sizes = tensor(range(rows).map((row) => [[1, 0, 1e-42, 1e-30, 1e30, 3][row % 6]]));
  return vectors(rows, columns, SEED).mul(sizes);
}
export const everything = (x, dtype) => {
  const codes = quantize(x, dtype);
  return [codes, codes.to('float32')];
};
export const bytesOf = (each) => Buffer.from(each.toBytes()).toString('base64');
