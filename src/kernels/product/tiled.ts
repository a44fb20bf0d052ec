/**
 * The general product. A chunk packs a block of the right factor into panels that stay in its core's cache. Strips
 * of the left factor, small enough for the first-level cache, then pass over them one register tile at a time.
 */
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { clamp, roundUp, times } from '../../support/numbers.js';
import type { Arithmetic } from './arithmetic.js';
import { ProductContext, type Blocks, type Factor, type ProductLayout, type Source } from './context.js';
import type { Method } from './method.js';
import { chooseTile, multiplyTile, withSize, type Tile, type TileOperands } from './tile.js';
import { copyTransposed, isStoredAsWords, packAcross, packAlong } from './words.js';

/** The most bytes of one line that are packed at a time. */
const LINE_BYTES = 2048;
/** A spare cache line keeps neighbouring lines out of the same cache set. */
const LINE_PITCH = LINE_BYTES + CACHE_LINE;
const PANELS_BYTES = 1 << 19;
const SUMS_BYTES = 1 << 20;
/** A short depth leaves room for wide blocks, whose long rows of output are the faster to write. */
const WIDEST_BLOCK = 4096;
/** A left factor that runs across is transposed in squares, so its strips are a multiple of every tile and vector. */
const ACROSS_STRIP = 48;

