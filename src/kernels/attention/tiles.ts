/**
 * The steps that attention's forward and backward passes are made of, over the general product's register tiles.
 *
 * Everything is transposed, so that each lane has a query of its own. A softmax then needs no sum across lanes, and the
 * weights that it leaves are already laid out as the right-hand panel of the next product. In scratch memory, *lines* are
 * rows of words, and a *panel* has a row of `tile.vectors` vectors of queries for each word, key or column.
 */
import { times } from '../../core/numbers.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Tile } from '../../ir/target.js';
import type { WordMicrokernel } from '../contraction/microkernels.js';
import { multiplyTile, withSize, type TileOperands } from '../contraction/tile.js';
import { copyTransposed, packAcross, packAlong, wordContext, type WordContext } from '../contraction/words.js';
import { codeBytes } from '../fused/row.js';
import { expOfNegative } from '../maths/exponential.js';
import { transposeVectors } from '../transpose.js';
import { LONGEST_ROW, type AttentionContext } from './context.js';
import { widenRow } from './rows.js';

/** The queries that share one widening of the keys and values. */
export const QUERY_BLOCK = 128;
/** A multiple of every tile's rows, and of every vector's lanes. */
export const KEY_BLOCK = 96;
/** A spare cache line keeps neighbouring lines out of the same cache set. */
export const LINE_PITCH = 4 * LONGEST_ROW + CACHE_LINE;
/** Tiles and vectors may reach past the end of a row by less than this. */
const OVERHANG = 16;

export class AttentionTiles {
  readonly b: Builder;
  readonly words: WordContext;
  readonly lanes: number;
  /** The queries in a panel, and the bytes in one of its rows. */
  readonly panelQueries: number;
  readonly pitch: number;
  /** Lines for whatever is on its way to or from a panel. */
  readonly #spare: Value;

  constructor(
    readonly c: AttentionContext,
    readonly microkernel: WordMicrokernel,
    readonly tile: Tile,
  ) {
    const b = (this.b = c.b);
    this.lanes = b.lanes('f32');
    this.words = wordContext(b, microkernel);
    this.panelQueries = tile.vectors * this.lanes;
    this.pitch = 4 * this.panelQueries;
    this.#spare = this.newLines(this.lanes);
  }

  newLines(count: number): Value {
    return this.b.reserve(count * LINE_PITCH);
  }

  /** One for each `panelQueries` of a block, with a row for each word or column. */
  newPanels(): Value {
    return this.b.reserve(4 * QUERY_BLOCK * (LONGEST_ROW + OVERHANG));
  }

  /** A panel with a row for each key of a block. */
  newScores(): Value {
    return this.b.reserve((KEY_BLOCK + 1) * this.pitch);
  }

  /** A float32 for each query of a block. */
  newNumbers(): Value {
    return this.b.reserve(4 * QUERY_BLOCK);
  }

  /** Where the vector that starts at a query is, in the first row of its panel. */
  inPanels(base: Value, query: Value): Value {
    const [panel, within] = this.b.divRem(query, this.panelQueries);
    return this.b.advance(this.b.advance(base, panel, (LONGEST_ROW + OVERHANG) * this.pitch), within, 4);
  }

  /** The addresses of the vectors of one row of a panel. */
  vectorsAt(row: Value, further = 0): Value[] {
    return times(this.tile.vectors, (vector) => this.b.add(row, further * this.pitch + vector * 4 * this.lanes));
  }

  inLines(base: Value): (line: Value, word: Value) => Value {
    return (line, word) => this.b.advance(this.b.advance(base, line, LINE_PITCH), word, 4);
  }

  zeros(count: number): Value[] {
    return times(count, () => this.b.constant('f32', 0));
  }

  /** The addresses of a panel's share of some numbers. */
  numbersAt(numbers: Value, query: Value): Value[] {
    return this.vectorsAt(this.b.advance(numbers, query, 4));
  }

  loadAll(addresses: readonly Value[]): Value[] {
    return addresses.map((address) => this.b.load(address, 'f32'));
  }

  /** Visits the first query of each vector of the block's panels. */
  forVectors(body: (query: Value) => void): void {
    const { b, c, panelQueries } = this;
    b.loop(0, b.mul(b.ceilDiv(c.queries, panelQueries), panelQueries), this.lanes, body);
  }

