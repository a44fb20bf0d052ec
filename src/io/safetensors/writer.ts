import { product, roundUp } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import { diskFor } from '../bytes/disk.js';
import type { Entry, FormatWriter, Layout, OutgoingTensor } from '../format.js';
import { scanJson } from '../json.js';
import { fileError, quote, tensorError } from '../messages.js';
import { textMetadata, type Metadata } from '../metadata.js';
import { groupsOf, partSuffix } from '../stored/splitting.js';
import { bitsOf, DTYPES_BY_TAG, LENGTH_BYTES, METADATA_KEY, MOST_HEADER_BYTES, pathInside } from './layout.js';
import { DESCRIPTION_PREFIX, disassemble, type Member } from './quantized.js';

const TAGS_BY_DTYPE = new Map(Array.from(DTYPES_BY_TAG, ([tag, dtype]) => [dtype, tag]));
const WIDEST_ELEMENT = 8;
const SPACE = 0x20;

function checkEntry(file: string, { name, dtype, shape }: Entry): void {
  if (name === METADATA_KEY || !name.isWellFormed()) {
    const problem = name === METADATA_KEY ? 'safetensors reserves' : 'is not valid Unicode';
    throw tensorError('INVALID_ARGUMENT', file, name, `has a name that ${problem}`);
  }
  const format = findFormat(dtype);
  if (!format) return;
  if (!TAGS_BY_DTYPE.has(dtype)) {
    const problem = `is ${dtype}, which safetensors lacks; convert it with to(), or keep its bits with bitcast()`;
    throw tensorError('UNSUPPORTED_DTYPE', file, name, problem);
  }
  if ((product(shape) * format.storageBits) % 8 !== 0) {
    const problem = `has ${product(shape)} values of ${dtype}, which end inside a byte; safetensors needs whole bytes`;
    throw tensorError('INVALID_SHAPE', file, name, problem);
  }
}

/** An element of unknown width is taken to be as wide as the tensor's length allows. */
function alignmentOf({ dtype, byteLength, alignment }: Entry & Pick<OutgoingTensor, 'alignment'>): number {
  const widest = alignment ?? (bitsOf(dtype) ?? Infinity) / 8;
  return [WIDEST_ELEMENT, 4, 2].find((bytes) => bytes <= widest && byteLength % bytes === 0) ?? 1;
}

/** Tensors whose bytes stay together: one, or a quantised one's codes and companions, of which the last is widest. */
type Run<T> = readonly Member<T>[];

function startsOf<T>(order: readonly Run<T>[]): Map<Member<T>, number> {
  let end = 0;
  return new Map(order.flat().map((member) => [member, (end += member.byteLength) - member.byteLength]));
}

/** Readers that map the file need aligned elements, and gaps are forbidden, so wider ones go first if need be. */
function place<T>(runs: readonly Run<T>[]): Map<Member<T>, number> {
  const starts = startsOf(runs);
  if ([...starts].every(([member, start]) => start % alignmentOf(member) === 0)) return starts;
  return startsOf(runs.toSorted((a, b) => alignmentOf(b.at(-1)!) - alignmentOf(a.at(-1)!)));
}

function ownMetadata(file: string, metadata: Metadata): [string, string][] {
  const pairs = textMetadata(file, metadata);
  const reserved = pairs.find(([key]) => key.startsWith(DESCRIPTION_PREFIX));
  if (reserved) throw fileError('INVALID_ARGUMENT', file, `metadata ${quote(reserved[0])} has a reserved key`);
  return pairs;
}

function encodeHeader(file: string, members: readonly string[]): Uint8Array {
  const text = `{${members.join(',')}}`;
  const json = new TextEncoder().encode(text);
  const length = roundUp(json.length, WIDEST_ELEMENT);
  if (length > MOST_HEADER_BYTES) {
    throw fileError('TOO_LARGE', file, `the header would take ${length} bytes, over the limit of ${MOST_HEADER_BYTES}`);
  }
  // What is written must be within the limits of reading.
  scanJson(text, file, 'the header');
  const bytes = new Uint8Array(LENGTH_BYTES + length).fill(SPACE);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(length), true);
  bytes.set(json, LENGTH_BYTES);
  return bytes;
}

/** What stands for a tensor in a file. */
interface Stored {
  readonly members: Run<OutgoingTensor>;
  readonly description?: [key: string, value: string];
}

function storedOf(entries: readonly OutgoingTensor[]): Stored[] {
  const names = new Set(entries.map(({ name }) => name));
  return entries.map((entry) => {
    const { name, dtype, shape, byteLength, alignment } = entry;
    if (entry.quantization) return disassemble(entry, names);
    return { members: [{ name, dtype, shape, byteLength, alignment, piece: entry }] };
  });
}

function layOutFile(file: string, stored: readonly Stored[], metadata: Metadata): Layout {
  const pairs = [
    ...ownMetadata(file, metadata),
    ...stored.flatMap(({ description }) => (description ? [description] : [])),
  ];
  const runs = stored.map(({ members }) => members);
  const starts = place(runs);
  // Joined by hand, since an object would move names such as "2" to the front.
  const members = runs.flat().map((member) => {
    checkEntry(file, member);
    const { name, dtype, shape, byteLength } = member;
    const start = starts.get(member)!;
    const fields = { dtype: TAGS_BY_DTYPE.get(dtype) ?? dtype, shape, data_offsets: [start, start + byteLength] };
    return `${JSON.stringify(name)}:${JSON.stringify(fields)}`;
  });
  if (pairs.length > 0) members.unshift(`"${METADATA_KEY}":${JSON.stringify(Object.fromEntries(pairs))}`);
  return [encodeHeader(file, members), ...Array.from(starts.keys(), ({ piece }) => piece)];
}

const bytesOf = ({ members }: Stored): number => members.reduce((total, { byteLength }) => total + byteLength, 0);
const stemOf = (file: string): string => file.replace(/\.safetensors$/i, '');
const indexOf = (file: string): string => `${stemOf(file)}.safetensors.index.json`;

export const safetensorsWriter: FormatWriter = {
  layOut: (file, entries, { metadata }) => layOutFile(file, storedOf(entries), metadata),
  indexOf,
  split(file, entries, { metadata }, size) {
    const stored = storedOf(entries);
    const groups = groupsOf(file, stored, size, bytesOf);
    if (groups.length <= 1) return new Map([[file, layOutFile(file, stored, metadata)]]);
    const shards = groups.map((group, at) => {
      const path = `${stemOf(file)}${partSuffix(at, groups.length)}.safetensors`;
      return { group, path, name: diskFor(path).paths.basename(path) };
    });
    if (pathInside(shards[0].name) !== shards[0].name)
      throw fileError('INVALID_ARGUMENT', file, 'cannot be split, since an index may not name a shard with : or \\');
    const places = shards.flatMap(({ group, name }) =>
      group.flatMap(({ members }) => members.map((member) => [member.name, name])),
    );
    const index = {
      metadata: { total_size: stored.reduce((total, each) => total + bytesOf(each), 0) },
      weight_map: Object.fromEntries(places),
    };
    // The index comes last, so that it never names a shard that is not there.
    return new Map([
      ...shards.map(({ group, path }) => [path, layOutFile(path, group, metadata)] as const),
      [indexOf(file), [new TextEncoder().encode(`${JSON.stringify(index, null, 2)}\n`)]],
    ]);
  },
};
