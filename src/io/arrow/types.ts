/** Arrow's types as ours, and the reverse. */
import * as arrow from '@uwdata/flechette/src/index.js';
import { decimalOf, listOf, mapOf, structOf, type Decoding } from '../columnar/table.js';
import { DAY_MILLISECONDS } from '../columns/plain.js';
import type { ColumnType, Field, NumberDType } from '../columns/types.js';
import { parseExactly } from '../json.js';

const { Type, TimeUnit } = arrow;
const UNITS = { s: TimeUnit.SECOND, ms: TimeUnit.MILLISECOND, us: TimeUnit.MICROSECOND, ns: TimeUnit.NANOSECOND };
const [EXTENSION_KEY, JSON_EXTENSION] = ['ARROW:extension:name', 'arrow.json'];

const numbers = (dtype: string): Decoding => ({ type: { kind: 'number', dtype: dtype as NumberDType } });

const unitOf = (stated: number): keyof typeof UNITS =>
  (['s', 'ms', 'us', 'ns'] as const).find((each) => UNITS[each] === stated)!;

/** Parquet has no seconds, so they become milliseconds. */
function inUnits(stated: number, typeIn: (unit: Exclude<keyof typeof UNITS, 's'>) => ColumnType): Decoding {
  const unit = unitOf(stated);
  if (unit !== 's') return { type: typeIn(unit) };
  return {
    type: typeIn('ms'),
    decode: (count) => (typeof count === 'bigint' ? 1000n * count : 1000 * (count as number)),
  };
}

/** For the values that flechette gives with `EXACT_VALUES`. */
export function decodingOf({ type, metadata }: Pick<arrow.Field, 'type' | 'metadata'>): Decoding | undefined {
  switch (type.typeId) {
    case Type.Null:
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Utf8View:
      if (metadata?.get(EXTENSION_KEY) !== JSON_EXTENSION) return { type: { kind: 'string' } };
      return { type: { kind: 'json' }, decode: (text) => parseExactly(text as string) };
    case Type.Binary:
    case Type.LargeBinary:
    case Type.BinaryView:
    case Type.FixedSizeBinary:
      return { type: { kind: 'binary' } };
    case Type.Bool:
      return { type: { kind: 'boolean' } };
    case Type.Int:
      return numbers(`${type.signed ? '' : 'u'}int${type.bitWidth}`);
    case Type.Float:
      return numbers(`float${16 << type.precision}`);
    case Type.Decimal:
      return decimalOf(type.scale, (units) => BigInt(units as bigint));
    case Type.Date:
      return { type: { kind: 'date' }, decode: (time) => Math.floor((time as number) / DAY_MILLISECONDS) };
    case Type.Timestamp:
      return inUnits(type.unit, (unit) => ({ kind: 'timestamp', unit, timezone: type.timezone || undefined }));
    case Type.Time:
      return inUnits(type.unit, (unit) => ({ kind: 'time', unit }));
    case Type.Duration:
      return { type: { kind: 'duration', unit: unitOf(type.unit) } };
    case Type.List:
    case Type.LargeList:
    case Type.FixedSizeList:
    case Type.ListView:
    case Type.LargeListView:
      return listOf(decodingOf(type.children[0]));
    case Type.Struct:
      return structOf(type.children.map((child) => [child.name ?? '', decodingOf(child)]));
    case Type.Map: {
      const [key, value] = (type.children[0].type as arrow.StructType).children.map(decodingOf);
      const hasPlainKeys = key && !key.decode && ['string', 'number'].includes(key.type.kind);
      return hasPlainKeys ? mapOf(value, (pairs) => pairs as [unknown, unknown][]) : undefined;
    }
    case Type.Dictionary:
      return decodingOf({ type: type.dictionary, metadata });
    case Type.RunEndEncoded:
      return decodingOf(type.children[1]);
    default:
      return undefined;
  }
}

export const EXACT_VALUES = { useBigInt: true, useBigIntTimestamp: true, useDecimalInt: true };

function arrowType(type: ColumnType): arrow.DataType {
  switch (type.kind) {
    case 'string':
    case 'json':
      return arrow.utf8();
    case 'binary':
      return arrow.binary();
    case 'boolean':
      return arrow.bool();
    case 'date':
      return arrow.dateDay();
    case 'number':
      return arrow[type.dtype]();
    case 'timestamp':
      return arrow.timestamp(UNITS[type.unit], type.timezone);
    case 'time':
      return arrow.time(UNITS[type.unit]);
    case 'duration':
      return arrow.duration(UNITS[type.unit]);
    case 'list':
      return arrow.list(arrowField({ name: 'item', type: type.item }));
    case 'struct':
      return arrow.struct(type.fields.map(arrowField));
  }
}

export function arrowField({ name, type }: Field): arrow.Field {
  const extension = new Map([
    [EXTENSION_KEY, JSON_EXTENSION],
    ['ARROW:extension:metadata', ''],
  ]);
  return arrow.field(name, arrowType(type), true, type.kind === 'json' ? extension : null);
}

export function schemaOf(fields: arrow.Field[], metadata: readonly [string, string][]): arrow.Schema {
  return { version: arrow.Version.V5, endianness: arrow.Endianness.Little, fields, metadata: new Map(metadata) };
}

/** A whole stream: the schema, a batch if there are columns, and the mark at the end. */
export function streamOf(schema: arrow.Schema, columns: arrow.Column<unknown>[]): Uint8Array {
  return arrow.tableToIPC(new arrow.Table(schema, columns), { format: 'stream' })!;
}
