import { advise } from '../../core/audience.js';
import { DemitensorError, show } from '../../core/errors.js';
import { product, roundUp } from '../../core/numbers.js';
import type { ByteSource } from '../bytes/byte-source.js';
import type { Contents, FormatReader, ReadContext, StoredTensor } from '../format.js';
import { checkNotLookalike, readHead } from '../lookalikes.js';
import { fileError, quote, tensorError } from '../messages.js';
import { withOrigin } from '../metadata.js';
import { ALIGNMENT_KEY, checkAlignment, DEFAULT_ALIGNMENT, FORMAT_NAME } from './layout.js';
import { parseHeader, type Header, type TensorInfo } from './parsing.js';
import { isPartName, PART_COUNT_KEY, PART_KEY, partName, SPLIT_KEYS, TENSOR_COUNT_KEY } from './split.js';
import { MOST_PARTS } from '../stored/splitting.js';
import { withValues } from './widening.js';

interface Part {
  readonly source: ByteSource;
  readonly header: Header;
}

function knownLength(file: string, { name, shape, type: { dtype, block } }: TensorInfo): number | undefined {
  if (!block) return product(shape) === 0 ? 0 : undefined;
  if ((shape.at(-1) ?? 1) % block.length === 0) return (product(shape) / block.length) * block.bytes;
  const problem = `is ${dtype} of shape ${show(shape)}, whose rows do not fill blocks of ${block.length}`;
  throw tensorError('INVALID_FILE', file, name, problem);
}

function declaredAlignment({ source, header: { values, numbers } }: Part): number | undefined {
  if (!values.has(ALIGNMENT_KEY)) return undefined;
  const isUint32 = numbers.get(ALIGNMENT_KEY) instanceof Uint32Array;
  return checkAlignment('INVALID_FILE', source.name, values.get(ALIGNMENT_KEY), isUint32);
}

/** Whether the part is as long as it would be if it were padded to this alignment throughout. */
function isPaddedTo({ source, header }: Part, alignment: number): boolean {
  const last = header.tensors.at(-1);
  const length = last ? knownLength(source.name, last) : 0;
  if (header.tensors.some(({ offset }) => offset % alignment !== 0)) return false;
  if (length === undefined) return source.byteLength % alignment === 0;
  return roundUp(header.byteLength, alignment) + (last?.offset ?? 0) + roundUp(length, alignment) === source.byteLength;
}

/** gguf-py pads every part to the alignment that only the first declares, and llama.cpp pads them to the default. */
function alignmentOf(part: Part, first: Part): number {
  const own = declaredAlignment(part);
  if (own) return own;
  const inherited = declaredAlignment(first) ?? DEFAULT_ALIGNMENT;
  return [inherited, DEFAULT_ALIGNMENT].find((alignment) => isPaddedTo(part, alignment)) ?? inherited;
}

function tensorsOf({ source, header }: Part, alignment: number): StoredTensor[] {
  const dataStart = roundUp(header.byteLength, alignment);
  const available = source.byteLength - dataStart;
  const lengths = new Map(header.tensors.map((info) => [info, knownLength(source.name, info)]));
  // An empty tensor shares its offset with the next.
  const inPlace = header.tensors.filter((info) => lengths.get(info) !== 0).sort((a, b) => a.offset - b.offset);
  inPlace.forEach((info, index) => {
    const invalid = (problem: string): Error => tensorError('INVALID_FILE', source.name, info.name, problem);
    const next = inPlace.at(index + 1);
    // A tensor of an unknown type is taken to reach the next.
    const length = lengths.get(info) ?? Math.max((next?.offset ?? available) - info.offset, 1);
    const end = info.offset + length;
    if (info.offset % alignment !== 0) {
      throw invalid(`has the offset ${info.offset}, which is no multiple of the alignment, ${alignment}`);
    }
    if (next && end > next.offset) throw invalid(`overlaps tensor ${quote(next.name)}`);
    if (end > available) throw invalid('runs past the end of the file, which is truncated');
    lengths.set(info, length);
  });
  return header.tensors.map((info): StoredTensor => {
    const { name, shape, type, offset: start } = info;
    return {
      name,
      dtype: type.dtype,
      shape,
      byteLength: lengths.get(info)!,
      ...(type.kind === 'quantized' && { quantization: { companions: new Map() } }),
      ...(type.kind === 'opaque' && { onlyIn: FORMAT_NAME }),
      readInto: (target, offset) => source.readInto(target, dataStart + start + offset),
    };
  });
}

