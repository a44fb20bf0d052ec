import { roundUp } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import { describeEntry, dtypeLabel, type Entry, type FormatWriter, type Layout } from '../format.js';
import { fileError, tensorError } from '../messages.js';
import { originOf, type Metadata } from '../metadata.js';
import { groupsOf } from '../stored/splitting.js';
import { encodeHeader } from './encoding.js';
import { ALIGNMENT_KEY, checkAlignment, DEFAULT_ALIGNMENT, LATEST_VERSION } from './layout.js';
import { PART_COUNT_KEY, PART_KEY, partName, SPLIT_KEYS, TENSOR_COUNT_KEY } from './split.js';
import { codeOfTensorType } from './tensor-types.js';
import { typedValues, type Single } from './values.js';

function checkEntry(file: string, entry: Entry): void {
  const { name, dtype, quantization } = entry;
  // GGUF's int8 has no scales.
  if (codeOfTensorType(dtype) !== undefined && !(quantization && findFormat(dtype))) return;
  const remedy = quantization ? "use one of ggml's schemes, such as q8_0" : 'convert it';
  const problem = `is ${dtypeLabel(describeEntry(entry))}, which GGUF lacks; ${remedy}, or write safetensors`;
  throw tensorError('UNSUPPORTED_DTYPE', file, name, problem);
}

function alignmentOf(file: string, values: ReadonlyMap<string, Single>): number {
  const declared = values.get(ALIGNMENT_KEY);
  if (!declared) return DEFAULT_ALIGNMENT;
  return checkAlignment('INVALID_ARGUMENT', file, declared[0], declared instanceof Uint32Array);
}

function layOutFile<T extends Entry>(
  file: string,
  version: number,
  values: ReadonlyMap<string, Single>,
  entries: readonly T[],
): Layout<T> {
  const alignment = alignmentOf(file, values);
  const offsets = new Map<T, number>();
  let end = 0;
  for (const entry of entries) {
    checkEntry(file, entry);
    offsets.set(entry, end);
    end += roundUp(entry.byteLength, alignment);
  }
  const zeros = new Uint8Array(alignment);
  return [encodeHeader(file, version, values, offsets), ...entries].flatMap((piece) => [
    piece,
    zeros.subarray(0, roundUp(piece.byteLength, alignment) - piece.byteLength),
  ]);
}

/** Without a version: that of the file that the metadata came from, or else the latest. */
export function ggufWriter(version?: number): FormatWriter {
  const versionFor = (metadata: Metadata): number => version ?? originOf(metadata)?.version ?? LATEST_VERSION;
  return {
    layOut(file, entries, { metadata }) {
      const values = typedValues(file, metadata);
      if (Number(values.get(PART_COUNT_KEY)?.[0]) > 1) {
        throw fileError(
          'INVALID_ARGUMENT',
          file,
          `metadata ${PART_COUNT_KEY} is for split files, which splitSize makes`,
        );
      }
      const layout = layOutFile(file, versionFor(metadata), values, entries);
      return entries.length === 0 && originOf(metadata)?.bare ? layout.slice(0, 1) : layout;
    },
    split(file, entries, context, size) {
      const { metadata } = context;
      const groups = groupsOf(file, entries, size, ({ byteLength }) => byteLength);
      if (groups.length <= 1) return new Map([[file, this.layOut(file, entries, context)]]);
      const values = [...typedValues(file, metadata)].filter(([key]) => !SPLIT_KEYS.includes(key));
      return new Map(
        groups.map((group, index) => {
          const name = partName(file, index, groups.length);
          const own = new Map<string, Single>([
            // Other readers take each part's alignment from that part.
            ...values.filter(([key]) => index === 0 || key === ALIGNMENT_KEY),
            [PART_KEY, Uint16Array.of(index)],
            [PART_COUNT_KEY, Uint16Array.of(groups.length)],
            [TENSOR_COUNT_KEY, Int32Array.of(entries.length)],
          ]);
          return [name, layOutFile(name, versionFor(metadata), own, group)];
        }),
      );
    },
  };
}
