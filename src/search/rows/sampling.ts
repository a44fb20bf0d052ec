/** Multiples of this, modulo 1, are evenly spread and in step with no period of the rows. */
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** One row from each of `count` equal stretches, the same ones each time. */
export function sampleRows(rows: number, count: number): Int32Array {
  const start = (at: number): number => Math.floor((at * rows) / count);
  return new Int32Array(count).map(
    (_, at) => start(at) + Math.floor(((at * GOLDEN_RATIO) % 1) * (start(at + 1) - start(at))),
  );
}
