/**
 * The driver for many rows. A block of the right operand is packed into panels that stay in one core's cache. Strips of
 * the left operand, small enough for the first-level cache, then pass over them one register tile at a time.
 */
import { clamp, greatestCommonDivisor, roundUp, times } from '../../core/numbers.js';
import type { Value } from '../../ir/nodes.js';
import type { Target, Tile } from '../../ir/target.js';
import { INTERLEAVED_ROWS, matrixName, spanOf, type PackedMatrix } from '../quantize/reader.js';
import { ContractionContext, type BlockSize, type Factor, type Source } from './context.js';
import type { Driver } from './driver.js';
import type { PackedMicrokernel, WordMicrokernel } from './microkernels.js';
import {
  inLines,
  LINE_BYTES,
  LINE_PITCH,
  packedOperands,
  plainOperands,
  WIDEST_BLOCK,
  type DepthBlock,
  type Panels,
  type TiledOperands,
} from './panels.js';
import { chooseTile, multiplyTile, withSize, type TileOperands } from './tile.js';
import { copyTransposed, isStoredAsWords, packAcross, packAlong } from './words.js';

const PANELS_BYTES = 1 << 19;
const SUMS_BYTES = 1 << 20;
/** A left factor that runs across is transposed in squares, so its strips are a multiple of every tile and vector. */
const ACROSS_STRIP = 48;
/** The left operand's rows should stay in cache while narrow panels of packed rows pass. */
const MOST_ROWS_FOR_PACKED = 192;
/** Rows that lie a multiple of this apart share sets of the first-level cache. Copying them pays if they are read often. */
const [CACHE_WAY, MOST_PANELS_OVER_ONE_SET] = [4096, 2];

interface Tiling extends Tile {
  /** The sizes that edges may use, each of which costs code. The whole tile's come last. */
  readonly heights: readonly number[];
  readonly widths: readonly number[];
  /** Whether the left operand comes from memory, and not from a cache that it was just written to. */
  readonly prefetchesLeft: boolean;
}

/** A tile's height of rows, as they pass over the panels. */
interface Strip {
  readonly row: Value;
  readonly lines: Pick<TileOperands, 'left' | 'leftPitch' | 'next'>;
  /** The sums of earlier depth blocks, and where those that include this one go. */
  readonly previous: Value;
  readonly destination: Value;
  /** Tiles ahead of this column take their sums straight from the registers to the output. */
  readonly finishedColumns?: Value;
}

function packLeft(
  { leftWords: w }: TiledOperands,
  source: Source,
  strip: Value,
  rows: Value,
  elements: Value,
  tileRows: number,
): void {
  const { b, lanes, wordBytes, microkernel } = w;
  const offset = microkernel.leftOffset;
  if (source.runs === 'along') return packAlong(w, source, tileRows, rows, elements, { at: inLines(w, strip), offset });
  const [untransposed, pitch] = [b.reserve(ACROSS_STRIP * LINE_BYTES), ACROSS_STRIP * wordBytes];
  const at = (row: Value, word: Value): Value => b.advance(b.advance(untransposed, word, pitch), row, wordBytes);
  packAcross(w, source, rows, elements, { at, offset });
  b.loop(0, b.ceilDiv(elements, microkernel.stepSize), lanes, (word) =>
    b.loop(0, rows, lanes, (row) => copyTransposed(w, at(row, word), pitch, inLines(w, strip)(row, word), LINE_PITCH)),
  );
}

