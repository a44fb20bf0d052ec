/** Columns' values for what has no types: a program's arrays, JSON, and cells of text. */
import { isRecord } from '../json.js';
import type { ColumnValue } from '../options.js';
import { isAbsent, mapScalars, type ColumnType, type RowColumns, type ScalarType, type TimeUnit } from './types.js';

export const DAY_MILLISECONDS = 86_400_000;
const SECOND_DIGITS = { s: 0, ms: 3, us: 6, ns: 9 };

/** As ISO 8601 has it, without the fraction. There is none past the year 275,760. */
function secondsText(milliseconds: number): string | undefined {
  return (new Date(milliseconds).toJSON() as string | null)?.slice(0, -'.000Z'.length);
}

/** The whole seconds, rounded down, and the rest as it follows them in text. */
function inSeconds(units: bigint, unit: keyof typeof SECOND_DIGITS): [whole: bigint, fraction: string] {
  const digits = SECOND_DIGITS[unit];
  const second = 10n ** BigInt(digits);
  const rest = ((units % second) + second) % second;
  return [(units - rest) / second, rest > 0 ? `.${String(rest).padStart(digits, '0')}` : ''];
}

function timestampText(units: bigint, unit: TimeUnit, isInstant: boolean): string {
  const [seconds, fraction] = inSeconds(units, unit);
  const whole = secondsText(1000 * Number(seconds));
  return whole === undefined ? String(units) : whole + fraction + (isInstant ? 'Z' : '');
}

/** Hours do not wrap, since PostgreSQL and DuckDB end a day at 24:00:00. */
function timeText(units: bigint, unit: TimeUnit): string {
  const [seconds, fraction] = inSeconds(units, unit);
  const parts = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n];
  return parts.map((part) => String(part).padStart(2, '0')).join(':') + fraction;
}

/** The sign stands where Java and PostgreSQL read it. */
function durationText(units: bigint, unit: keyof typeof SECOND_DIGITS): string {
  return `PT${units < 0 ? '-' : ''}${inSeconds(units < 0 ? -units : units, unit).join('')}S`;
}

function plainScalar(type: ScalarType, value: unknown): unknown {
  if (type.kind === 'date') return secondsText(DAY_MILLISECONDS * (value as number))?.split('T')[0] ?? String(value);
  if (type.kind === 'timestamp') return timestampText(value as bigint, type.unit, type.timezone !== undefined);
  if (type.kind === 'time') return timeText(BigInt(value as number), type.unit);
  if (type.kind === 'duration') return durationText(value as bigint, type.unit);
  // A view would keep a whole page of the file alive.
  if (type.kind === 'binary') return new Uint8Array(value as Uint8Array);
  return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function plainValue(type: ColumnType, value: unknown): ColumnValue {
  return mapScalars(type, value, plainScalar) as ColumnValue;
}

export function base64Of(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
}

/** Unlike `JSON.stringify`, it keeps a bigint's digits. NaN and Inf are strings, as they are in vectors. */
export function jsonText(value: unknown): string {
  if (isAbsent(value)) return 'null';
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'number') {
    if (!Number.isFinite(value)) return `"${value}"`;
    // Spelt out, it would be read as an exact integer.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
  }
  if (value instanceof Uint8Array) return `"${base64Of(value)}"`;
  if (Array.isArray(value)) return `[${Array.from(value, jsonText).join(',')}]`;
  if (!isRecord(value)) return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${jsonText(member)}`).join(',')}}`;
}

export const isNested = ({ kind }: ColumnType): boolean => kind === 'list' || kind === 'struct' || kind === 'json';

/** Of a value that is not null, before any quoting. */
export function valueText(type: ColumnType, value: unknown): string {
  const plain = plainValue(type, value);
  if (isNested(type)) return jsonText(plain);
  return plain instanceof Uint8Array ? base64Of(plain) : String(plain);
}

export async function allColumns(columns: RowColumns): Promise<Record<string, ColumnValue[]> | undefined> {
  const { fields } = columns;
  if (fields.length === 0) return undefined;
  const lists = fields.map((): ColumnValue[] => []);
  for await (const batch of columns.batches())
    for (const row of batch) fields.forEach(({ type }, at) => lists[at].push(plainValue(type, row[at])));
  return Object.fromEntries(fields.map(({ name }, at) => [name, lists[at]]));
}
