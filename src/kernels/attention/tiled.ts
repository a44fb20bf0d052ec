/**
 * Attention for many queries, as two of the general product's register tiles with a softmax between them.
 *
 * Everything is transposed, so that each lane has a query of its own. The softmax then needs no sum across lanes, and the
 * weights that it leaves are already laid out as the right-hand panel of the second product.
 */
import { times } from '../../core/numbers.js';
import { CACHE_LINE, type Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Tile } from '../../ir/target.js';
import type { WordMicrokernel } from '../contraction/microkernels.js';
import { multiplyTile, withSize } from '../contraction/tile.js';
import { copyTransposed, packAcross, packAlong, wordContext, type WordContext } from '../contraction/words.js';
import { codeBytes } from '../fused/row.js';
import { expOfNegative } from '../maths/exponential.js';
import { transposeVectors } from '../transpose.js';
import { AttentionContext, LONGEST_ROW, LOWEST_SCORE, type AttentionLayout } from './context.js';
import { widenRow } from './rows.js';

/** The queries that share one widening of the keys and values. */
export const QUERY_BLOCK = 128;
/** A multiple of every tile's rows, and of every vector's lanes. */
const KEY_BLOCK = 96;
/** A spare cache line keeps neighbouring lines out of the same cache set. */
const LINE_PITCH = 4 * LONGEST_ROW + CACHE_LINE;
/** Tiles and vectors may reach past the end of a row by less than this. */
const OVERHANG = 16;

/** Scratch memory. A panel has a row of `tile.vectors` vectors for each word, key or column. */
interface Scratch {
  /** Lines of words. */
  readonly keys: Value;
  readonly values: Value;
  /** A panel of scores, which become weights. */
  readonly scores: Value;
  /** A panel of each for every `tile.vectors` vectors of queries. */
  readonly queries: Value;
  readonly sums: Value;
  /** A float32 for each query. */
  readonly highest: Value;
  readonly totals: Value;
  readonly decays: Value;
}

class TiledAttention {
  readonly #b: Builder;
  readonly #words: WordContext;
  readonly #lanes: number;
  /** The queries in a panel, and the bytes in one of its rows. */
  readonly #panelQueries: number;
  readonly #pitch: number;