/** Gives the address of what each column's sums start at: minus what the left operand's offset will add to them. */
function cancelOffset(c: ContractionContext, panels: Panels, steps: Value, offset: number): Value {
  const { b, wordType } = c;
  const { vectorBytes } = b.target;
  const initialSums = b.reserve(WIDEST_BLOCK * c.wordBytes);
  b.loop(0, c.columns, panels.vectors * c.lanes, (column) => {
    const panel = panels.at(column, 0);
    const zeros = times(panels.vectors, () => c.zero());
    const excess = b.fold(panel, b.advance(panel, steps, panels.pitch), panels.pitch, zeros, (at, sums) => {
      const right = (vector: number): Value => b.load(b.add(at, vector * vectorBytes), wordType);
      return c.microkernel.add(b, { left: () => b.constant(wordType, offset), right }, [sums])[0];
    });
    excess.forEach((sum, v) =>
      b.store(b.add(b.advance(initialSums, column, c.wordBytes), v * vectorBytes), b.sub(0, sum)),
    );
  });
  return initialSums;
}

function buildBlock(c: ContractionContext, operands: TiledOperands, tile: Tiling): void {
  const { b, lanes, wordBytes, sumType, microkernel } = c;
  const { vectorBytes } = b.target;
  const [panelColumns, pitch] = [tile.vectors * lanes, tile.vectors * vectorBytes];
  const stripRows = c.layout.left.runs === 'along' ? tile.rows : ACROSS_STRIP;

  const allPanels = b.reserve(PANELS_BYTES + (lanes + 1) * WIDEST_BLOCK * wordBytes);
  const strip = b.reserve(stripRows * LINE_PITCH);
  const partialSums = b.reserve(SUMS_BYTES);
  const finishedSums = b.reserve(tile.rows * WIDEST_BLOCK * wordBytes);
  const sumsPitch = b.mul(b.ceilDiv(c.columns, panelColumns), pitch);
  const finishesTiles = c.hasShortEpilogue(operands.norms);

  c.forDepthBlocks((start, depth, is) => {
    const block: DepthBlock = { start, depth, is, steps: b.ceilDiv(depth, microkernel.stepSize) };
    const panelBytes = b.mul(b.add(b.operand('int', operands.panelWords(block)), 1), pitch);
    const panels: Panels = {
      vectors: tile.vectors,
      pitch,
      at(column, word) {
        const [panel, within] = b.divRem(column, panelColumns);
        return b.add(
          b.advance(b.advance(allPanels, panel, panelBytes), within, wordBytes),
          b.mul(b.operand('int', word), pitch),
        );
      },
    };
    operands.packRight(block, panels);
    const initialSums =
      microkernel.leftOffset === undefined ? undefined : cancelOffset(c, panels, block.steps, microkernel.leftOffset);

    function sumTile({ rows, vectors }: Tile, strip: Strip, column: Value): void {
      const columnOffset = b.mul(column, wordBytes);
      const initial = times(rows * vectors, (at) =>
        initialSums ? b.load(b.add(b.add(initialSums, columnOffset), (at % vectors) * vectorBytes), sumType) : c.zero(),
      );
      const panel = { right: panels.at(column, 0), rightPitch: pitch, steps: block.steps };
      const own = multiplyTile(c, { rows, vectors }, { ...strip.lines, ...panel }, initial);
      const eachSum = <T>(base: Value, visit: (address: Value, at: number) => T): T[] => {
        let start = b.add(base, columnOffset);
        return times(rows * vectors, (at) => {
          if (at > 0 && at % vectors === 0) start = b.add(start, sumsPitch);
          return visit(b.add(start, (at % vectors) * vectorBytes), at);
        });
      };
      const sums = b.changeIf(b.xor(is.first, 1), own, (sofar) =>
        eachSum(strip.previous, (address, at) => b.add(sofar[at], b.load(address, sumType))),
      );
      const keep = (): unknown => eachSum(strip.destination, (address, at) => b.store(address, sums[at]));
      if (!strip.finishedColumns || rows < tile.rows || vectors < tile.vectors) return void keep();
      // These stores may miss the cache, but the next tile does not wait for them.
      const finish = (): void => {
        for (let row = 0; row < rows; row++) {
          const finishVector = c.rowFinisher(b.add(strip.row, row), operands.norms);
          for (let v = 0; v < vectors; v++) finishVector(b.add(column, v * lanes), b.bitsOf(sums[row * vectors + v]));
        }
      };
      b.when(b.lt(column, strip.finishedColumns), finish, keep);
    }

    const [firstElement, elements] = [start, depth].map(operands.leftElements);
    b.loop(0, c.rows, stripRows, (stripStart) => {
      const rowsInStrip = b.min(b.sub(c.rows, stripStart), stripRows);
      const source = c.left(stripStart, firstElement);
      const pack = (): void => packLeft(operands, source, strip, rowsInStrip, elements, tile.rows);
      // Whole words of a whole tile's rows are read where they are.
      const { stepSize } = operands.leftWords.microkernel;
      const readable = isStoredAsWords(operands.leftWords, source) && !initialSums && !b.target.tuning.costlyLoops;
      const fillsTile = (): Value =>
        tile.heights.map((height) => b.eq(rowsInStrip, height)).reduce((x, y) => b.or(x, y));
      const evictsItself = (): Value =>
        b.and(b.eq(b.and(source.pitch, CACHE_WAY - 1), 0), b.lt(MOST_PANELS_OVER_ONE_SET * panelColumns, c.columns));
      const hasWholeWords = (): Value => b.eq(b.roundDown(elements, stepSize), elements);
      const inPlace = readable && b.and(b.and(fillsTile(), hasWholeWords()), b.xor(evictsItself(), 1));
      if (inPlace) b.when(b.eq(inPlace, 0), pack);
      else pack();
      b.loop(0, rowsInStrip, tile.rows, (rowInStrip) => {
        const row = b.add(stripStart, rowInStrip);
        const rowsLeft = b.min(b.sub(rowsInStrip, rowInStrip), tile.rows);
        const lines = {
          left: inPlace ? b.select(inPlace, source.address, strip) : b.advance(strip, rowInStrip, LINE_PITCH),
          leftPitch: inPlace ? b.select(inPlace, source.pitch, LINE_PITCH) : LINE_PITCH,
          next:
            tile.prefetchesLeft && source.runs === 'along'
              ? { ...source, address: b.advance(source.address, source.pitch, tile.rows) }
              : undefined,
        };
        const previous = b.advance(partialSums, row, sumsPitch);
        const destination = b.select(is.last, finishedSums, previous);
        const finishedColumns = finishesTiles
          ? b.select(b.and(is.last, b.eq(rowsLeft, tile.rows)), b.roundDown(c.columns, panelColumns), 0)
          : undefined;
        b.loop(0, c.columns, panelColumns, (column) => {
          if (b.target.controlsCache && (!finishesTiles || c.layout.extras.length > 0))
            b.when(is.last, () => c.prefetchEpilogue(row, rowsLeft, column, panelColumns, !finishesTiles));
          withSize(b, tile.heights, rowsLeft, (rows) =>
            withSize(b, tile.widths, b.ceilDiv(b.sub(c.columns, column), lanes), (vectors) =>
              sumTile({ rows, vectors }, { row, lines, previous, destination, finishedColumns }, column),
            ),
          );
        });
        const finished = { sums: finishedSums, pitch: sumsPitch, norms: operands.norms };
        const hasMore = finishedColumns ? b.and(is.last, b.lt(finishedColumns, c.columns)) : is.last;
        b.when(hasMore, () => c.finishRows(row, rowsLeft, finished, finishedColumns));
      });
    });
  });
}

