import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';

/** A binary heap in memory, with its worst item on top. */
export class Heap {
  constructor(
    private readonly b: Builder,
    private readonly address: Value,
    private readonly itemBytes: number,
    private readonly worse: (first: Value, second: Value) => Value,
  ) {}

  at(place: Value): Value {
    return this.b.loadInt(this.b.advance(this.address, place, this.itemBytes), this.itemBytes);
  }

  put(place: Value, item: Value): void {
    this.b.storeInt(this.b.advance(this.address, place, this.itemBytes), item, this.itemBytes);
  }

  top(): Value {
    return this.b.loadInt(this.address, this.itemBytes);
  }

  /** Puts an item at a place in a heap of `size`, or below it. */
  sink(item: Value, from: Value, size: Value): void {
    const { b, worse } = this;
    const hasChild = (place: Value): Value => b.lt(b.add(b.mul(place, 2), 1), size);
    const [hole] = b.repeatWhile(hasChild(from), [from], ([place]) => {
      const left = b.add(b.mul(place, 2), 1);
      const right = b.min(b.add(left, 1), b.add(size, -1));
      const child = b.select(worse(this.at(right), this.at(left)), right, left);
      const rises = worse(this.at(child), item);
      this.put(place, this.at(child));
      return [b.and(rises, hasChild(child)), b.select(rises, child, place)];
    });
    this.put(hole, item);
  }

  /** Lets an item take the top one's place, if it is better. */
  offer(item: Value, size: Value): void {
    this.b.when(this.worse(this.top(), item), () => this.sink(item, this.b.constant('int', 0), size));
  }
}
