/**
 * The gradients of attention, in float32, with no more than one block of scores at a time.
 *
 * With weights P, and G the products of the result's gradient with the values, the scores' gradient is P·(G - m), where m is
 * a query's mean of G under P. A first sweep over the keys finds m and the softmax's own numbers, so the forward pass keeps
 * nothing. A second works P and G out again, and adds to the three gradients. Each run of queries has sums of its own for the
 * keys and values, so threads share no memory, and their count changes no bit.
 */
import { times } from '../../core/numbers.js';
import type { Value } from '../../ir/nodes.js';
import { loadCodes, storeCodes } from '../fused/row.js';
import { expOfNegative } from '../maths/exponential.js';
import { LOWEST_SCORE, type AttentionContext } from './context.js';
import { widenRow } from './rows.js';
import { KEY_BLOCK, LINE_PITCH, QUERY_BLOCK, type AttentionTiles } from './tiles.js';

/** Each gradient that is summed over queries, and the axis of its columns. */
const COLUMNS = { ofKey: 'depth', ofValue: 'width' } as const;
type Summed = keyof typeof COLUMNS;

/** Rewrites `count` rows of a run's sums from `first` on, a vector at a time. */
function changeRows(
  c: AttentionContext,
  name: Summed,
  [first, count]: readonly Value[],
  change: (key: Value, column: Value, before: () => Value) => Value,
): void {
  const { b } = c;
  const [start, pitch] = [c.ownRow(name, first), c.pitch(name)];
  b.loop(0, count, 1, (key) => {
    const row = b.advance(start, key, pitch);
    b.loopSteps(c.size(COLUMNS[name]), b.lanes('f32'), (column, left) => {
      const address = b.advance(row, column, 4);
      const before = (): Value => b.bitcast(loadCodes(b, address, 4, 'i32', left), 'f32');
      storeCodes(b, address, 4, b.bitsOf(change(key, column, before)), left);
    });
  });
}

class BackwardBlock {
  /** Lines. */
  readonly #keys: Value;
  readonly #values: Value;
  readonly #queryLines: Value;
  readonly #gradientLines: Value;
  readonly #added: Value;
  /** Panels. */
  readonly #queries: Value;
  readonly #gradients: Value;
  readonly #ofQueries: Value;
  /** The scores, which become the weights; and G, which becomes the scores' gradient. */
  readonly #scores: Value;
  readonly #products: Value;
  /** For each query: its highest score, the total of its weights, and their total times G. */
  readonly #numbers: Value[];

