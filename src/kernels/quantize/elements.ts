/** What fitting a scale to a block starts from. */
import { times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';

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

  /** Room for so many. */
  static reserve(b: Builder, count: number): Elements {
    return new Elements(b, b.reserve(count * b.target.vectorBytes), count);
  }

  get(index: Value): Value {
    return this.part(index, 1).at(0);
  }

  set(index: Value, value: Value): void {
    this.b.store(this.part(index, 1).address, value);
  }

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
    const results = Elements.reserve(b, count);
    b.loop(0, count, 1, (index) => results.set(index, code(this.get(index))));
    return (index) => b.bitsOf(results.at(index));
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

  /** The sums of what `terms` makes of each element and the one `beside` it, in order. */
  sums(terms: (value: Value, other: Value) => readonly Value[], beside: Elements = this): Value[] {
    const { b } = this;
    const termsAt = (index: number): readonly Value[] => terms(this.at(index), beside.at(index));
    const add = (totals: readonly Value[], more: readonly Value[]): Value[] =>
      totals.map((total, at) => b.add(total, more[at]));
    if (b.target.looseFloats) {
      // The same sums as below, in a loop whose two sets of totals change places at each element.
      const zeros = termsAt(0).map(() => b.constant('f32', -0));
      const both = b.fold(0, this.count, 1, [...zeros, ...zeros], (index, totals) => [
        ...totals.slice(zeros.length),
        ...add(totals.slice(0, zeros.length), terms(this.get(index), beside.get(index))),
      ]);
      return add(both.slice(0, zeros.length), both.slice(zeros.length));
    }
    const halves = b.interleaved(2, (half) =>
      times(this.count / 2 - 1, (at) => at + 1).reduce(
        (totals, at) => add(totals, termsAt(2 * at + half)),
        termsAt(half),
      ),
    );
    return add(halves[0], halves[1]);
  }
}

/** The numbers that a block stores as halves. */
export interface Halves {
  readonly scale: Value;
  readonly min?: Value;
}
