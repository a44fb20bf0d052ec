import type { ReadInto } from './elements.js';

/**
 * Reads at any offset from parts of the given sizes, each of which can only be decoded from its start. Reads in order
 * go on where the last one ended.
 */
export function readerOfParts(
  sizes: readonly number[],
  chunksOf: (part: number) => AsyncIterator<Uint8Array>,
): ReadInto {
  let total = 0;
  const starts = sizes.map((size) => (total += size) - size);
  let current: { part: number; chunks: AsyncIterator<Uint8Array>; chunk: Uint8Array; start: number } | undefined;

  async function read(target: Uint8Array, offset: number): Promise<void> {
    // It is put back on success alone, since a generator that has thrown gives no more.
    let at = current;
    current = undefined;
    for (let done = 0; done < target.length;) {
      const wanted = offset + done;
      if (!at || wanted < at.start || wanted >= starts[at.part] + sizes[at.part]) {
        const part = starts.findLastIndex((start) => start <= wanted);
        at = { part, chunks: chunksOf(part), chunk: new Uint8Array(0), start: starts[part] };
      }
      while (wanted >= at.start + at.chunk.length) {
        at.start += at.chunk.length;
        at.chunk = (await at.chunks.next()).value as Uint8Array;
      }
      const bytes = at.chunk.subarray(wanted - at.start, wanted - at.start + target.length - done);
      target.set(bytes, done);
      done += bytes.length;
    }
    current = at;
  }

  let turn: Promise<unknown> = Promise.resolve();
  return (target, offset) => {
    const reading = turn.then(() => read(target, offset));
    turn = reading.catch(() => {});
    return reading;
  };
}
