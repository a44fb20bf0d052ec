/** Reads a few values from anywhere in a tensor, and little else. */
import { product, times } from '../../src/core/numbers.js';
import { findFormat, FLOAT32 } from '../../src/formats/dtypes.js';
import type { RowIds, StoredTensor } from '../../src/io/format.js';
import type { RowId } from '../../src/io/options.js';
import { checkReadable, readQuantizedRows, readTensor, type OpenContents } from '../../src/io/reading.js';
import { formatElement } from '../../src/tensor/printing.js';
import type { TensorElement } from '../../src/tensor/reading.js';
import type { Tensor } from '../../src/tensor/tensor.js';
import { matrixOf } from '../matrix.js';
import type { Corner, Excerpt } from '../protocol.js';

const [MOST_LINES, MOST_CELLS] = [6, 8];

async function readRun(file: string, stored: StoredTensor, { row, column }: Corner, count: number): Promise<Tensor> {
  // Before it is flattened: a packed layer widens to its own shape, whatever it is given.
  if (stored.widen) return readRun(file, stored.widen(stored), { row, column }, count);
  if (stored.quantization) {
    const packed = await readQuantizedRows(file, stored, { first: row, leading: [1] });
    const values = packed.to(FLOAT32.name);
    return values.reshape([values.size]).slice(column, column + count);
  }
  const first = row * matrixOf(stored.shape).columns + column;
  const flat = { ...stored, shape: [product(stored.shape)] };
  return (await readTensor(file, flat, { rows: [first, first + count] })) as Tensor;
}

async function readCells(file: string, stored: StoredTensor, corner: Corner, count: number): Promise<string[]> {
  const run = await readRun(file, stored, corner, count);
  return (run.toArray() as TensorElement[]).map((value) => formatElement(value, findFormat(run.dtype)!));
}

async function idsFrom(ids: RowIds, first: number, count: number): Promise<RowId[]> {
  const found: RowId[] = [];
  let passed = 0;
  for await (const batch of ids.batches()) {
    found.push(...batch.slice(Math.max(first - passed, 0), first + count - passed));
    passed += batch.length;
    if (passed >= first + count) break;
  }
  return found;
}

/** A row's index along each axis but the last. */
function rowLabel(shape: readonly number[], row: number): string {
  const leading = shape.slice(0, -1);
  return leading.map((size, axis) => Math.floor(row / product(leading.slice(axis + 1))) % size).join(', ');
}

/** A vector wraps, and each line is labelled with the index of its first value. */
async function vectorExcerpt(file: string, stored: StoredTensor, corner: Corner): Promise<Excerpt> {
  const count = Math.min(MOST_LINES * MOST_CELLS, product(stored.shape) - corner.column);
  const cells = await readCells(file, stored, corner, count);
  return {
    headings: times(Math.min(MOST_CELLS, count), (at) => `+${at}`),
    lines: times(Math.ceil(count / MOST_CELLS), (line) => ({
      label: String(corner.column + line * MOST_CELLS),
      cells: cells.slice(line * MOST_CELLS, (line + 1) * MOST_CELLS),
    })),
  };
}

export async function excerptOf({ name, ids }: OpenContents, stored: StoredTensor, corner: Corner): Promise<Excerpt> {
  checkReadable(name, stored);
  const { shape } = stored;
  if (shape.length < 2) return vectorExcerpt(name, stored, corner);
  const { rows, columns } = matrixOf(shape);
  const [height, width] = [Math.min(MOST_LINES, rows - corner.row), Math.min(MOST_CELLS, columns - corner.column)];
  const rowIds = shape.length === 2 && ids?.count === rows ? await idsFrom(ids, corner.row, height) : undefined;
  const lines = times(height, async (line) => {
    const row = corner.row + line;
    const label = rowLabel(shape, row) + (rowIds ? ` (${rowIds[line]})` : '');
    return { label, cells: await readCells(name, stored, { ...corner, row }, width) };
  });
  return { headings: times(width, (at) => String(corner.column + at)), lines: await Promise.all(lines) };
}
