/** A feed for Vespa: an operation on one document for each row of a tensor. */
import { option } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { formatOf } from '../../formats/dtypes.js';
import { byteLengthOf } from '../../formats/format.js';
import { packedBits } from '../../interop/vespa/cells.js';
import { jsonOf } from '../../interop/vespa/json.js';
import { checkLimit } from '../../interop/vespa/limits.js';
import { parseType, type TensorType } from '../../interop/vespa/type.js';
import { partsIn } from '../../tensor/parts.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { FormatWriter, OutgoingTensor, RowIds } from '../format.js';
import type { RowId } from '../options.js';
import { fileError, quote, tensorError } from '../messages.js';
import { recut } from '../stored/elements.js';
import { soleTensor } from '../stored/entries.js';
import { asUtf8 } from '../text/writing.js';
import { aboutFile, numbered, valuesOf } from './values.js';

const DOCUMENT_ID = /^id:[^:]+:[^:]+:(n=-?\d{1,19}|g=[^:,]+)?:./s;
/** What Vespa does not count as text. */
const NOT_TEXT = /(?![\t\n\r\x7f-\x9f\ufde0-\ufdef])[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;
const LONGEST_ID = 1 << 16;
const PLACEHOLDER = '{id}';

function documentId(place: string, template: string, id: RowId): string {
  const text = template.includes(PLACEHOLDER) ? template.split(PLACEHOLDER).join(String(id)) : template + id;
  const refusal = (problem: string): Error =>
    fileError('INVALID_ARGUMENT', place, `the document id ${quote(text)} ${problem}`);
  if (!DOCUMENT_ID.test(text)) {
    throw refusal(
      `must have the form id:NAMESPACE:TYPE::NAME; ${option('vespaId')} gives its start, as in id:shop:product::`,
    );
  }
  if (NOT_TEXT.test(text)) throw refusal('has a character that Vespa forbids');
  if (text.length > LONGEST_ID) throw refusal(`is longer than Vespa's limit of ${LONGEST_ID} characters`);
  return text;
}

/** Rows without ids are numbered from 0. */
async function* idsOf(ids: RowIds | undefined): AsyncGenerator<RowId> {
  if (ids) for await (const batch of ids.batches()) yield* batch;
  else for (let row = 0; ; row++) yield row;
}

/** Each row's values, from batches of eight, which end on a byte in every dtype. */
function rowsOf(file: string, tensor: OutgoingTensor, { cell }: TensorType): AsyncGenerator<Tensor> {
  const { name, dtype, shape, byteLength, quantization } = tensor;
  const [count, ...rowShape] = shape;
  const valuesIn = valuesOf(file, tensor);
  if (count === undefined || (count > 0 && rowShape.includes(0))) {
    throw tensorError('INVALID_SHAPE', file, name, 'has no rows of values');
  }
  const batchRows = Math.min(count, 8);
  const batchBytes = quantization
    ? (byteLength / (count || 1)) * batchRows
    : byteLengthOf(formatOf(file, dtype), batchRows * product(rowShape));
  async function* rows(): AsyncGenerator<Tensor> {
    let left = count;
    for await (const bytes of recut(tensor.chunks(), batchBytes)) {
      const values = valuesIn(bytes, [Math.min(left, batchRows), ...rowShape]);
      const batch = partsIn(values)
        ? aboutFile('write', () => packedBits(file, values as QuantizedTensor, cell))
        : (values as Tensor);
      for (let row = 0; row < batch.shape[0]; row++) yield batch.slice(row, row + 1).reshape(batch.shape.slice(1));
      left -= batchRows;
    }
  }
  return rows();
}

export const feedWriter = (lines: boolean): FormatWriter => ({
  layOut(file, tensors, { options, ids }) {
    const { vespaType, vespaField: field, vespaId = '', vespaFormat: format = 'hex' } = options;
    const { vespaUpdate, vespaPut } = options;
    if (vespaType === undefined || field === undefined) {
      const needs = `${option('vespaType')} and ${option('vespaField')}, as the schema declares them`;
      throw fileError('INVALID_ARGUMENT', file, `a feed needs ${needs}`);
    }
    if (vespaUpdate && vespaPut) {
      throw fileError('INVALID_ARGUMENT', file, `takes ${option('vespaUpdate')} or ${option('vespaPut')}, not both`);
    }
    const type = parseType(file, vespaType);
    if (type.mapped.length > 1) {
      throw fileError(
        'INVALID_ARGUMENT',
        file,
        `rows have no labels for the several mapped dimensions of ${type.text}`,
      );
    }
    const rows = rowsOf(file, soleTensor(file, tensors), type);

    function operation(place: string, id: RowId, values: Tensor): object {
      const blocks = type.mapped.length > 0 ? (values.shape[0] ?? 1) : 0;
      checkLimit(place, 'labels', blocks);
      const json = jsonOf(place, { type: vespaType, labels: numbered(blocks), values }, { format });
      const document = documentId(place, vespaId, id);
      if (vespaPut) return { put: document, fields: { [field!]: json } };
      return { update: document, ...(!vespaUpdate && { create: true }), fields: { [field!]: { assign: json } } };
    }

    async function* text(): AsyncGenerator<string> {
      const names = idsOf(ids);
      let row = 0;
      if (!lines) yield '[';
      for await (const values of rows) {
        const { value: id } = await names.next();
        const line = JSON.stringify(aboutFile('write', () => operation(`${file}: row ${row}`, id, values)));
        yield lines ? `${line}\n` : `${row > 0 ? ',' : ''}\n${line}`;
        row++;
      }
      if (!lines) yield '\n]\n';
    }
    return [asUtf8(text)];
  },
});
