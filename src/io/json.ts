/** `JSON.parse`, with what it lacks for untrusted headers: limits, the order of keys, and notice of repeated ones. */
import { messageOf } from '../core/errors.js';
import { fileError, quote } from './messages.js';

export const MOST_LEVELS = 64;
/** Far more could exhaust the heap, which ends the process. A tensor takes about nine. */
export const MOST_VALUES = 5_000_000;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** Checks the limits and keys, and gives the keys of the outermost object. Syntax is left to `JSON.parse`. */
export function scanJson(text: string, file: string, what: string): Iterable<string> {
  const open: { owner?: string; keys?: Set<string>; lastKey?: string }[] = [];
  let outer: Set<string> | undefined;
  let [stringStart, stringEnd, values] = [0, 0, 0];
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      for (stringStart = at++; at < text.length && text[at] !== '"'; at++) if (text[at] === '\\') at++;
      stringEnd = at + 1;
    } else if (char === '{' || char === '[') {
      if (open.push({ owner: open.at(-1)?.lastKey }) > MOST_LEVELS) {
        throw fileError('TOO_LARGE', file, `${what} nests deeper than the limit of ${MOST_LEVELS} levels`);
      }
    } else if (char === '}' || char === ']') {
      outer = open.pop()?.keys;
    } else if (char === ':' && open.length > 0) {
      const level = open.at(-1)!;
      const key = stringIn(text.slice(stringStart, stringEnd));
      if (key === undefined) break;
      if ((level.keys ??= new Set()).has(key)) {
        const place = level.owner === undefined ? '' : ` in ${quote(level.owner)}`;
        throw fileError('INVALID_FILE', file, `${what} has ${quote(key)} twice${place}`);
      }
      level.keys.add((level.lastKey = key));
      stringStart = stringEnd;
    }
    if ((char === ',' || char === '[' || char === '{') && ++values > MOST_VALUES) {
      throw fileError('TOO_LARGE', file, `${what} has more than the limit of ${MOST_VALUES} values`);
    }
  }
  return outer ?? [];
}

function stringIn(literal: string): string | undefined {
  try {
    return JSON.parse(literal) as string;
  } catch {
    return undefined;
  }
}

export function attempt<T>(file: string, fault: string, step: () => T): T {
  try {
    return step();
  } catch (cause) {
    throw fileError('INVALID_FILE', file, `${fault} (${messageOf(cause)})`, { cause });
  }
}

export function decodeUtf8(bytes: Uint8Array, file: string, what: string): string {
  return attempt(file, `${what} is not UTF-8 text`, () => new TextDecoder('utf-8', { fatal: true }).decode(bytes));
}

/** A string, or else a bare word or number. A string that is not closed matches too, or the search would be quadratic. */
const TOKEN = /"[^"\\]*(?:\\[^][^"\\]*)*"?|[\w.+-]+/g;

/** Changes the words and numbers that match, and nothing inside a string. */
export function replaceBareTokens(text: string, words: RegExp, change: (token: string) => string): string {
  return text.replace(TOKEN, (token) => (words.test(token) ? change(token) : token));
}

const quoting = (text: string, words: RegExp): string => replaceBareTokens(text, words, (token) => `"${token}"`);

/** Python and cereal write NaN and Infinity without quotes. They are given as strings. */
export function parseWithNonFinite(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(quoting(text, /^(NaN|-?Infinity)$/));
  }
}

/** The same, and integers that a double might round are given as strings too. */
export function parseWithLongIntegers(text: string): unknown {
  return parseWithNonFinite(quoting(text, /^-?\d{16,}$/));
}

export function hasLongInteger(value: unknown): boolean {
  if (typeof value === 'number') return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === 'object' && value !== null && Object.values(value).some(hasLongInteger);
}

/** Puts bigints where `spelled`, which is the same value from `parseWithLongIntegers`, has digits that a double lost. */
export function withLongIntegers(value: unknown, spelled: unknown): unknown {
  if (!hasLongInteger(value)) return value;
  if (typeof value === 'number')
    return typeof spelled === 'string' && Number(spelled) === value ? BigInt(spelled) : value;
  const twins = Object(spelled) as Record<string, unknown>;
  if (Array.isArray(value)) return value.map((item, at) => withLongIntegers(item, twins[at]));
  return Object.fromEntries(Object.entries(value!).map(([key, each]) => [key, withLongIntegers(each, twins[key])]));
}

/** Integers that a double would round are given as bigints. */
export function parseExactly(text: string): unknown {
  const value = parseWithNonFinite(text);
  return hasLongInteger(value) ? withLongIntegers(value, parseWithLongIntegers(text)) : value;
}

/** The members of a JSON object in UTF-8, in the order written. `what` names it in messages, as in "the header". */
export function parseJsonObject(
  bytes: Uint8Array,
  file: string,
  what: string,
  parse: (text: string) => unknown = JSON.parse,
): Map<string, unknown> {
  const text = decodeUtf8(bytes, file, what);
  const keys = scanJson(text, file, what);
  const value = attempt(file, `${what} is not valid JSON`, () => parse(text));
  if (!isRecord(value)) throw fileError('INVALID_FILE', file, `${what} is not a JSON object`);
  return new Map(Array.from(keys, (key) => [key, value[key]]));
}

export function isSizes(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);
}

/** JSON has no Inf, NaN or exact large integers, so those become strings. Typed arrays become lists. */
export function toJson(whole: unknown): string {
  return JSON.stringify(whole, (_key, value: unknown) => {
    if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
    return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
  });
}