  constructor(private readonly t: AttentionTiles) {
    [this.#keys, this.#values, this.#added] = times(3, () => t.newLines(KEY_BLOCK));
    [this.#queryLines, this.#gradientLines] = times(2, () => t.newLines(QUERY_BLOCK));
    [this.#queries, this.#gradients, this.#ofQueries] = times(3, () => t.newPanels());
    [this.#scores, this.#products] = times(2, () => t.newScores());
    this.#numbers = times(3, () => t.newNumbers());
  }

  build(): void {
    const { t } = this;
    const { b, c } = t;
    this.#start();
    // Both sweeps share the code of their first two products.
    b.loop(0, 2, 1, (sweep) =>
      t.forPairs(
        (first, count) => t.packKeysAndValues(this.#keys, this.#values, first, count),
        (query, first, count) => {
          t.score(this.#keys, this.#queries, this.#scores, [query, first, count]);
          const gradients = t.inPanels(this.#gradients, query);
          t.dot(this.#values, count, gradients, c.size('width'), this.#products, (sums) => sums);
          b.when(
            b.eq(sweep, 0),
            () => this.#measure(query, count),
            () => this.#addGradients(query, first, count),
          );
        },
      ),
    );
    t.finish(this.#ofQueries, c.size('depth'));
  }

  #start(): void {
    const { t } = this;
    const { b, c } = t;
    t.forVectors((query) => {
      t.packVector('query', query, this.#queries);
      t.packVector('gradient', query, this.#gradients);
      t.clearVector(this.#ofQueries, query, c.size('depth'));
      this.#numbers.forEach((numbers, which) =>
        b.store(b.advance(numbers, query, 4), b.constant('f32', which === 0 ? LOWEST_SCORE : 0)),
      );
    });
    b.loop(0, c.queries, 1, (query) => {
      const widen = (name: 'query' | 'gradient', lines: Value, columns: Value): void =>
        widenRow(b, { format: c.layout[name]! }, c.row(name, query), b.advance(lines, query, LINE_PITCH), columns);
      widen('query', this.#queryLines, c.size('depth'));
      widen('gradient', this.#gradientLines, c.size('width'));
    });
  }

  /** Folds over the keys of a panel. `body` gets, for one vector, a weight that is not yet divided by its total. */
  #foldWeights(
    count: Value,
    highest: readonly Value[],
    initial: readonly Value[][],
    body: (vector: number, weight: Value, addresses: readonly Value[], sofar: Value[]) => Value[],
  ): Value[][] {
    const { t } = this;
    const { b } = t;
    const each = initial[0].length;
    const split = (all: Value[]): Value[][] => highest.map((_, at) => all.slice(at * each, (at + 1) * each));
    return split(
      b.fold(0, b.mul(count, t.pitch), t.pitch, initial.flat(), (offset, sofar) => {
        const rows = [this.#scores, this.#products].map((panel) => t.vectorsAt(b.add(panel, offset)));
        return b
          .interleaved(highest.length, (vector) => {
            const addresses = rows.map((row) => row[vector]);
            const weight = expOfNegative(b, b.sub(b.load(addresses[0], 'f32'), highest[vector]));
            return body(vector, weight, addresses, split(sofar)[vector]);
          })
          .flat();
      }),
    );
  }

  #measure(query: Value, count: Value): void {
    const { t } = this;
    const { b } = t;
    const [highestAt, ...totalsAt] = this.#numbers.map((numbers) => t.numbersAt(numbers, query));
    const { highest, decays } = t.raiseHighest(highestAt, this.#scores, count);
    const zeros = highest.map(() => t.zeros(2));
    const added = this.#foldWeights(count, highest, zeros, (_, weight, [, product], [total, weighted]) => [
      b.add(total, weight),
      b.mulAdd(weight, b.load(product, 'f32'), weighted),
    ]);
    totalsAt.forEach((addresses, which) =>
      t
        .loadAll(addresses)
        .forEach((before, at) => b.store(addresses[at], b.mulAdd(before, decays[at], added[at][which]))),
    );
  }

  #addGradients(query: Value, first: Value, count: Value): void {
    const { t } = this;
    const { b, c } = t;
    const [highest, totals, weighted] = this.#numbers.map((numbers) => t.loadAll(t.numbersAt(numbers, query)));
    const shares = totals.map((total) => c.normalized(b.constant('f32', 1), total));
    const [means, scale] = [weighted.map((sum, at) => c.normalized(sum, totals[at])), c.scale()];
    const nothing = highest.map(() => []);
    this.#foldWeights(count, highest, nothing, (vector, raw, [score, product]) => {
      const weight = b.mul(raw, shares[vector]);
      b.store(score, weight);
      b.store(product, b.mul(b.mul(weight, b.sub(b.load(product, 'f32'), means[vector])), scale));
      return [];
    });
    t.addLines(this.#keys, count, c.size('depth'), this.#products, t.inPanels(this.#ofQueries, query));
    this.#sumOverQueries('ofKey', this.#products, this.#queryLines, [query, first, count]);
    this.#sumOverQueries('ofValue', this.#scores, this.#gradientLines, [query, first, count]);
  }

  /** Here a panel's rows are the left factor, and the lanes go along the columns of the queries' own lines. */
  #sumOverQueries(name: Summed, panel: Value, lines: Value, [query, first, count]: readonly Value[]): void {
    const { t } = this;
    const { b, c, tile } = t;
    const added = t.inLines(this.#added);
    const steps = b.min(b.sub(c.queries, query), t.panelQueries);
    b.loop(0, c.size(COLUMNS[name]), t.panelQueries, (column) => {
      const right = { right: t.inLines(lines)(query, column), rightPitch: LINE_PITCH, steps };
      t.multiply(
        count,
        (key) => ({ left: b.advance(panel, key, t.pitch), leftPitch: t.pitch, ...right }),
        (key, sums) => {
          const corner = added(key, column);
          sums.forEach((sum, at) =>
            b.store(b.add(corner, Math.floor(at / tile.vectors) * LINE_PITCH + (at % tile.vectors) * 4 * t.lanes), sum),
          );
        },
      );
    });
    changeRows(c, name, [first, count], (key, column, before) => b.add(before(), b.load(added(key, column), 'f32')));
  }
}

export function buildBackward(run: AttentionContext, tilesOf: (block: AttentionContext) => AttentionTiles): void {
  const { b } = run;
  for (const name of Object.keys(COLUMNS) as Summed[])
    changeRows(run, name, [b.constant('int', 0), run.size('keys')], () => b.constant('f32', 0));
  run.forBlocks(QUERY_BLOCK, (block) => new BackwardBlock(tilesOf(block)).build());
}
