/**
 * An npy file is a magic string, a version, the header's length, the header and the elements. The header is a Python
 * literal: `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
 */
import { show } from '../../core/errors.js';
import { roundUp } from '../../core/numbers.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { isRecord } from '../json.js';
import { fileError } from '../messages.js';

const MAGIC = '\x93NUMPY';
const VERSION_END = MAGIC.length + 2;
/** All that version 1 can declare. Only structured arrays, which are refused, need more. */
const MOST_HEADER_BYTES = 65_535;
const ALIGNMENT = 64;

export interface Header {
  /** Absent for a structured array. */
  readonly descr?: string;
  readonly fortranOrder: boolean;
  readonly shape: readonly number[];
  readonly dataStart: number;
}

/** Python 2 wrote `u'…'` and `3L`. */
const PYTHON_TOKEN = /u?'([^']*)'|u?"([^"]*)"|(\d+)L?|True|False|,\s*[)}]|[()]/g;
const AS_JSON: Record<string, string> = { True: 'true', False: 'false', '(': '[', ')': ']', '}': '}' };

function parseLiteral(text: string): unknown {
  const json = text.replace(PYTHON_TOKEN, (token, single?: string, double?: string, digits?: string) => {
    const string = single ?? double;
    return string === undefined ? (digits ?? AS_JSON[token] ?? AS_JSON[token.at(-1)!]) : JSON.stringify(string);
  });
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

export async function readHeader(source: ByteSource): Promise<Header> {
  const invalid = (problem: string): Error => fileError('INVALID_FILE', source.name, problem);
  const take = (start: number, length: number): Promise<Uint8Array> => {
    if (start + length > source.byteLength) throw invalid('is truncated: it ends inside the npy header');
    return readBytes(source, start, length);
  };
  const lead = await take(0, VERSION_END);
  if (!String.fromCharCode(...lead).startsWith(MAGIC)) throw invalid('does not start as an npy file does');
  const [major, minor] = lead.subarray(MAGIC.length);
  if (major < 1 || major > 3 || minor !== 0) {
    throw fileError('UNSUPPORTED_FORMAT', source.name, `is npy ${major}.${minor}; versions 1.0 to 3.0 can be read`);
  }
  const lengthBytes = await take(VERSION_END, major === 1 ? 2 : 4);
  const length = lengthBytes.reduceRight((total, byte) => 256 * total + byte, 0);
  if (length > MOST_HEADER_BYTES) {
    const problem = `declares a header of ${length} bytes, over the limit of ${MOST_HEADER_BYTES}`;
    throw fileError('TOO_LARGE', source.name, problem);
  }
  const start = VERSION_END + lengthBytes.length;
  // Versions differ in encoding, but only in the field names of structured arrays.
  const text = new TextDecoder().decode(await take(start, length)).trim();
  const fields = parseLiteral(text);
  if (!isRecord(fields)) throw invalid(`has a header that is not a Python dictionary: ${show(text)}`);
  const { descr, fortran_order: fortranOrder, shape } = fields;
  if (typeof descr !== 'string' && !Array.isArray(descr)) throw invalid(`has a descr of ${show(descr)}, not a dtype`);
  if (typeof fortranOrder !== 'boolean') throw invalid(`has a fortran_order of ${show(fortranOrder)}`);
  if (!Array.isArray(shape) || !shape.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw invalid(`must have a shape of whole numbers from 0 to 2^53 - 1, not ${show(shape)}`);
  }
  return { descr: typeof descr === 'string' ? descr : undefined, fortranOrder, shape, dataStart: start + length };
}

/** Version 1.0, which every header of ours fits. */
export function encodeHeader(descr: string, shape: readonly number[]): Uint8Array {
  const sizes = shape.length === 1 ? `${shape[0]},` : shape.join(', ');
  const literal = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${sizes}), }`;
  const length = roundUp(VERSION_END + 2 + literal.length + 1, ALIGNMENT) - VERSION_END - 2;
  const lead = MAGIC + String.fromCharCode(1, 0, length & 0xff, length >> 8);
  return Uint8Array.from(`${lead}${literal.padEnd(length - 1)}\n`, (char) => char.charCodeAt(0));
}
