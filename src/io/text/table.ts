/** What the formats of rows share when they write a tensor, a row of its first axis at a time. */
import type { Format } from '../../formats/format.js';
import type { ColumnRow } from '../columns/types.js';
import type { OutgoingTensor, WriteContext } from '../format.js';
import type { RowId } from '../options.js';
import { fileError, quote, tensorError } from '../messages.js';
import { checkNotHollow, elementFormat, SOLE_NAME, soleTensor } from '../stored/entries.js';
import { USUAL_NAME } from './rows.js';

export interface Table {
  readonly tensor: OutgoingTensor;
  readonly format: Format;
  /** The key or column name of the vectors. */
  readonly name: string;
  readonly rowShape: readonly number[];
  /** One for each row: its id, if there are ids, and its other columns. */
  rows(): AsyncGenerator<{ id?: RowId; others: ColumnRow }>;
}

async function* oneByOne<T>(
  batches: AsyncIterable<readonly T[]> | Iterable<readonly T[]>,
): AsyncGenerator<T, undefined> {
  for await (const batch of batches) yield* batch;
}

export function tableOf(file: string, tensors: readonly OutgoingTensor[], { ids, columns }: WriteContext): Table {
  const tensor = soleTensor(file, tensors);
  const [count, ...rowShape] = tensor.shape;
  if (count === undefined) throw tensorError('INVALID_SHAPE', file, tensor.name, 'is a scalar, which has no rows');
  checkNotHollow(file, tensor);
  const name = tensor.name === SOLE_NAME ? USUAL_NAME : tensor.name;
  if (name === ids?.name) throw tensorError('INVALID_ARGUMENT', file, name, 'has the same name as the ids');
  const twin = columns?.fields.find((field) => field.name === name || field.name === ids?.name)?.name;
  if (twin !== undefined) {
    const problem = `the column ${quote(twin)} has the same name as the ${twin === name ? 'vectors' : 'ids'}`;
    throw fileError('INVALID_ARGUMENT', file, problem);
  }
  return {
    tensor,
    format: elementFormat(file, tensor),
    name,
    rowShape,
    async *rows() {
      const [eachId, eachRow] = [ids && oneByOne(ids.batches()), columns && oneByOne(columns.batches())];
      for (let row = 0; row < count; row++)
        yield { id: eachId && (await eachId.next()).value, others: eachRow ? (await eachRow.next()).value! : [] };
      // A source may have checks at its end.
      await eachId?.next();
    },
  };
}