  /** Visits each panel with each block of keys of which it sees `count`, once `pack` has readied the block. */
  forPairs(pack: (first: Value, count: Value) => void, body: (query: Value, first: Value, count: Value) => void): void {
    const { b, c } = this;
    const seen = c.keysSeenBy(c.queries);
    b.loop(0, seen, KEY_BLOCK, (first) => {
      pack(first, b.min(b.sub(seen, first), KEY_BLOCK));
      b.loop(0, c.queries, this.panelQueries, (query) => {
        const seenByPanel = c.keysSeenBy(b.min(b.add(query, this.panelQueries), c.queries));
        const count = b.min(b.sub(seenByPanel, first), KEY_BLOCK);
        b.when(b.lt(0, count), () => body(query, first, count));
      });
    });
  }

  /** Transposes a vector of the queries, or of their results' gradients, into panels. Lanes past the last repeat it. */
  packVector(name: 'query' | 'gradient', query: Value, panels: Value): void {
    const { b, c, lanes, pitch } = this;
    const [first, length] = [b.min(query, b.add(c.queries, -1)), c.size(name === 'query' ? 'depth' : 'width')];
    const source = {
      format: c.layout[name]!,
      runs: 'along',
      address: c.row(name, first),
      pitch: c.pitch(name),
    } as const;
    packAlong(this.words, source, lanes, b.sub(c.queries, first), length, { at: this.inLines(this.#spare) });
    const packed = this.inPanels(panels, query);
    b.loop(0, b.ceilDiv(length, this.microkernel.stepSize), lanes, (word) =>
      copyTransposed(this.words, b.advance(this.#spare, word, 4), LINE_PITCH, b.advance(packed, word, pitch), pitch),
    );
  }

  clearVector(panels: Value, query: Value, rows: Value): void {
    const { b, pitch } = this;
    const own = this.inPanels(panels, query);
    b.loop(own, b.advance(own, b.add(rows, OVERHANG), pitch), pitch, (at) => b.store(at, b.constant('f32', 0)));
  }

  /** A key's words run along its depth. A value's words each hold one column of neighbouring keys. */
  packKeysAndValues(keys: Value, values: Value, first: Value, count: Value): void {
    const { b, c } = this;
    for (const [name, lines, length] of [
      ['key', keys, c.size('depth')],
      ['value', values, c.size('width')],
    ] as const) {
      const [rows, at] = [c.layout[name], this.inLines(lines)];
      const source = { format: rows.format, runs: 'along', address: c.row(name, first), pitch: c.pitch(name) } as const;
      if (rows.blocks)
        b.loop(0, count, 1, (key) =>
          widenRow(b, rows, b.advance(source.address, key, source.pitch), b.advance(lines, key, LINE_PITCH), length),
        );
      else if (name === 'key') packAlong(this.words, source, count, count, length, { at, prefetch: true });
      else packAcross(this.words, source, length, count, { at: (column, word) => at(word, column) });
    }
  }

  /** Multiplies `count` lines by a panel, a tile at a time. The last tile may cover a few more, whose results are never used. */
  multiply(count: Value, operandsAt: (first: Value) => TileOperands, use: (first: Value, sums: Value[]) => void): void {
    const { b, tile } = this;
    b.loop(0, count, tile.rows, (first) =>
      withSize(b, [...new Set([4, tile.rows])], b.sub(count, first), (rows) =>
        use(first, multiplyTile(this.words, { ...tile, rows }, operandsAt(first), this.zeros(rows * tile.vectors))),
      ),
    );
  }

  /** The dot products of `count` lines of `length` elements with a panel's queries, which `change` may alter. */
  dot(lines: Value, count: Value, panel: Value, length: Value, into: Value, change: (sums: Value[]) => Value[]): void {
    const { b, pitch } = this;
    const right = { right: panel, rightPitch: pitch, steps: b.ceilDiv(length, this.microkernel.stepSize) };
    this.multiply(
      count,
      (key) => ({ left: b.advance(lines, key, LINE_PITCH), leftPitch: LINE_PITCH, ...right }),
      (key, sums) => {
        const first = b.advance(into, key, pitch);
        change(sums).forEach((sum, at) => b.store(b.add(first, at * 4 * this.lanes), sum));
      },
    );
  }

  /** The scaled and masked scores of the panel that starts at `query`, with `count` keys from `first` on. */
  score(keys: Value, queries: Value, scores: Value, [query, first, count]: readonly Value[]): void {
    const { b, c } = this;
    this.dot(keys, count, this.inPanels(queries, query), c.size('depth'), scores, (sums) => {
      const scale = c.scale();
      return sums.map((sum) => b.mul(sum, scale));
    });
    if (c.layout.mask) this.#mask(scores, query, first, count);
    if (c.layout.causal) this.#hideLaterKeys(scores, query, first, count);
  }

  /** Brings a panel's highest scores up to date, and gives them with the factors by which earlier weights shrink. */
  raiseHighest(addresses: readonly Value[], scores: Value, count: Value): { highest: Value[]; decays: Value[] } {
    const { b, pitch } = this;
    const highest = b.fold(scores, b.advance(scores, count, pitch), pitch, this.loadAll(addresses), (row, sofar) =>
      this.loadAll(this.vectorsAt(row)).map((score, vector) => b.max(score, sofar[vector])),
    );
    const decays = this.loadAll(addresses).map((before, vector) => expOfNegative(b, b.sub(before, highest[vector])));
    highest.forEach((most, vector) => b.store(addresses[vector], most));
    return { highest, decays };
  }

  /** Adds `count` lines of so many columns, times a panel of weights, to a panel of sums, after any `decays` of those. */
  addLines(lines: Value, count: Value, columns: Value, weights: Value, sums: Value, decays?: readonly Value[]): void {
    const { b, pitch } = this;
    const right = { right: weights, rightPitch: pitch, steps: b.ceilDiv(count, this.microkernel.stepSize) };
    this.multiply(
      columns,
      (column) => ({ left: b.advance(lines, column, 4), leftPitch: 4, leftStep: LINE_PITCH, ...right }),
      (column, added) => {
        const [first, factors] = [b.advance(sums, column, pitch), decays && this.loadAll(decays)];
        added.forEach((sum, at) => {
          const address = b.add(first, at * 4 * this.lanes);
          const before = b.load(address, 'f32');
          b.store(address, factors ? b.mulAdd(before, factors[at % this.tile.vectors], sum) : b.add(before, sum));
        });
      },
    );
  }

  /** Transposes panels of sums to the output, each query's divided by its total if there are `totals`. */
  finish(sums: Value, columns: Value, totals?: Value): void {
    const { b, c, lanes, pitch } = this;
    b.loop(0, c.queries, lanes, (first) => {
      const own = this.inPanels(sums, first);
      b.loop(0, columns, lanes, (column) =>
        copyTransposed(this.words, b.advance(own, column, pitch), pitch, b.advance(this.#spare, column, 4), LINE_PITCH),
      );
      b.loop(0, b.min(b.sub(c.queries, first), lanes), 1, (line) => {
        const query = b.add(first, line);
        const total = totals && b.loadSplat(b.advance(totals, query, 4), 'f32');
        c.writeOutput(query, columns, (column) => {
          const sum = b.load(this.inLines(this.#spare)(line, column), 'f32');
          return total ? c.normalized(sum, total) : sum;
        });
      });
    });
  }

  #mask(scores: Value, query: Value, first: Value, count: Value): void {
    const { b, c, lanes } = this;
    const { format, sameForQueries, sameForKeys } = c.layout.mask!;
    const apply = (address: Value, codes: Value): void => b.store(address, c.masked(b.load(address, 'f32'), codes));
    if (sameForQueries) {
      const [row, bytes] = [c.row('mask', 0), codeBytes(format)];
      return b.loop(0, count, 1, (key) => {
        const codes = b.splat(b.loadInt(sameForKeys ? row : b.advance(row, b.add(first, key), bytes), bytes), 'i32');
        for (const address of this.vectorsAt(b.advance(scores, key, this.pitch))) apply(address, codes);
      });
    }
    b.loop(0, this.panelQueries, lanes, (within) =>
      b.loopSteps(count, lanes, (key, left) => {
        const rows = times(lanes, (lane) =>
          c.maskCodes(b.min(b.add(b.add(query, within), lane), b.add(c.queries, -1)), b.add(first, key), left),
        );
        const corner = b.advance(b.advance(scores, key, this.pitch), within, 4);
        transposeVectors(b, rows).forEach((codes, row) => apply(b.add(corner, row * this.pitch), codes));
      }),
    );
  }

  /** Only the keys that the panel's first query does not see can be hidden from any. */
  #hideLaterKeys(scores: Value, query: Value, first: Value, count: Value): void {
    const { b } = this;
    const sees = b.sub(b.add(this.c.firstSees, query), first);
    b.loop(b.max(sees, 0), count, 1, (key) => {
      const lastBlind = b.splat(b.sub(key, sees), 'i32');
      this.vectorsAt(b.advance(scores, key, this.pitch)).forEach((address, vector) => {
        const seeing = b.lt(lastBlind, b.constant('i32', vector * this.lanes, 1n));
        b.store(address, b.select(seeing, b.load(address, 'f32'), -Infinity));
      });
    });
  }
}
