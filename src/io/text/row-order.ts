/** Puts the rows of an API's answer in the order of their `index`, since nothing else ties them to their texts. */
import { times } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import { isPacked } from '../../formats/format.js';
import type { ColumnRow, RowColumns } from '../columns/types.js';
import type { Contents } from '../format.js';
import { fileError } from '../messages.js';

/** It holds them all in memory, since any row may come first. */
function inOrder(columns: RowColumns, order: readonly number[]): RowColumns {
  async function* batches(): AsyncGenerator<ColumnRow[]> {
    const rows: ColumnRow[] = [];
    for await (const batch of columns.batches()) for (const row of batch) rows.push(row);
    yield order.map((row) => rows[row]);
  }
  return { ...columns, batches };
}

export class RowOrder {
  /** By row. It is dropped at the first row that has none. */
  #indices?: number[] = [];

  note(index: number | undefined, row: number): void {
    if (index === undefined || row > (this.#indices?.length ?? 0)) this.#indices = undefined;
    else if (this.#indices) this.#indices[row] = index;
  }

  apply(file: string, contents: Contents): Contents {
    const [stored] = contents.tensors;
    const [rows] = stored.shape;
    const indices = this.#indices?.slice(0, rows);
    if (indices?.length !== rows || indices.every((index, row) => row === 0 || index > indices[row - 1]))
      return contents;
    const order = times(rows, (row) => row).sort((a, b) => indices[a] - indices[b]);
    if (order.some((row, at) => at > 0 && indices[row] === indices[order[at - 1]])) {
      // Answers that were joined each count from the start.
      if (indices.every((index, row) => row === 0 || index === indices[0] || index > indices[row - 1])) return contents;
      throw fileError(
        'INVALID_FILE',
        file,
        'has records whose "index" both repeats and is out of order, and no ids to tell them by',
      );
    }
    const rowBytes = stored.byteLength / rows;
    if (isPacked(findFormat(stored.dtype)!))
      throw fileError('UNSUPPORTED_DTYPE', file, `has records out of order, which cannot be read as ${stored.dtype}`);
    async function readInto(target: Uint8Array, offset: number): Promise<void> {
      for (let done = 0; done < target.length;) {
        const [row, within] = [Math.floor((offset + done) / rowBytes), (offset + done) % rowBytes];
        await stored.readInto(target.subarray(done, (done += rowBytes - within)), order[row] * rowBytes + within);
      }
    }
    return {
      ...contents,
      tensors: [{ ...stored, readInto }],
      columns: contents.columns && inOrder(contents.columns, order),
    };
  }
}
