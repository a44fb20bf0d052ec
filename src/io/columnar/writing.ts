/** What Parquet and Arrow share when they write a matrix with its ids and columns, a group of rows at a time. */
import { show } from '../../core/errors.js';
import { typeOfIds } from '../columns/inferring.js';
import { jsonText } from '../columns/plain.js';
import { isLong, mapScalars, NUMBER_ARRAYS, type Field, type NumberDType, type ScalarType } from '../columns/types.js';
import type { OutgoingTensor, WriteContext } from '../format.js';
import { fileError, quote, tensorError } from '../messages.js';
import { Cursor } from '../stored/cursor.js';
import { recut } from '../stored/elements.js';
import { tableOf } from '../text/table.js';
import { metadataToStore } from './metadata.js';

/** A group is held in memory several times over while it is encoded. */
const [GROUP_VALUES, MOST_GROUP_ROWS] = [1 << 20, 1 << 14];

export interface Group {
  readonly rows: number;
  /** Of the vectors. */
  readonly bytes: Uint8Array;
  /** For each field, as both libraries take them: JSON as text, and 64-bit integers as bigints. */
  readonly values: readonly unknown[][];
}

export interface OutgoingTable {
  readonly name: string;
  readonly dtype: NumberDType;
  readonly width: number;
  readonly metadata: readonly [key: string, value: string][];
  /** Where the vectors stand among the fields: after the ids, if there are any. */
  readonly place: number;
  fields(): Promise<Field[]>;
  groups(fields: readonly Field[]): AsyncGenerator<Group>;
}

export function outgoingTable(file: string, tensors: readonly OutgoingTensor[], context: WriteContext): OutgoingTable {
  const { ids, columns } = context;
  const { tensor, format, name, rowShape } = tableOf(file, tensors, context);
  if (!Object.hasOwn(NUMBER_ARRAYS, format.name)) {
    const problem = `is ${format.name}, which this format lacks; it has float16, float32, float64 and integers of whole bytes`;
    throw tensorError('UNSUPPORTED_DTYPE', file, tensor.name, problem);
  }
  const [width] = rowShape;
  if (rowShape.length !== 1 || width === 0) {
    const problem = `has shape ${show(tensor.shape)}, but this format holds a matrix with one or more columns`;
    throw tensorError('INVALID_SHAPE', file, tensor.name, problem);
  }

  function stored({ name, type }: Field, values: readonly unknown[], first: number): unknown[] {
    return values.map((value, row) =>
      mapScalars(type, value, (scalar: ScalarType, each) => {
        if (scalar.kind === 'json') return jsonText(each);
        if (scalar.kind === 'number') return isLong(scalar) ? BigInt(each as number) : Number(each);
        if (scalar.kind !== 'string') return each;
        if (String(each).isWellFormed()) return String(each);
        throw fileError('INVALID_ARGUMENT', file, `row ${first + row} of ${quote(name)} is not valid Unicode`);
      }),
    );
  }

  async function* groups(fields: readonly Field[]): AsyncGenerator<Group> {
    const rowBytes = (width * format.storageBits) / 8;
    const [idCursor, rowCursor] = [ids && new Cursor(ids.batches()), columns && new Cursor(columns.batches())];
    const groupRows = Math.max(Math.min(Math.ceil(GROUP_VALUES / width), MOST_GROUP_ROWS, tensor.shape[0]), 1);
    let first = 0;
    for await (const bytes of recut(tensor.chunks(), groupRows * rowBytes)) {
      const rows = bytes.length / rowBytes;
      const others = (await rowCursor?.takeAll(rows)) ?? [];
      const lists = [
        ...(idCursor ? [await idCursor.takeAll(rows)] : []),
        ...(columns?.fields ?? []).map((_, at) => others.map((row) => row[at])),
      ];
      yield { rows, bytes, values: fields.map((field, at) => stored(field, lists[at], first)) };
      first += rows;
    }
  }

  return {
    name,
    dtype: format.name as NumberDType,
    width,
    metadata: metadataToStore(file, context),
    place: ids ? 1 : 0,
    fields: async () => [...(ids ? [{ name: ids.name, type: await typeOfIds(ids) }] : []), ...(columns?.fields ?? [])],
    groups,
  };
}