  constructor(
    private readonly c: AttentionContext,
    private readonly microkernel: WordMicrokernel,
    private readonly tile: Tile,
    private readonly scratch: Scratch,
  ) {
    const b = (this.#b = c.b);
    this.#lanes = b.lanes('f32');
    this.#words = wordContext(b, microkernel);
    this.#panelQueries = tile.vectors * this.#lanes;
    this.#pitch = 4 * this.#panelQueries;
  }

  build(): void {
    const [b, c] = [this.#b, this.c];
    this.#start();
    const seen = c.keysSeenBy(c.queries);
    b.loop(0, seen, KEY_BLOCK, (first) => {
      this.#packBlock(first, b.min(b.sub(seen, first), KEY_BLOCK));
      b.loop(0, c.queries, this.#panelQueries, (query) => {
        const seenByPanel = c.keysSeenBy(b.min(b.add(query, this.#panelQueries), c.queries));
        const count = b.min(b.sub(seenByPanel, first), KEY_BLOCK);
        b.when(b.lt(0, count), () => {
          this.#score(query, count);
          if (c.layout.mask) this.#mask(query, first, count);
          if (c.layout.causal) this.#hideLaterKeys(query, first, count);
          this.#weigh(query, count);
          this.#addValues(query, count);
        });
      });
    });
    this.#finish();
  }

  /** Where the vector that starts at a query is, in the first row of its panel. */
  #inPanels(base: Value, query: Value): Value {
    const [panel, within] = this.#b.divRem(query, this.#panelQueries);
    return this.#b.advance(this.#b.advance(base, panel, (LONGEST_ROW + OVERHANG) * this.#pitch), within, 4);
  }

  /** The addresses of the vectors of one row of a panel. */
  #vectorsAt(row: Value, further = 0): Value[] {
    return times(this.tile.vectors, (vector) => this.#b.add(row, further * this.#pitch + vector * 4 * this.#lanes));
  }

  #inLines(base: Value): (line: Value, word: Value) => Value {
    return (line, word) => this.#b.advance(this.#b.advance(base, line, LINE_PITCH), word, 4);
  }

  #zeros(count: number): Value[] {
    return times(count, () => this.#b.constant('f32', 0));
  }

  /** Packs the queries, and clears their sums. Lanes past the last query repeat it. */
  #start(): void {
    const [b, c, lanes, pitch] = [this.#b, this.c, this.#lanes, this.#pitch];
    const { keys: lines, queries, sums, highest, totals } = this.scratch;
    b.loop(0, b.mul(b.ceilDiv(c.queries, this.#panelQueries), this.#panelQueries), lanes, (query) => {
      const first = b.min(query, b.add(c.queries, -1));
      const source = {
        format: c.layout.query,
        runs: 'along',
        address: c.row('query', first),
        pitch: c.pitch('query'),
      } as const;
      packAlong(this.#words, source, lanes, b.sub(c.queries, first), c.size('depth'), { at: this.#inLines(lines) });
      const [packed, own] = [queries, sums].map((base) => this.#inPanels(base, query));
      b.loop(0, b.ceilDiv(c.size('depth'), this.microkernel.stepSize), lanes, (word) =>
        copyTransposed(this.#words, b.advance(lines, word, 4), LINE_PITCH, b.advance(packed, word, pitch), pitch),
      );
      b.loop(own, b.advance(own, b.add(c.size('width'), OVERHANG), pitch), pitch, (at) =>
        b.store(at, b.constant('f32', 0)),
      );
      b.store(b.advance(highest, query, 4), b.constant('f32', LOWEST_SCORE));
      b.store(b.advance(totals, query, 4), b.constant('f32', 0));
    });
  }

  /** A key's words run along its depth. A value's words each hold one column of neighbouring keys. */
  #packBlock(first: Value, count: Value): void {
    const [b, c] = [this.#b, this.c];
    for (const [name, lines, length] of [
      ['key', this.scratch.keys, c.size('depth')],
      ['value', this.scratch.values, c.size('width')],
    ] as const) {
      const [rows, at] = [c.layout[name], this.#inLines(lines)];
      const source = { format: rows.format, runs: 'along', address: c.row(name, first), pitch: c.pitch(name) } as const;
      if (rows.blocks)
        b.loop(0, count, 1, (key) =>
          widenRow(b, rows, b.advance(source.address, key, source.pitch), b.advance(lines, key, LINE_PITCH), length),
        );
      else if (name === 'key') packAlong(this.#words, source, count, count, length, { at, prefetch: true });
      else packAcross(this.#words, source, length, count, { at: (column, word) => at(word, column) });
    }
  }

  /** Visits `count` lines a tile at a time. The last tile may cover a few more, whose results are never used. */
  #forTiles(count: Value, body: (first: Value, tile: Tile) => void): void {
    const [b, { rows, vectors }] = [this.#b, this.tile];
    b.loop(0, count, rows, (first) =>
      withSize(b, [...new Set([4, rows])], b.sub(count, first), (size) => body(first, { rows: size, vectors })),
    );
  }

  #score(query: Value, count: Value): void {
    const [b, { keys, queries, scores }] = [this.#b, this.scratch];
    const panel = {
      right: this.#inPanels(queries, query),
      rightPitch: this.#pitch,
      steps: b.ceilDiv(this.c.size('depth'), this.microkernel.stepSize),
    };
    this.#forTiles(count, (key, tile) => {
      const lines = { left: b.advance(keys, key, LINE_PITCH), leftPitch: LINE_PITCH };
      const sums = multiplyTile(this.#words, tile, { ...lines, ...panel }, this.#zeros(tile.rows * tile.vectors));
      const [scale, first] = [this.c.scale(), b.advance(scores, key, this.#pitch)];
      sums.forEach((sum, at) => b.store(b.add(first, at * 4 * this.#lanes), b.mul(sum, scale)));
    });
  }

  #mask(query: Value, first: Value, count: Value): void {
    const [b, c, lanes] = [this.#b, this.c, this.#lanes];
    const { format, sameForQueries, sameForKeys } = c.layout.mask!;
    const apply = (address: Value, codes: Value): void => b.store(address, c.masked(b.load(address, 'f32'), codes));
    if (sameForQueries) {
      const [row, bytes] = [c.row('mask', 0), codeBytes(format)];
      return b.loop(0, count, 1, (key) => {
        const codes = b.splat(b.loadInt(sameForKeys ? row : b.advance(row, b.add(first, key), bytes), bytes), 'i32');
        for (const address of this.#vectorsAt(b.advance(this.scratch.scores, key, this.#pitch))) apply(address, codes);
      });
    }
    b.loop(0, this.#panelQueries, lanes, (within) =>
      b.loopSteps(count, lanes, (key, left) => {
        const rows = times(lanes, (lane) =>
          c.maskCodes(b.min(b.add(b.add(query, within), lane), b.add(c.queries, -1)), b.add(first, key), left),
        );
        const corner = b.advance(b.advance(this.scratch.scores, key, this.#pitch), within, 4);
        transposeVectors(b, rows).forEach((codes, row) => apply(b.add(corner, row * this.#pitch), codes));
      }),
    );
  }

  /** Only the keys that the panel's first query does not see can be hidden from any. */
  #hideLaterKeys(query: Value, first: Value, count: Value): void {
    const b = this.#b;
    const sees = b.sub(b.add(this.c.firstSees, query), first);
    b.loop(b.max(sees, 0), count, 1, (key) => {
      const lastBlind = b.splat(b.sub(key, sees), 'i32');
      this.#vectorsAt(b.advance(this.scratch.scores, key, this.#pitch)).forEach((address, vector) => {
        const seeing = b.lt(lastBlind, b.constant('i32', vector * this.#lanes, 1n));
        b.store(address, b.select(seeing, b.load(address, 'f32'), -Infinity));
      });
    });
  }

  /** Turns scores into words of weights, in place, and brings each query's highest score and total up to date. */
  #weigh(query: Value, count: Value): void {
    const [b, pitch, { stepSize }, { scores }] = [this.#b, this.#pitch, this.microkernel, this.scratch];
    const [highestAt, totalsAt, decaysAt] = (['highest', 'totals', 'decays'] as const).map((name) =>
      this.#vectorsAt(b.advance(this.scratch[name], query, 4)),
    );
    const end = b.advance(scores, count, pitch);
    const before = highestAt.map((address) => b.load(address, 'f32'));
    const highest = b.fold(scores, end, pitch, before, (row, sofar) =>
      this.#vectorsAt(row).map((address, vector) => b.max(b.load(address, 'f32'), sofar[vector])),
    );
    highest.forEach((most, vector) => {
      b.store(decaysAt[vector], expOfNegative(b, b.sub(b.load(highestAt[vector], 'f32'), most)));
      b.store(highestAt[vector], most);
    });
    // An odd count leaves half a word, which gets no weight.
    if (stepSize > 1) for (const address of this.#vectorsAt(end)) b.store(address, b.constant('f32', -Infinity));
    const [, ...added] = b.fold(
      scores,
      end,
      stepSize * pitch,
      [scores, ...this.#zeros(highest.length)],
      (row, [to, ...sofar]) => [
        b.add(to, pitch),
        ...b.interleaved(highest.length, (vector) => {
          const weights = times(stepSize, (key) =>
            expOfNegative(b, b.sub(b.load(this.#vectorsAt(row, key)[vector], 'f32'), highest[vector])),
          );
          b.store(this.#vectorsAt(to)[vector], this.#wordOf(weights));
          return weights.reduce((total, weight) => b.add(total, weight), sofar[vector]);
        }),
      ],
    );
    added.forEach((total, vector) =>
      b.store(totalsAt[vector], b.mulAdd(b.load(totalsAt[vector], 'f32'), b.load(decaysAt[vector], 'f32'), total)),
    );
  }

  /** One float32, or two rounded to bfloat16. */
  #wordOf(weights: readonly Value[]): Value {
    const b = this.#b;
    if (weights.length === 1) return weights[0];
    const [low, high] = weights.map((weight) => b.add(b.bitsOf(weight), 0x8000));
    return b.or(b.shr(low, 16), b.and(high, 0xffff0000));
  }

  #addValues(query: Value, count: Value): void {
    const [b, { values, scores, sums, decays }] = [this.#b, this.scratch];
    const panel = { right: scores, rightPitch: this.#pitch, steps: b.ceilDiv(count, this.microkernel.stepSize) };
    const own = this.#inPanels(sums, query);
    this.#forTiles(this.c.size('width'), (column, tile) => {
      const lines = { left: b.advance(values, column, 4), leftPitch: 4, leftStep: LINE_PITCH };
      const added = multiplyTile(this.#words, tile, { ...lines, ...panel }, this.#zeros(tile.rows * tile.vectors));
      const first = b.advance(own, column, this.#pitch);
      const decay = this.#vectorsAt(b.advance(decays, query, 4)).map((address) => b.load(address, 'f32'));
      added.forEach((sum, at) => {
        const address = b.add(first, at * 4 * this.#lanes);
        b.store(address, b.mulAdd(b.load(address, 'f32'), decay[at % tile.vectors], sum));
      });
    });
  }

  #finish(): void {
    const [b, c, lanes, pitch] = [this.#b, this.c, this.#lanes, this.#pitch];
    const { keys: lines, sums, totals } = this.scratch;
    b.loop(0, c.queries, lanes, (first) => {
      const own = this.#inPanels(sums, first);
      b.loop(0, c.size('width'), lanes, (column) =>
        copyTransposed(this.#words, b.advance(own, column, pitch), pitch, b.advance(lines, column, 4), LINE_PITCH),
      );
      b.loop(0, b.min(b.sub(c.queries, first), lanes), 1, (line) => {
        const query = b.add(first, line);
        const total = b.loadSplat(b.advance(totals, query, 4), 'f32');
        c.writeOutput(query, (column) => c.normalized(b.load(this.#inLines(lines)(line, column), 'f32'), total));
      });
    });
  }
}

export function buildTiled(b: Builder, layout: AttentionLayout, microkernel: WordMicrokernel, tile: Tile): void {
  const [keys, values] = times(2, () => b.reserve(KEY_BLOCK * LINE_PITCH));
  const [queries, sums] = times(2, () => b.reserve(4 * QUERY_BLOCK * (LONGEST_ROW + OVERHANG)));
  const [highest, totals, decays] = times(3, () => b.reserve(4 * QUERY_BLOCK));
  const scores = b.reserve((KEY_BLOCK + 1) * tile.vectors * b.target.vectorBytes);
  const scratch = { keys, values, scores, queries, sums, highest, totals, decays };
  AttentionContext.forPieces(b, layout, QUERY_BLOCK, (c) => new TiledAttention(c, microkernel, tile, scratch).build());
}