/**
 * The most words to sum at a time. With few rows, reading the right factor is most of the cost, and where its long
 * runs go across, a shallow block reads more of each.
 */
function deepestWords(right: Factor, rows: number, columns: number): number {
  if (right.runs === 'along' || columns < 256 || rows > 128) return Infinity;
  return rows > 16 ? 128 : 32;
}

const roundDown = (value: number, multiple: number): number => Math.floor(value / multiple) * multiple;

export function tiledDriver(
  target: Target,
  microkernel: WordMicrokernel,
  right: Factor,
  rows: number,
  columns: number,
): Driver {
  const { stepSize } = microkernel;
  const wordBytes = microkernel.sum.bits / 8;
  const lanes = target.vectorBytes / wordBytes;
  const tile = chooseTile(target, Math.ceil(columns / lanes));
  const tiling = {
    ...tile,
    heights: [tile.rows / 2, tile.rows],
    widths: times(tile.vectors, (v) => v + 1),
    prefetchesLeft: true,
  };
  const multiples = { rows: tile.rows, columns: tile.vectors * lanes };
  return {
    name: `tiled${tile.rows}x${tile.vectors}.${microkernel.name}.${right.runs}:${right.format.name}`,
    build: (b, layout) =>
      ContractionContext.forBlocks(b, layout, microkernel, (c) => buildBlock(c, plainOperands(c, right), tiling)),
    multiples,
    stagingBytes: 1 << 24,
    largestBlock({ depth: fullDepth }): BlockSize {
      const deepest = Math.min(LINE_BYTES / wordBytes, deepestWords(right, rows, columns)) * stepSize;
      const depth = roundUp(fullDepth / Math.ceil(fullDepth / deepest), lanes * stepSize);
      const panelsBytes = Math.min(target.tuning.cacheBytes / 2, PANELS_BYTES);
      // A short depth leaves room for wide blocks, whose long rows of output are the faster to write.
      const fitting = panelsBytes / ((depth / stepSize) * wordBytes);
      const widest = roundDown(clamp(fitting, multiples.columns, WIDEST_BLOCK), multiples.columns);
      const tallest = depth >= fullDepth ? Infinity : roundDown(SUMS_BYTES / (widest * wordBytes), tile.rows);
      return { rows: tallest, columns: widest, depth };
    },
  };
}

