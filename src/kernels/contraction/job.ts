/**
 * Every product and every search is a contraction, made of three independent parts: the operands, plain or packed; a
 * microkernel, which the target and the dtypes decide; and an epilogue of fused terms. A driver gives the loops around them.
 */
import { clamp, product, roundUp } from '../../core/numbers.js';
import { INT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import type { Target } from '../../ir/target.js';
import { nameTerms, termsUnder, type Term } from '../fused/terms.js';
import { mergeAxes, type Chunking, type Job, type Region } from '../job.js';
import { matrixAxes, matrixRegions, type PackedMatrix } from '../quantize/reader.js';
import { broadcastStrides, regionOf, type View } from '../view.js';
import { placeOfRight, SCALARS, type ContractionLayout, type Factor } from './context.js';
import type { Driver } from './driver.js';
import { gemvDriver, isGemv } from './gemv.js';
import { chooseMicrokernel, plainMicrokernel, type PackedMicrokernel } from './microkernels.js';
import { canStream, streamingDriver } from './streaming.js';
import { tiledDriver, tiledPackedDriver } from './tiled.js';

/** Non-empty, and in no packed format. The output and the epilogue's inputs have a stride of 1, or 0, on the last axis. */
export interface Contraction {
  readonly left: View;
  readonly output: View;
  /** The epilogue: what to write, as a function of the sums. Its inputs have the output's shape. */
  readonly result: Term;
}

/** Matrices, or stacks of them that broadcast to the output's. Each has a unit stride on one of its last two axes; in a GEMV the left has it on the last. */
export interface ProductOperands extends Contraction {
  readonly right: View;
  /** The format that products are summed in. */
  readonly sum: Format;
}

/** The left operand is consecutive rows of the microkernel's words, and each packed row gives a column of the output. */
export interface PackedOperands extends Contraction {
  readonly right: PackedMatrix;
  readonly microkernel: PackedMicrokernel;
  /** The bits of a row's last word that count, where it is compared bit by bit and some do not. */
  readonly lastBits?: number;
}

/** Below this many multiply-adds a chunk is not worth waking a thread for. */
const SMALLEST_CHUNK = 1 << 20;
/** Reading an element of the right operand costs about as much as multiplying it by this many rows. */
const READING_COST = 8;
/** Narrow blocks are handed out in runs, so that each thread reads on where it was and has prefetched. */
const MOST_CHUNKS_PER_THREAD = 16;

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

/** Whether a product of `rows` rows and this right operand reads it in place. */
export function hasGemvKernel(target: Target, rows: number, right: View): boolean {
  return isGemv(target, rows, right.shape.at(-2)!, factorOf(right, -2));
}

function chooseDriver(target: Target, operands: ProductOperands | PackedOperands): Driver {
  const [rows, columns] = operands.output.shape.slice(-2);
  if ('microkernel' in operands) {
    const { microkernel, right, lastBits } = operands;
    return lastBits === undefined && canStream(right, rows)
      ? streamingDriver(microkernel, right, rows)
      : tiledPackedDriver(target, microkernel, right, rows, lastBits !== undefined);
  }
  const { left, right, sum } = operands;
  const [factor, gemv] = [factorOf(right, -2), hasGemvKernel(target, rows, right)];
  const microkernel = chooseMicrokernel(target, left.format, right.format, sum, !gemv);
  if (!gemv) return tiledDriver(target, microkernel, factor, rows, columns);
  return gemvDriver(target, factor.runs === 'along' ? microkernel : plainMicrokernel(sum), factor, rows);
}

/** Cuts the output into blocks that the threads can share evenly. The cut does not affect any sum. */
function planBlocks(
  driver: Driver,
  outputShape: readonly number[],
  depth: number,
  lastBits: number,
  threads: number,
): Chunking {
  const [rows, columns] = outputShape.slice(-2);
  const { multiples } = driver;
  const batches = product(outputShape.slice(0, -2));
  const largest = driver.largestBlock({ rows, columns, depth });
  const worthwhile = Math.max(Math.floor((batches * (rows + READING_COST) * columns * depth) / SMALLEST_CHUNK), 1);
  const busy = Math.min(worthwhile, threads);

  let [down, across] = [Math.max(Math.ceil(rows / largest.rows), 1), Math.ceil(columns / largest.columns)];
  for (;;) {
    const block = { rows: roundUp(rows / down, multiples.rows), columns: roundUp(columns / across, multiples.columns) };
    const blocks = batches * Math.ceil(rows / block.rows) * Math.ceil(columns / block.columns);
    const [tall, wide] = [block.rows > multiples.rows, block.columns > multiples.columns];
    const even = blocks / roundUp(blocks, busy) > 0.9 || (!wide && across >= 4 * busy);
    if (even || !(tall || wide)) {
      const blocksInChunk = Math.ceil(
        blocks / (busy === 1 ? 1 : busy * clamp(Math.floor(worthwhile / busy), 1, MOST_CHUNKS_PER_THREAD)),
      );
      const scalars = { ...block, depth: largest.depth, wholeDepth: depth, blocks, blocksInChunk, lastBits };
      return { chunks: Math.ceil(blocks / blocksInChunk), scalars: SCALARS.map((name) => scalars[name]) };
    }
    if (tall && (!wide || block.rows > block.columns)) down++;
    else across++;
  }
}

export function contractionJob(target: Target, operands: ProductOperands | PackedOperands): Job {
  const { left, output, result } = operands;
  const packed = 'microkernel' in operands ? operands : undefined;
  const ownAxes = packed ? matrixAxes(packed.right) : [];
  const terms = termsUnder([result]);
  const inputs = terms.filter((term) => term.kind === 'input');
  /** A view over `[...batch, rows, columns, depth]`, given which of its two last axes each of those is. */
  const spread = (view: View, axes: readonly (0 | 1 | undefined)[], use: Region['use'] = 'read'): Region => {
    const strides = broadcastStrides(view, output.shape.length);
    const own = axes.map((axis) => (axis === undefined ? 0 : strides.at(axis - 2)!));
    return regionOf(view, [...strides.slice(0, -2), ...own, ...ownAxes.map(() => 0)], use);
  };
  const { shape, regions } = mergeAxes(
    [...output.shape, left.shape.at(-1)!, ...ownAxes],
    [
      spread(left, [0, undefined, 1]),
      spread(output, [0, 1, undefined], 'written'),
      ...inputs.map(({ view }) => spread(view, [0, 1, undefined])),
      ...(packed ? [] : [spread(operands.right as View, [undefined, 1, 0])]),
    ],
    3 + ownAxes.length,
  );
  const batchRank = shape.length - 3 - ownAxes.length;
  const extras = inputs.map((term, at) => ({ term, repeats: regions[2 + at].strides[batchRank + 1] === 0 }));
  if (packed) regions.push(...matrixRegions(packed.right, placeOfRight({ batchRank, extras })));
  const layout: ContractionLayout = {
    batchRank,
    rank: shape.length,
    regionCount: regions.length,
    left: packed ? { format: INT32, runs: 'along' } : factorOf(left, -1),
    output: output.format,
    epilogue: result,
    extras,
  };
  const driver = chooseDriver(target, operands);
  const epilogueName = nameTerms(
    terms,
    (term) => `${term.view.counts ?? ''}${extras[inputs.indexOf(term)].repeats ? 'fixed' : 'unit'}`,
  );
  const depth = packed ? packed.right.columns : left.shape.at(-1)!;
  const multiples = [driver.multiples.rows, driver.multiples.columns];
  return {
    name: `product.${driver.name},${layout.left.runs}:${layout.left.format.name},${epilogueName}${output.format.name},rank${batchRank}`,
    build: (b) => driver.build(b, layout),
    shape,
    regions,
    plan: (box, threads) => planBlocks(driver, box.slice(0, batchRank + 2), depth, packed?.lastBits ?? 0, threads),
    cut: {
      bytes: driver.stagingBytes,
      shared: !driver.boundByCopying,
      multiple: (axis) => (axis < batchRank ? 1 : (multiples[axis - batchRank] ?? Infinity)),
    },
  };
}
