/** Measures recall on a matrix, or on rows from all over one that is too large for a tab. */
import type { StoredTensor } from '../../src/io/format.js';
import type { Advance } from '../../src/io/progress.js';
import { checkReadable } from '../../src/io/reading.js';
import type { RecallReport } from '../../src/reports/recall.js';
import { prepareRecall, storedMatrix } from '../../src/reports/recall-report.js';
import { notesOnTruth } from '../../src/reports/recall-text.js';
import { formatCount } from '../../src/reports/text.js';
import { ValueReader } from '../../src/reports/values.js';
import { sampleRows } from '../../src/search/rows/sampling.js';
import { tensor } from '../../src/tensor/creation.js';
import { concat } from '../../src/tensor/joining.js';
import type { Tensor } from '../../src/tensor/tensor.js';

/** So many take one thread of WebAssembly some seconds for each format. */
const MOST_VALUES = 1 << 23;
const FEWEST_ROWS = 64;

async function readRows(file: string, stored: StoredTensor, rows: Int32Array, advance: Advance): Promise<Tensor> {
  const parts: Tensor[] = [];
  let first = 0;
  for await (const slab of new ValueReader(file).rowsOf(stored, advance)) {
    const own = rows.map((row) => row - first).filter((row) => row >= 0 && row < slab.shape[0]);
    parts.push(slab.to('float32').take(tensor(own)));
    first += slab.shape[0];
  }
  return concat(parts);
}

export async function recallOf(
  file: string,
  stored: StoredTensor,
  metric: RecallReport['metric'],
  report: (bytes: number, totalBytes: number) => void,
): Promise<RecallReport> {
  checkReadable(file, stored);
  const [all, columns] = stored.shape;
  const rows = sampleRows(all, Math.min(all, Math.max(Math.floor(MOST_VALUES / columns), FEWEST_ROWS)));
  // Reading is the first half of the progress, and searching the second.
  const advance = (bytes: number, total = stored.byteLength): void =>
    report((bytes / total) * (stored.byteLength / 2), stored.byteLength);
  const matrix = storedMatrix(file, stored, rows.length, () => readRows(file, stored, rows, advance));
  const found = await (await prepareRecall(matrix, undefined, { metric }))(advance);
  const sampled = `these are the sizes of a sample of its ${formatCount(all)} rows, and recall among them all may be lower`;
  return { ...found, notes: [...(rows.length < all ? [sampled] : []), ...found.notes, ...notesOnTruth(stored)] };
}