function buildTiled(b: Builder, layout: ProductLayout, tile: Tile): void {
  const c = new ProductContext(b, layout);
  const { arithmetic } = layout;
  const { lanes, wordBytes, wordType, sumType } = c;
  const { vectorBytes } = b.target;
  const panelColumns = tile.vectors * lanes;
  const panelPitch = tile.vectors * vectorBytes;
  const stripRows = layout.left.runs === 'along' ? tile.rows : ACROSS_STRIP;

  const panels = b.reserve(PANELS_BYTES + (lanes + 1) * WIDEST_BLOCK * wordBytes);
  const strip = b.reserve(stripRows * LINE_PITCH);
  const untransposed = b.reserve(ACROSS_STRIP * LINE_BYTES);
  const partialSums = b.reserve(SUMS_BYTES);
  const finishedSums = b.reserve(tile.rows * WIDEST_BLOCK * wordBytes);
  const initialSums = b.reserve(WIDEST_BLOCK * wordBytes);
  const sumsPitch = b.mul(b.ceilDiv(c.columns, lanes), vectorBytes);

  c.forDepthBlocks((start, depth, is) => {
    const words = b.ceilDiv(depth, arithmetic.group);
    const panelBytes = b.mul(b.add(b.mul(b.ceilDiv(words, lanes), lanes), 1), panelPitch);
    const inPanels = (column: Value, word: Value | number): Value => {
      const [panel, within] = b.divRem(column, panelColumns);
      return b.add(
        b.advance(b.advance(panels, panel, panelBytes), within, wordBytes),
        b.mul(b.operand('int', word), panelPitch),
      );
    };
    const inLines = (base: Value) => (line: Value, word: Value) =>
      b.advance(b.advance(base, line, LINE_PITCH), word, wordBytes);

    function packRight(): void {
      if (layout.right.runs === 'across')
        return packAcross(c, c.source('right', 0, start), c.columns, depth, { at: inPanels, vectors: tile.vectors });
      b.loop(0, c.columns, lanes, (column) => {
        packAlong(c, c.source('right', column, start), lanes, b.sub(c.columns, column), depth, {
          at: inLines(untransposed),
        });
        const first = inPanels(column, 0);
        b.loop(0, words, lanes, (word) =>
          copyTransposed(
            c,
            b.advance(untransposed, word, wordBytes),
            LINE_PITCH,
            b.advance(first, word, panelPitch),
            panelPitch,
          ),
        );
      });
    }

    function packLeft(source: Source, rows: Value): void {
      const offset = arithmetic.leftOffset;
      if (layout.left.runs === 'along')
        return packAlong(c, source, stripRows, rows, depth, { at: inLines(strip), offset });
      const pitch = ACROSS_STRIP * wordBytes;
      const at = (row: Value, word: Value): Value => b.advance(b.advance(untransposed, word, pitch), row, wordBytes);
      packAcross(c, source, rows, depth, { at, offset });
      b.loop(0, words, lanes, (word) =>
        b.loop(0, rows, lanes, (row) => copyTransposed(c, at(row, word), pitch, inLines(strip)(row, word), LINE_PITCH)),
      );
    }

    /** Starts each column's sums at minus what the left factor's offset will add to them. */
    function cancelOffset(offset: number): void {
      b.loop(0, c.columns, panelColumns, (column) => {
        const panel = inPanels(column, 0);
        const excess = b.fold(
          panel,
          b.advance(panel, words, panelPitch),
          panelPitch,
          times(tile.vectors, () => c.zero()),
          (at, sums) =>
            sums.map((sum, v) =>
              arithmetic.multiplyAdd(
                b,
                sum,
                b.constant(wordType, offset),
                b.load(b.add(at, v * vectorBytes), wordType),
              ),
            ),
        );
        excess.forEach((sum, v) =>
          b.store(b.add(b.advance(initialSums, column, wordBytes), v * vectorBytes), b.sub(0, sum)),
        );
      });
    }

    function sumTile(
      { rows, vectors }: Tile,
      lines: Pick<TileOperands, 'left' | 'leftPitch' | 'next'>,
      column: Value,
      previous: Value,
      destination: Value,
    ): void {
      const columnOffset = b.mul(column, wordBytes);
      const initial = times(rows * vectors, (at) =>
        arithmetic.leftOffset === undefined
          ? c.zero()
          : b.load(b.add(b.add(initialSums, columnOffset), (at % vectors) * vectorBytes), sumType),
      );
      const sums = multiplyTile(
        c,
        { rows, vectors },
        { ...lines, right: inPanels(column, 0), rightPitch: panelPitch, words },
        initial,
      );
      const storeSums = (withPrevious: boolean): void => {
        let offset = columnOffset;
        for (let row = 0; row < rows; row++, offset = b.add(offset, sumsPitch)) {
          const [from, to] = [b.add(previous, offset), b.add(destination, offset)];
          sums.slice(row * vectors, (row + 1) * vectors).forEach((sum, v) => {
            b.store(
              b.add(to, v * vectorBytes),
              withPrevious ? b.add(sum, b.load(b.add(from, v * vectorBytes), sumType)) : sum,
            );
          });
        }
      };
      b.when(
        is.first,
        () => storeSums(false),
        () => storeSums(true),
      );
    }

    packRight();
    if (arithmetic.leftOffset !== undefined) cancelOffset(arithmetic.leftOffset);
    b.loop(0, c.rows, stripRows, (stripStart) => {
      const rowsInStrip = b.min(b.sub(c.rows, stripStart), stripRows);
      const source = c.source('left', stripStart, start);
      // Whole words of a whole strip are read where they are. Wasm would spend more on the addresses than it saves.
      const readable = isStoredAsWords(c, source) && arithmetic.leftOffset === undefined && b.target.controlsCache;
      const inPlace = readable && b.and(b.eq(rowsInStrip, stripRows), b.eq(b.mul(words, arithmetic.group), depth));
      if (inPlace) b.when(b.eq(inPlace, 0), () => packLeft(source, rowsInStrip));
      else packLeft(source, rowsInStrip);
      b.loop(0, rowsInStrip, tile.rows, (rowInStrip) => {
        const row = b.add(stripStart, rowInStrip);
        const rowsLeft = b.min(b.sub(rowsInStrip, rowInStrip), tile.rows);
        const lines = {
          left: inPlace ? b.select(inPlace, source.address, strip) : b.advance(strip, rowInStrip, LINE_PITCH),
          leftPitch: inPlace ? b.select(inPlace, source.pitch, LINE_PITCH) : LINE_PITCH,
          next:
            source.runs === 'along'
              ? { ...source, address: b.advance(source.address, source.pitch, tile.rows) }
              : undefined,
        };
        const previous = b.advance(partialSums, row, sumsPitch);
        const destination = b.select(is.last, finishedSums, previous);
        b.loop(0, c.columns, panelColumns, (column) => {
          if (b.target.controlsCache) b.when(is.last, () => c.prefetchOutput(row, rowsLeft, column, panelColumns));
          withSize(b, [tile.rows / 2, tile.rows], rowsLeft, (rows) =>
            withSize(
              b,
              times(tile.vectors, (v) => v + 1),
              b.ceilDiv(b.sub(c.columns, column), lanes),
              (vectors) => sumTile({ rows, vectors }, lines, column, previous, destination),
            ),
          );
        });
        b.when(is.last, () => c.finishRows(row, rowsLeft, finishedSums, sumsPitch));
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

export function tiledMethod(
  target: Target,
  arithmetic: Arithmetic,
  right: Factor,
  rows: number,
  columns: number,
): Method {
  const wordBytes = arithmetic.sum.bits / 8;
  const lanes = target.vectorBytes / wordBytes;
  const tile = chooseTile(target, Math.ceil(columns / lanes));
  const multiples = { rows: tile.rows, columns: tile.vectors * lanes };
  return {
    name: `tiled${tile.rows}x${tile.vectors}`,
    arithmetic,
    build: (b, layout) => buildTiled(b, layout, tile),
    multiples,
    stagingBytes: 1 << 24,
    boundByCopying: false,
    largestBlocks({ depth: fullDepth }): Blocks {
      const deepest = Math.min(LINE_BYTES / wordBytes, deepestWords(right, rows, columns)) * arithmetic.group;
      const depth = roundUp(fullDepth / Math.ceil(fullDepth / deepest), lanes * arithmetic.group);
      const panelsBytes = Math.min(target.cacheBytes / 2, PANELS_BYTES);
      const roundDown = (value: number, multiple: number): number => Math.floor(value / multiple) * multiple;
      const fitting = panelsBytes / ((depth / arithmetic.group) * wordBytes);
      const widest = roundDown(clamp(fitting, multiples.columns, WIDEST_BLOCK), multiples.columns);
      const tallest = depth >= fullDepth ? Infinity : roundDown(SUMS_BYTES / (widest * wordBytes), tile.rows);
      return { rows: tallest, columns: widest, depth };
    },
  };
}
