import type { Format } from '../../formats/format.js';
import type { Target } from '../../ir/target.js';
import { clamp, product, roundUp } from '../../support/numbers.js';
import { nameTerms, termsUnder, type Term } from '../fused/terms.js';
import { mergeAxes, type Chunking, type Job } from '../job.js';
import { broadcastStrides, regionOf, type View } from '../view.js';
import { chooseArithmetic, plainArithmetic } from './arithmetic.js';
import { blockScalars, type Factor, type ProductLayout } from './context.js';
import type { Method } from './method.js';
import { isThin, thinMethod } from './thin.js';
import { tiledMethod } from './tiled.js';

/**
 * Non-empty matrices, or stacks of them that broadcast to the output's. Each factor has a unit stride on one of its
 * last two axes, a thin left one on the last; the output and the result's inputs have one, or 0, on the last. No format is packed.
 */
export interface ProductOperands {
  readonly left: View;
  readonly right: View;
  readonly output: View;
  /** The format that products are summed in. */
  readonly sum: Format;
  /** What to write, as a function of the sums. Its inputs have the output's shape. */
  readonly result: Term;
}

/** Below this many multiply-adds a chunk is not worth waking a thread for. */
const SMALLEST_CHUNK = 1 << 20;
/** Reading an element of the right factor costs about as much as multiplying it by this many rows. */
const READING_COST = 8;

/** Whether consecutive indices of an axis, counted from the end, are consecutive in memory. */
export function isUnit({ shape, strides }: View, fromEnd: number): boolean {
  return shape.at(fromEnd) === 1 || strides.at(fromEnd) === 1;
}

function factorOf(view: View, depthAxis: number): Factor {
  const lineAxis = -3 - depthAxis;
  const along =
    isUnit(view, depthAxis) && (view.shape.at(depthAxis)! > 1 || depthAxis === -1 || !isUnit(view, lineAxis));
  return { format: view.format, runs: along ? 'along' : 'across' };
}

/** Whether so many rows times a right factor take the kernels that read it in place. */
export function hasThinKernel(target: Target, rows: number, right: View): boolean {
  return isThin(target, rows, right.shape.at(-2)!, factorOf(right, -2));
}

function chooseMethod(
  target: Target,
  left: Factor,
  right: Factor,
  sum: Format,
  [rows, columns]: number[],
  thin: boolean,
): Method {
  const arithmetic = chooseArithmetic(target, left.format, right.format, sum, !thin);
  if (!thin) return tiledMethod(target, arithmetic, right, rows, columns);
  return thinMethod(target, right.runs === 'along' ? arithmetic : plainArithmetic(sum), rows, right);
}

/** Cuts the output into blocks that the threads can share evenly. The cut does not affect any sum. */
function planBlocks(method: Method, shape: readonly number[], threads: number): Chunking {
  const [rows, columns, depth] = shape.slice(-3);
  const batches = product(shape.slice(0, -3));
  const largest = method.largestBlocks({ rows, columns, depth });
  const work = batches * (rows + READING_COST) * columns * depth;
  const busy = clamp(Math.floor(work / SMALLEST_CHUNK), 1, threads);

  let [down, across] = [Math.max(Math.ceil(rows / largest.rows), 1), Math.ceil(columns / largest.columns)];
  for (;;) {
    const block = {
      rows: roundUp(rows / down, method.multiples.rows),
      columns: roundUp(columns / across, method.multiples.columns),
      depth: largest.depth,
    };
    const chunks = batches * Math.ceil(rows / block.rows) * Math.ceil(columns / block.columns);
    const [tall, wide] = [block.rows > method.multiples.rows, block.columns > method.multiples.columns];
    const even = chunks / roundUp(chunks, busy) > 0.9;
    if (even || !(tall || wide)) return { chunks, scalars: blockScalars(block) };
    if (tall && (!wide || block.rows > block.columns)) down++;
    else across++;
  }
}

export function productJob(target: Target, { left, right, output, sum, result }: ProductOperands): Job {
  const rank = output.shape.length;
  const terms = termsUnder([result]);
  const inputs = terms.filter((term) => term.kind === 'input');
  const [rows, columns] = output.shape.slice(-2);
  /** A view's strides over `[...batch, rows, columns, depth]`, given which of its two last axes each of those is. */
  const spread = (view: View, axes: readonly (0 | 1 | undefined)[]): number[] => {
    const strides = broadcastStrides(view, rank);
    return [...strides.slice(0, -2), ...axes.map((axis) => (axis === undefined ? 0 : strides[rank - 2 + axis]))];
  };
  const { shape, regions } = mergeAxes(
    [...output.shape, left.shape.at(-1)!],
    [
      regionOf(left, spread(left, [0, undefined, 1]), 'read'),
      regionOf(right, spread(right, [undefined, 1, 0]), 'read'),
      regionOf(output, spread(output, [0, 1, undefined]), 'written'),
      ...inputs.map(({ view }) => regionOf(view, spread(view, [0, 1, undefined]), 'read')),
    ],
    3,
  );
  const batchRank = shape.length - 3;
  const factors = { left: factorOf(left, -1), right: factorOf(right, -2) };
  const method = chooseMethod(
    target,
    factors.left,
    factors.right,
    sum,
    [rows, columns],
    hasThinKernel(target, rows, right),
  );
  const extras = inputs.map((term, at) => ({ term, repeats: regions[3 + at].strides[batchRank + 1] === 0 }));
  const layout: ProductLayout = {
    ...factors,
    batchRank,
    output: output.format,
    result,
    extras,
    arithmetic: method.arithmetic,
  };
  const factorNames = [layout.left, layout.right].map(({ format, runs }) => `${runs}:${format.name}`);
  const resultName = nameTerms(
    terms,
    (term) => `${term.view.counts ?? ''}${extras[inputs.indexOf(term)].repeats ? 'fixed' : 'unit'}`,
  );
  const multiples = [method.multiples.rows, method.multiples.columns, Infinity];
  return {
    name: `product.${method.name}.${method.arithmetic.name},${factorNames.join()},${resultName}${output.format.name},rank${batchRank}`,
    build: (b) => method.build(b, layout),
    shape,
    regions,
    plan: (piece, threads) => planBlocks(method, piece, threads),
    cut: {
      bytes: method.stagingBytes,
      shared: !method.boundByCopying,
      multiple: (axis) => multiples[axis - batchRank] ?? 1,
    },
  };
}
