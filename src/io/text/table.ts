/** What JSON and CSV share when they write a tensor, a row of its first axis at a time. */
import type { Format } from '../../formats/format.js';
import type { OutgoingTensor, RowIds } from '../format.js';
import type { RowId } from '../options.js';
import { tensorError } from '../messages.js';
import { checkNotHollow, elementFormat, SOLE_NAME, soleTensor } from '../stored/entries.js';
import { USUAL_NAME } from './rows.js';

export interface Table {
  readonly tensor: OutgoingTensor;
  readonly format: Format;
  /** The key or column name of the vectors. */
  readonly name: string;
  readonly rowShape: readonly number[];
  /** One for each row: its id, if there are ids. */
  rows(): AsyncGenerator<RowId | undefined>;
}

export function tableOf(file: string, tensors: readonly OutgoingTensor[], ids: RowIds | undefined): Table {
  const tensor = soleTensor(file, tensors);
  const [count, ...rowShape] = tensor.shape;
  if (count === undefined) throw tensorError('INVALID_SHAPE', file, tensor.name, 'is a scalar, which has no rows');
  checkNotHollow(file, tensor);
  const name = tensor.name === SOLE_NAME ? USUAL_NAME : tensor.name;
  if (name === ids?.name) throw tensorError('INVALID_ARGUMENT', file, name, 'has the same name as the ids');
  return {
    tensor,
    format: elementFormat(file, tensor),
    name,
    rowShape,
    async *rows() {
      if (ids) for await (const batch of ids.batches()) yield* batch;
      else for (let row = 0; row < count; row++) yield undefined;
    },
  };
}
