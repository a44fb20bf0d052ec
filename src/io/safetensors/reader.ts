import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import { findScheme } from '../../formats/schemes.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Contents, Entry, FormatReader } from '../format.js';
import { isRecord, isSizes, parseJsonObject } from '../json.js';
import { fileError, quote, tensorError } from '../messages.js';
import type { Metadata } from '../metadata.js';
import { checkStoredShape } from '../stored/entries.js';
import { bitsOf, DTYPES_BY_TAG, FORMAT_NAME, LENGTH_BYTES, METADATA_KEY, MOST_HEADER_BYTES } from './layout.js';
import { assemble } from './quantized.js';

interface PlacedEntry extends Omit<Entry, 'quantization' | 'members' | 'markers'> {
  /** From the end of the header. */
  readonly start: number;
}

async function readHeaderLength(source: ByteSource): Promise<number> {
  const { name, byteLength } = source;
  if (byteLength < LENGTH_BYTES) {
    throw fileError('INVALID_FILE', name, `is truncated: it has ${byteLength} bytes, too few for a header`);
  }
  const length = new DataView((await readBytes(source, 0, LENGTH_BYTES)).buffer).getBigUint64(0, true);
  if (length > MOST_HEADER_BYTES) {
    const problem = `declares a header of ${length} bytes, over the limit of ${MOST_HEADER_BYTES}`;
    throw fileError('TOO_LARGE', name, `${problem}; it is damaged, or not a safetensors file`);
  }
  if (length === 0n)
    throw fileError('INVALID_FILE', name, 'declares an empty header; it may be an unfinished download');
  if (length > byteLength - LENGTH_BYTES) {
    const problem = `the header takes ${length} bytes, and only ${byteLength - LENGTH_BYTES} are there`;
    throw fileError('INVALID_FILE', name, `is truncated: ${problem}`);
  }
  return Number(length);
}

function readMetadata(file: string, value: unknown): Metadata {
  if (value === undefined || value === null) return {};
  if (!isRecord(value)) throw fileError('INVALID_FILE', file, `${METADATA_KEY} must be an object, not ${show(value)}`);
  for (const [key, text] of Object.entries(value)) {
    if (typeof text !== 'string') {
      throw fileError('INVALID_FILE', file, `metadata ${quote(key)} must be a string, not ${show(text)}`);
    }
  }
  return value as Metadata;
}

function readEntry(file: string, name: string, fields: unknown): PlacedEntry {
  const invalid = (problem: string): Error => tensorError('INVALID_FILE', file, name, problem);
  if (!isRecord(fields)) throw invalid(`must have a dtype, a shape and data_offsets, but is ${show(fields)}`);
  const { dtype: tag, shape, data_offsets: offsets } = fields;
  // One of our own names cannot pass as an unknown tag.
  if (typeof tag !== 'string' || tag === '' || findFormat(tag) || findScheme(tag)) {
    throw invalid(`must have a dtype such as "F32", not ${show(tag)}`);
  }
  if (!isSizes(shape)) throw invalid(`must have a shape of whole numbers from 0 to 2^53 - 1, not ${show(shape)}`);
  checkStoredShape(file, name, shape);
  if (!isSizes(offsets) || offsets.length !== 2 || offsets[0] > offsets[1]) {
    throw invalid(`must have data_offsets of a start and an end, in that order, not ${show(offsets)}`);
  }
  const dtype = DTYPES_BY_TAG.get(tag) ?? tag;
  const byteLength = offsets[1] - offsets[0];
  const bits = bitsOf(dtype);
  const needed = bits === undefined ? byteLength : (product(shape) * bits) / 8;
  if (needed !== byteLength) {
    const rest = Number.isInteger(needed) ? `its data_offsets span ${byteLength}` : 'must fill whole ones';
    throw invalid(`is ${tag} of shape ${show(shape)}, which takes ${needed} bytes, but ${rest}`);
  }
  return { name, dtype, shape, byteLength, start: offsets[0], ...(dtype === tag && { onlyIn: FORMAT_NAME }) };
}

/** Every byte after the header belongs to exactly one tensor. */
function checkCoverage(file: string, entries: readonly PlacedEntry[], available: number): void {
  const inPlace = entries.toSorted((a, b) => a.start - b.start || a.byteLength - b.byteLength);
  let end = 0;
  inPlace.forEach(({ name, start, byteLength }, index) => {
    const invalid = (problem: string): Error => tensorError('INVALID_FILE', file, name, problem);
    if (start < end) throw invalid(`overlaps tensor ${quote(inPlace[index - 1].name)}`);
    if (start > end) throw invalid(`follows a gap of ${start - end} bytes that belong to no tensor`);
    end += byteLength;
  });
  const cut = inPlace.find(({ start, byteLength }) => start + byteLength > available);
  if (cut) {
    const problem = `runs past the end of the file, which is truncated: ${end - available} bytes are missing`;
    throw tensorError('INVALID_FILE', file, cut.name, problem);
  }
  if (end < available) {
    const last = inPlace.length > 0 ? `the last tensor, ${quote(inPlace.at(-1)!.name)}` : 'a header with no tensors';
    throw fileError('INVALID_FILE', file, `has ${available - end} trailing bytes after ${last}`);
  }
}

/** The file as other readers see it, with quantised tensors in pieces. */
export async function readSafetensors(source: ByteSource): Promise<Contents> {
  const file = source.name;
  const headerLength = await readHeaderLength(source);
  const header = parseJsonObject(await readBytes(source, LENGTH_BYTES, headerLength), file, 'the header');
  const metadata = readMetadata(file, header.get(METADATA_KEY));
  header.delete(METADATA_KEY);
  const entries = Array.from(header, ([name, fields]) => readEntry(file, name, fields));
  const dataStart = LENGTH_BYTES + headerLength;
  checkCoverage(file, entries, source.byteLength - dataStart);
  return {
    metadata,
    tensors: entries.map(({ start, ...entry }) => ({
      ...entry,
      readInto: (target, offset) => source.readInto(target, dataStart + start + offset),
    })),
  };
}

export const safetensorsReader: FormatReader = {
  read: async (source) => assemble(source.name, await readSafetensors(source)),
};
