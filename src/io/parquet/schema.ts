/** Parquet's types as ours, and the reverse. */
import type { Field as ArrowField } from '@uwdata/flechette';
import type { SchemaElement, SchemaTree } from 'hyparquet';
import { isListLike, isMapLike } from 'hyparquet/src/schema.js';
import { decodingOf as arrowDecodingOf } from '../arrow/types.js';
import { decimalOf, listOf, mapOf, strictText, structOf, type Decoding } from '../columnar/table.js';
import { isLong, type Field, type NumberDType, type ScalarType, type TimeUnit } from '../columns/types.js';
import { parseExactly } from '../json.js';

const UNITS = { ms: 'MILLIS', us: 'MICROS', ns: 'NANOS' } as const;
const UNREAD = /^(INTERVAL|BSON|VARIANT|GEOMETRY|GEOGRAPHY|FILE)$/;

const plain = (kind: 'string' | 'boolean' | 'binary' | 'date'): Decoding => ({ type: { kind } });
const numbers = (dtype: string): Decoding => ({ type: { kind: 'number', dtype: dtype as NumberDType } });

/** Bytes are a big-endian integer in two's complement. */
function unscaled(value: unknown): bigint {
  if (!(value instanceof Uint8Array)) return BigInt(value as number);
  return BigInt.asIntN(
    8 * value.length,
    value.reduce((total, byte) => (total << 8n) | BigInt(byte), 0n),
  );
}

/** What hyparquet is told of a leaf. It would round decimals, and long integers in JSON, so it gives those as stored. */
export function decoderElement(element: SchemaElement): SchemaElement {
  const isOurs = ['DECIMAL', 'JSON', 'ENUM'].includes(element.converted_type ?? '');
  return isOurs ? { ...element, converted_type: undefined } : element;
}

function leafDecoding({
  type,
  converted_type: older,
  logical_type: logical,
  scale = 0,
}: SchemaElement): Decoding | undefined {
  const annotation = logical?.type ?? older;
  if (annotation === 'DECIMAL') return decimalOf(logical?.type === 'DECIMAL' ? logical.scale : scale, unscaled);
  if (annotation === 'JSON')
    return { type: { kind: 'json' }, decode: (bytes) => parseExactly(strictText(bytes as Uint8Array)) };
  if (annotation === 'ENUM') return { ...plain('string'), decode: (bytes) => strictText(bytes as Uint8Array) };
  if (['STRING', 'UTF8', 'UUID', 'NULL'].includes(annotation ?? '')) return plain('string');
  if (annotation === 'DATE') return plain('date');
  if (annotation === 'FLOAT16') return numbers('float16');
  if (annotation?.startsWith('TIME') || type === 'INT96') {
    const stated = logical?.type === 'TIMESTAMP' || logical?.type === 'TIME' ? logical : undefined;
    const name = stated?.unit ?? older?.split('_')[1] ?? UNITS.ns;
    const unit = (Object.keys(UNITS) as TimeUnit[]).find((each) => UNITS[each] === name)!;
    const isUtc = stated?.isAdjustedToUTC ?? older !== undefined;
    if (/^TIME(_|$)/.test(annotation ?? '')) return { type: { kind: 'time', unit, isUtc } };
    return { type: { kind: 'timestamp', unit, timezone: isUtc ? 'UTC' : undefined } };
  }
  if (logical?.type === 'INTEGER' && [8, 16, 32, 64].includes(logical.bitWidth))
    return numbers(`${logical.isSigned ? '' : 'u'}int${logical.bitWidth}`);
  if (older && /^U?INT_/.test(older)) return numbers(older.replace('_', '').toLowerCase());
  if (type === 'INT32' || type === 'INT64') return numbers(type.toLowerCase());
  if (type === 'FLOAT' || type === 'DOUBLE') return numbers(type === 'FLOAT' ? 'float32' : 'float64');
  return type && plain(type === 'BOOLEAN' ? 'boolean' : 'binary');
}

/** Puts back what Parquet has no type for. */
function asInArrow(own: Decoding | undefined, origin: ArrowField | undefined): Decoding | undefined {
  const [type, former] = [own?.type, origin && arrowDecodingOf(origin)?.type];
  if (former?.kind === 'duration' && type && isLong(type)) return { type: former };
  if (former?.kind !== 'timestamp' || type?.kind !== 'timestamp' || !type.timezone) return own;
  return { type: { ...type, timezone: former.timezone ?? type.timezone } };
}

