/** What fitting a scale to a block starts from. */
import { times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import type { Layout } from '../../formats/layouts.js';
import type { FieldWriter } from './fields.js';

/** Folds pairs of neighbours, then pairs of those, which keeps the order and shortens the chain. */
export function foldTree(items: readonly Value[], merge: (first: Value, second: Value) => Value): Value {
  if (items.length === 1) return items[0];
  const half = items.length >> 1;
  return merge(foldTree(items.slice(0, half), merge), foldTree(items.slice(half), merge));
}

/** Vectors in memory. Each use loads afresh, so that a block takes no registers. */
export class Elements {
  constructor(
    private readonly b: Builder,
    private readonly address: Value,
    readonly count: number,
  ) {}

  at(index: number): Value {
    return this.b.load(this.b.add(this.address, index * this.b.target.vectorBytes), 'f32');
  }

  /** The `index`th run of so many. */
  part(index: Value, count: number): Elements {
    return new Elements(this.b, this.b.advance(this.address, index, count * this.b.target.vectorBytes), count);
  }

  /** What `code` makes of each element, by its index. Where arithmetic takes long integer code, one loop does them all. */
  codes(code: (value: Value) => Value): (index: number) => Value {
    const { b, count } = this;
    if (!b.target.looseFloats) return (index) => code(this.at(index));
    const { vectorBytes } = b.target;
    const results = b.reserve(count * vectorBytes);
    b.loop(0, count, 1, (index) => b.store(b.advance(results, index, vectorBytes), code(this.part(index, 1).at(0))));
    return (index) => b.load(b.add(results, index * vectorBytes), 'i32');
  }

  /** Merges four runs side by side, and then those, in order. */
  fold(merge: (first: Value, second: Value) => Value, prepare = (value: Value): Value => value): Value {
    const length = this.count / 4;
    const runs = this.b.interleaved(4, (run) => {
      let total = prepare(this.at(run * length));
      for (let at = 1; at < length; at++) total = merge(total, prepare(this.at(run * length + at)));
      return total;
    });
    return foldTree(runs, merge);
  }

  /** The largest magnitude, or NaN if there is one. */
  magnitude(): Value {
    const { b } = this;
    const bits = this.fold(
      (first, second) => b.max(first, second),
      (value) => b.bitsOf(b.abs(value)),
    );
    return b.bitcast(bits, 'f32');
  }

  /** The first element of the largest magnitude. */
  extreme(): Value {
    const { b } = this;
    return this.fold((first, second) => b.select(b.lt(b.abs(first), b.abs(second)), second, first));
  }

  range(): [lowest: Value, highest: Value] {
    const { b } = this;
    return [this.fold((first, second) => b.min(first, second)), this.fold((first, second) => b.max(first, second))];
  }

  /** The sums of what `terms` makes of each element, in order. */
  sums(terms: (value: Value) => readonly Value[]): Value[] {
    const { b } = this;
    const add = (totals: readonly Value[], more: readonly Value[]): Value[] =>
      totals.map((total, at) => b.add(total, more[at]));
    if (b.target.looseFloats) {
      // The same sums as below, in a loop whose two sets of totals change places at each element.
      const zeros = terms(this.at(0)).map(() => b.constant('f32', -0));
      const both = b.fold(0, this.count, 1, [...zeros, ...zeros], (index, totals) => [
        ...totals.slice(zeros.length),
        ...add(totals.slice(0, zeros.length), terms(this.part(index, 1).at(0))),
      ]);
      return add(both.slice(0, zeros.length), both.slice(zeros.length));
    }
    const halves = b.interleaved(2, (half) =>
      times(this.count / 2 - 1, (at) => at + 1).reduce(
        (totals, at) => add(totals, terms(this.at(2 * at + half))),
        terms(this.at(half)),
      ),
    );
    return add(halves[0], halves[1]);
  }
}

/** Fills a block, and gives the values that it stores as halves, before they are rounded. */
export type Fit = (b: Builder, layout: Layout, elements: Elements, block: FieldWriter) => { scale: Value; min?: Value };