function metadataOf(
  { source, header }: Part,
  without: readonly string[] = [],
): Pick<Contents, 'metadata' | 'storedStrings'> {
  const { version, values, storedStrings, numbers, byteLength } = header;
  const pairs = [...values].filter(([key]) => !without.includes(key) && !storedStrings.has(key));
  const origin = { version, numbers, bare: byteLength === source.byteLength };
  return { metadata: withOrigin(Object.fromEntries(pairs), origin), storedStrings };
}

async function readPart(
  model: string,
  name: string,
  opening: Promise<ByteSource>,
  leavesStrings?: boolean,
): Promise<Part> {
  const source = await opening.catch((cause: unknown) => {
    if (!(cause instanceof DemitensorError) || cause.code !== 'FILE_NOT_FOUND') throw cause;
    const absence = advise({ program: 'is missing', page: 'was not chosen; choose all the parts, or their folder' });
    throw fileError(cause.code, model, `is a part of a split model, and ${quote(name)} ${absence}`);
  });
  checkNotLookalike(await readHead(source), source.name);
  return { source, header: await parseHeader(source, leavesStrings) };
}

function joinParts(model: string, parts: readonly Part[]): Contents {
  const tensors = parts.flatMap((part) => tensorsOf(part, alignmentOf(part, parts[0])));
  const names = new Set<string>();
  for (const { name } of tensors) {
    if (names.has(name)) throw tensorError('INVALID_FILE', model, name, 'is in two parts of the model');
    names.add(name);
  }
  parts.forEach(({ source, header: { values } }, index) => {
    const expected = { [PART_KEY]: index, [PART_COUNT_KEY]: parts.length, [TENSOR_COUNT_KEY]: tensors.length };
    for (const [key, value] of Object.entries(expected)) {
      if (Number(values.get(key)) === value) continue;
      const problem = `its ${key} is ${show(values.get(key))}, not ${value}`;
      throw fileError('INVALID_FILE', source.name, `does not belong with the other parts: ${problem}`);
    }
  });
  return { tensors, ...metadataOf(parts[0], SPLIT_KEYS), shards: parts.map(({ source }) => source.name) };
}

async function readParts(source: ByteSource, { openPart, leavesStrings }: ReadContext): Promise<Contents> {
  const opened = { source, header: await parseHeader(source, leavesStrings) };
  const count = Number(opened.header.values.get(PART_COUNT_KEY));
  if (!(count > 1)) return { tensors: tensorsOf(opened, alignmentOf(opened, opened)), ...metadataOf(opened) };

  if (count > MOST_PARTS)
    throw fileError('TOO_LARGE', source.name, `has ${count} parts, over the limit of ${MOST_PARTS}`);
  const ownName = source.name.split(/[/\\]/).at(-1)!;
  if (!isPartName(ownName)) {
    const need = `it must be opened by a path that ends as in ${partName('model', 0, count)}`;
    throw fileError('INVALID_ARGUMENT', source.name, `is one of ${count} parts of a split model, so ${need}`);
  }
  const parts: Part[] = [];
  while (parts.length < count) {
    const name = partName(ownName, parts.length, count);
    parts.push(name === ownName ? opened : await readPart(source.name, name, openPart(name), leavesStrings));
  }
  return joinParts(source.name, parts);
}

export const ggufReader: FormatReader = {
  async read(source, context) {
    const contents = await readParts(source, context);
    return { ...contents, tensors: withValues(source.name, contents.tensors, context.options.separateScales) };
  },
};
