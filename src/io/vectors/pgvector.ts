/** The text that PostgreSQL's `COPY` reads, for a table with a column of pgvector's `vector` or `halfvec`, or of `bit`. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { FLOAT16, UINT8 } from '../../formats/dtypes.js';
import { typeOfIds } from '../columns/inferring.js';
import { isNested, valueText } from '../columns/plain.js';
import { isAbsent, type ColumnType, type NumberDType } from '../columns/types.js';
import type { FormatWriter, OutgoingTensor } from '../format.js';
import { fileError, quote, tensorError } from '../messages.js';
import { Cursor } from '../stored/cursor.js';
import { recut } from '../stored/elements.js';
import { soleTensor } from '../stored/entries.js';
import { tableOf, type Table } from '../text/table.js';
import { asUtf8, cellsOf } from '../text/writing.js';

/** pgvector's own limit. */
const MOST_DIMENSIONS = 16_000;
const CHUNK_BYTES = 1 << 16;

/** One row's text after another. */
interface Vectors {
  readonly sqlType: string;
  next(row: number): Promise<string>;
  finish(): Promise<void>;
}

/** The first character is the first column, as `binary_quantize` has it, whichever way the codes are packed. */
function asBits(tensor: OutgoingTensor, width: number): Vectors {
  const rowBytes = Math.ceil(width / 8);
  const isBig = tensor.quantization!.bitOrder === 'big';
  const spellings = times(256, (byte) => times(8, (bit) => (byte >> (isBig ? 7 - bit : bit)) & 1).join(''));
  const bytes = new Cursor(recut(tensor.chunks(), Math.ceil(CHUNK_BYTES / rowBytes) * rowBytes));
  return {
    sqlType: `bit(${width})`,
    next: async () =>
      Array.from(await bytes.take(rowBytes), (byte) => spellings[byte])
        .join('')
        .slice(0, width),
    finish: () => bytes.finish(),
  };
}

function asNumbers(file: string, { tensor, format }: Table, width: number): Vectors {
  if (format.bits === 1) {
    const bits = cellsOf(tensor, format);
    return {
      sqlType: `bit(${width})`,
      next: async () => (await bits.takeAll(width)).join(''),
      finish: () => bits.finish(),
    };
  }
  if (width > MOST_DIMENSIONS)
    throw tensorError('TOO_LARGE', file, tensor.name, `has more than pgvector's limit of ${MOST_DIMENSIONS} columns`);
  const REFUSED = '!';
  const cells = cellsOf(tensor, format, (value) => (Number.isFinite(Math.fround(value)) ? undefined : REFUSED + value));
  return {
    sqlType: `${format === FLOAT16 ? 'halfvec' : 'vector'}(${width})`,
    async next(row) {
      const values = await cells.takeAll(width);
      const refused = values.find((value) => value.startsWith(REFUSED))?.slice(REFUSED.length);
      if (refused === undefined) return `[${values.join(',')}]`;
      const problem = `has ${refused} in row ${row}, but pgvector takes only what is finite in float32`;
      throw tensorError('INVALID_ARGUMENT', file, tensor.name, problem);
    },
    finish: () => cells.finish(),
  };
}

const SQL_NUMBERS: Record<NumberDType, string> = {
  float16: 'real',
  float32: 'real',
  float64: 'double precision',
  int8: 'smallint',
  int16: 'smallint',
  int32: 'integer',
  int64: 'bigint',
  uint8: 'smallint',
  uint16: 'integer',
  uint32: 'bigint',
  uint64: 'numeric',
};

function sqlTypeOf(type: ColumnType): string {
  if (isNested(type)) return 'jsonb';
  if (type.kind === 'number') return SQL_NUMBERS[type.dtype];
  if (type.kind === 'timestamp') return type.timezone === undefined ? 'timestamp' : 'timestamptz';
  if (type.kind === 'duration') return 'interval';
  return type.kind === 'string' ? 'text' : type.kind === 'binary' ? 'bytea' : type.kind;
}

const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

function cellOf(file: string, name: string, row: number, text: string): string {
  if (text.isWellFormed() && !text.includes('\0')) return text.replace(/[\\\t\n\r]/g, (mark) => ESCAPES[mark]);
  const problem = `has a NUL or half a surrogate pair, which PostgreSQL's text cannot hold`;
  throw fileError('INVALID_ARGUMENT', file, `row ${row} of ${quote(name)} ${problem}`);
}

const hexOf = (bytes: Uint8Array): string => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** A line has the id, if there are ids, then the vector, then the other columns. */
export const writer: FormatWriter = {
  layOut(file, tensors, context) {
    const tensor = soleTensor(file, tensors);
    const { name, dtype, shape, quantization } = tensor;
    if (quantization && dtype !== 'binary') {
      const problem = `is ${dtype} with scales, for which pgvector has no place; convert it to float32, float16 or binary`;
      throw tensorError('UNSUPPORTED_DTYPE', file, name, problem);
    }
    if (shape.length !== 2 || shape[1] === 0)
      throw tensorError(
        'INVALID_SHAPE',
        file,
        name,
        `has shape ${show(shape)}, but pgvector takes rows of one or more values`,
      );
    const table = tableOf(file, [quantization ? { ...tensor, dtype: UINT8.name } : tensor], context);
    const vectors = quantization ? asBits(tensor, shape[1]) : asNumbers(file, table, shape[1]);
    const { ids, columns: { fields = [] } = {} } = context;

    async function* text(): AsyncGenerator<string> {
      const declared = [
        ...(ids ? [[ids.name, sqlTypeOf(await typeOfIds(ids))]] : []),
        [table.name, vectors.sqlType],
        ...fields.map(({ name, type }) => [name, sqlTypeOf(type)]),
      ];
      context.note(
        `COPY needs the columns (${declared.map(([name, type]) => `${identifier(name)} ${type}`).join(', ')})`,
      );
      let row = 0;
      for await (const { id, others } of table.rows()) {
        const cells = fields.map(({ name, type }, at) => {
          const value = others[at];
          if (isAbsent(value)) return '\\N';
          return cellOf(
            file,
            name,
            row,
            type.kind === 'binary' ? `\\x${hexOf(value as Uint8Array)}` : valueText(type, value),
          );
        });
        const lead = ids ? [cellOf(file, ids.name, row, String(id))] : [];
        yield `${[...lead, await vectors.next(row++), ...cells].join('\t')}\n`;
      }
      await vectors.finish();
    }
    return [asUtf8(text)];
  },
};
