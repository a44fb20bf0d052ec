/** Takes items from batches in other amounts than they come in. */
export class Cursor<Batch extends { length: number; slice(start: number, end: number): Batch }> {
  readonly #batches: AsyncIterator<Batch> | Iterator<Batch>;
  #batch?: Batch;
  #taken = 0;

  constructor(batches: AsyncIterable<Batch> | Iterable<Batch>) {
    this.#batches = Symbol.asyncIterator in batches ? batches[Symbol.asyncIterator]() : batches[Symbol.iterator]();
  }

  /** From one item to `most`. The caller knows that there are more. */
  async take(most: number): Promise<Batch> {
    while (!this.#batch || this.#taken === this.#batch.length) {
      [this.#batch, this.#taken] = [(await this.#batches.next()).value as Batch, 0];
      if (!this.#batch) throw new Error('a source gave less than it declared');
    }
    const some = this.#batch.slice(this.#taken, this.#taken + most);
    this.#taken += some.length;
    return some;
  }

  /** Exactly so many, from as many batches as that takes. */
  async takeAll<Item>(this: Cursor<readonly Item[]>, count: number): Promise<Item[]> {
    const items: Item[] = [];
    while (items.length < count) for (const item of await this.take(count - items.length)) items.push(item);
    return items;
  }

  /** Lets the source make the checks that it has at its end. */
  async finish(): Promise<void> {
    await this.#batches.next();
  }
}
