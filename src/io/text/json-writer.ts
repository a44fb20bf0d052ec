import { product } from '../../core/numbers.js';
import { FLOAT32, FLOAT64 } from '../../formats/dtypes.js';
import { fromBytes } from '../../tensor/assembling.js';
import { jsonText, plainValue } from '../columns/plain.js';
import type { FormatWriter } from '../format.js';
import { tensorError } from '../messages.js';
import { Cursor } from '../stored/cursor.js';
import { batchesOf } from '../stored/elements.js';
import { envelopeFor, textAround } from './json-envelope.js';
import { VECTOR_KEY } from './json-paths.js';
import { tableOf, type Table } from './table.js';
import { asUtf8, cellsOf, JSON_ARRAYS, nestedText } from './writing.js';

/** Writes one row after another. */
interface Vectors {
  next(): AsyncIterable<string>;
  finish(): Promise<void>;
}

function asNumbers({ tensor, format, rowShape }: Table): Vectors {
  // JSON has no such numbers, and as strings they leave the file valid.
  const cells = cellsOf(tensor, format, (value) => (Number.isFinite(value) ? undefined : `"${value}"`));
  return { next: () => nestedText(cells, rowShape, JSON_ARRAYS), finish: () => cells.finish() };
}

function asBase64({ tensor, format, rowShape }: Table): Vectors {
  async function* batches(): AsyncGenerator<string> {
    for await (const { bytes, size } of batchesOf(tensor.chunks(), format, product(tensor.shape))) {
      const wide = fromBytes(bytes, { dtype: format.name, shape: [size] }).to(FLOAT32.name);
      yield Reflect.apply(String.fromCharCode, undefined, wide.toBytes()) as string;
    }
  }
  const bytes = new Cursor(batches());
  return {
    async *next() {
      let row = '';
      while (row.length < 4 * rowShape[0]) row += await bytes.take(4 * rowShape[0] - row.length);
      yield `"${btoa(row)}"`;
    },
    finish: () => bytes.finish(),
  };
}

const MOST_BASE64_VALUES = 1 << 21;

function checkBase64(file: string, { tensor: { name, dtype }, format, rowShape }: Table): void {
  if (format === FLOAT64 || (format.kind !== 'float' && format.bits > 16)) {
    throw tensorError('UNSUPPORTED_DTYPE', file, name, `is ${dtype}, but base64 holds float32; convert it first`);
  }
  if (rowShape.length !== 1 || rowShape[0] === 0 || rowShape[0] > MOST_BASE64_VALUES) {
    throw tensorError('INVALID_SHAPE', file, name, `must be a matrix of 1 to ${MOST_BASE64_VALUES} columns for base64`);
  }
}

/** Whether a member of this name that lists the bare rows is known for them. A list of single numbers would pass for one row. */
function showsRows({ rowShape }: Table, key: string, base64?: boolean): boolean {
  return rowShape.length > 0 && (VECTOR_KEY.test(key) || (!base64 && product(rowShape) > 0));
}

/** A row is a bare vector, or an object if it has an id or other columns. With metadata, the list of rows is a member beside it. */
export function jsonWriter(lines: boolean): FormatWriter {
  return {
    layOut(file, tensors, context) {
      const { ids, metadata, envelope, columns: { fields = [] } = {} } = context;
      const { base64 } = context.options;
      const table = tableOf(file, tensors, context);
      if (base64) checkBase64(file, table);
      const [idKey, key] = [ids?.name, table.name].map((name) => JSON.stringify(name));
      const isWrapped = !lines && Object.keys(metadata).length > 0;
      const isBare =
        !ids && fields.length === 0 && (!isWrapped || showsRows(table, envelope?.path.at(-1) ?? table.name, base64));
      const [before, after] = isWrapped
        ? textAround(envelope ?? envelopeFor(file, metadata, isBare ? table.name : 'data'))
        : ['', ''];
      async function* text(): AsyncGenerator<string> {
        const vectors = (base64 ? asBase64 : asNumbers)(table);
        let lead = lines ? '' : '\n';
        if (!lines) yield `${before}[`;
        for await (const { id, others } of table.rows()) {
          yield isBare ? lead : `${lead}{${ids ? `${idKey}:${JSON.stringify(id)},` : ''}${key}:`;
          yield* vectors.next();
          const members = fields.map(({ name, type }, at) =>
            others[at] === undefined ? '' : `,${JSON.stringify(name)}:${jsonText(plainValue(type, others[at]))}`,
          );
          yield (isBare ? '' : `${members.join('')}}`) + (lines ? '\n' : '');
          if (!lines) lead = ',\n';
        }
        if (!lines) yield `\n]${after}\n`;
        await vectors.finish();
      }
      return [asUtf8(text)];
    },
  };
}
