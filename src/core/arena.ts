export interface Block {
  start: number;
  end: number;
}

/** Hands out the lowest free range that fits. */
export class Arena {
  byteLength = 0;
  /** In rising order, with no two touching. The last has no end. */
  readonly #gaps: Block[] = [{ start: 0, end: Infinity }];

  take(size: number): Block {
    const at = this.#gaps.findIndex(({ start, end }) => end - start >= size);
    const gap = this.#gaps[at];
    const block = { start: gap.start, end: (gap.start += size) };
    if (gap.start === gap.end) this.#gaps.splice(at, 1);
    this.byteLength = Math.max(this.byteLength, block.end);
    return block;
  }

  release({ start, end }: Block): void {
    if (start === end) return;
    const first = this.#gaps.findIndex((gap) => gap.end >= start);
    const touching = this.#gaps.slice(first, first + 2).filter((gap) => gap.start <= end);
    const joined = {
      start: Math.min(start, touching[0]?.start ?? start),
      end: Math.max(end, touching.at(-1)?.end ?? end),
    };
    this.#gaps.splice(first, touching.length, joined);
  }
}