const childOf = (field: ArrowField | undefined, at: number): ArrowField | undefined =>
  field && 'children' in field.type ? field.type.children[at] : undefined;

/** Of one of a node's values, however often it repeats. */
function singleDecoding(node: SchemaTree, origin?: ArrowField): Decoding | undefined {
  const { element, children } = node;
  if (UNREAD.test(element.logical_type?.type ?? element.converted_type ?? '')) return undefined;
  if (children.length === 0) return asInArrow(leafDecoding(element), origin);
  const inner = childOf(origin, 0);
  // Older writers leave out the level between a list and its items.
  if (isListLike(node))
    return children[0].children.length > 0
      ? listOf(decodingOf(children[0].children[0], inner))
      : decodingOf(children[0]);
  if (!isMapLike(node))
    return structOf(children.map((child, at) => [child.element.name, decodingOf(child, childOf(origin, at))]));
  const [key, value] = children[0].children.map((child, at) => decodingOf(child, childOf(inner, at)));
  const hasPlainKeys = key && !key.decode && ['string', 'number'].includes(key.type.kind);
  return hasPlainKeys ? mapOf(value, (map) => Object.entries(map as object)) : undefined;
}

/** `origin` is the field of Arrow's that it was written from, if the file says. */
export function decodingOf(node: SchemaTree, origin?: ArrowField): Decoding | undefined {
  const single = singleDecoding(node, origin);
  return node.element.repetition_type === 'REPEATED' ? listOf(single) : single;
}

function numberElement(dtype: NumberDType): Partial<SchemaElement> {
  if (dtype === 'float16') return { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 2, logical_type: { type: 'FLOAT16' } };
  if (dtype.startsWith('float')) return { type: dtype === 'float32' ? 'FLOAT' : 'DOUBLE' };
  const [isSigned, bitWidth] = [dtype.startsWith('int'), Number(dtype.replace(/\D+/, ''))];
  return {
    type: bitWidth === 64 ? 'INT64' : 'INT32',
    // The logical type says no more, and hyparquet-writer encodes its width in a way that pyarrow refuses.
    converted_type: `${isSigned ? '' : 'U'}INT_${bitWidth}` as SchemaElement['converted_type'],
  };
}

function leafElement(type: ScalarType): Partial<SchemaElement> {
  switch (type.kind) {
    case 'string':
      return { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } };
    case 'json':
      return { type: 'BYTE_ARRAY', converted_type: 'JSON', logical_type: { type: 'JSON' } };
    case 'binary':
      return { type: 'BYTE_ARRAY' };
    case 'boolean':
      return { type: 'BOOLEAN' };
    case 'date':
      return { type: 'INT32', converted_type: 'DATE', logical_type: { type: 'DATE' } };
    case 'number':
      return numberElement(type.dtype);
    case 'duration':
      return { type: 'INT64' };
    case 'time':
      return {
        type: type.unit === 'ms' ? 'INT32' : 'INT64',
        logical_type: { type: 'TIME', unit: UNITS[type.unit], isAdjustedToUTC: type.isUtc ?? false },
      };
    case 'timestamp': {
      const isAdjustedToUTC = type.timezone !== undefined;
      return { type: 'INT64', logical_type: { type: 'TIMESTAMP', unit: UNITS[type.unit], isAdjustedToUTC } };
    }
  }
}

/** A field and all below it, depth first. Each may be null, as in pyarrow's files, so that the two can be joined. */
export function elementsOf({ name, type }: Field): SchemaElement[] {
  const own = { name, repetition_type: 'OPTIONAL' } as const;
  if (type.kind === 'struct') return [{ ...own, num_children: type.fields.length }, ...type.fields.flatMap(elementsOf)];
  if (type.kind !== 'list') return [{ ...own, ...leafElement(type) }];
  return [
    { ...own, num_children: 1, converted_type: 'LIST', logical_type: { type: 'LIST' } },
    { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
    ...elementsOf({ name: 'element', type: type.item }),
  ];
}