/** Packed rows are unpacked a panel at a time, which stays in the first-level cache. */
export function tiledPackedDriver(
  target: Target,
  microkernel: PackedMicrokernel,
  matrix: PackedMatrix,
  rows: number,
  masksLastWord: boolean,
): Driver {
  const { stepSize, leftWords, hasPartials } = microkernel;
  const whole = hasPartials ? target.tuning.tileWithPartials : chooseTile(target, Infinity);
  const tile = { rows: rows <= 2 ? rows : whole.rows, vectors: whole.vectors };
  const heights = rows <= 2 ? [rows] : [...new Set([1, tile.rows / 2, tile.rows])];
  const tiling = { ...tile, heights, widths: [tile.vectors], prefetchesLeft: false };
  const span = spanOf(matrix, stepSize === 1 || (512 / stepSize) * leftWords > LINE_BYTES / 4 ? 256 : 512);
  const panelColumns = (tile.vectors * target.vectorBytes) / 4;
  // A block is whole panels, and whole sets of a prepared weight's rows.
  const shared = greatestCommonDivisor(panelColumns, INTERLEAVED_ROWS);
  const multiples = { rows: tile.rows, columns: (panelColumns * INTERLEAVED_ROWS) / shared };
  // Where strips are copied, that must be shared by more columns.
  const columns = target.tuning.costlyLoops ? 4 * multiples.columns : multiples.columns;
  return {
    name: `tiled${tile.rows}x${heights.length}x${tile.vectors}.${microkernel.name}.${matrixName(matrix)}${masksLastWord ? '.ragged' : ''}`,
    build: (b, layout) =>
      ContractionContext.forBlocks(b, layout, microkernel, (c) =>
        buildBlock(c, packedOperands(c, matrix, span, masksLastWord), tiling),
      ),
    multiples,
    stagingBytes: rows <= 2 ? 1 << 19 : 1 << 23,
    largestBlock: () => ({ rows: MOST_ROWS_FOR_PACKED, columns, depth: span }),
  };
}
