/** Our quantised tensors in the layout of compressed-tensors, and the `quantization_config` that describes them. */
import { findFormat, INT32 } from '../../formats/dtypes.js';
import { METHOD, PACKED_FORMAT, wordsFor } from '../../io/checkpoints/packed/compressed-tensors.js';
import { withSignsFlipped } from '../../io/checkpoints/packed/integers.js';
import { BufferRing } from '../../io/chunks.js';
import { describeEntry, dtypeLabel, type OutgoingTensor } from '../../io/format.js';
import { quote, tensorError } from '../../io/messages.js';
import { chunksOfTensor, outgoingTensor } from '../../io/outgoing.js';
import { recut } from '../../io/stored/elements.js';
import { tensor } from '../../tensor/creation.js';
import { IN_BLOCK, layerOf } from './layers.js';
import { isHeld, unheld } from './targets.js';

/** What a group of layers has in common, in the words of config.json. */
interface Coding {
  readonly format: string;
  readonly weights: Record<string, unknown>;
}

export interface Packed extends Coding {
  readonly layer: string;
  /** Each is made from those before it, so they are written in this order. */
  readonly tensors: readonly OutgoingTensor[];
  readonly hasShortTiles?: boolean;
}

const WORD_BYTES = 4;

async function bytesOf(side: OutgoingTensor): Promise<Uint8Array> {
  for await (const bytes of recut(side.chunks(), side.byteLength)) return bytes;
  return new Uint8Array(0);
}

/** We repeat a tile's scale for each of its rows. */
function ofTiles(folder: string, scales: OutgoingTensor, height: number): OutgoingTensor {
  const [rows, groups] = scales.shape;
  const [bands, rowBytes] = [Math.ceil(rows / height), scales.byteLength / rows];
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const [all, bytes] = [await bytesOf(scales), new Uint8Array(bands * rowBytes)];
    for (let row = 0; row < rows; row++) {
      const [own, start] = [all.subarray(row * rowBytes, (row + 1) * rowBytes), Math.floor(row / height) * rowBytes];
      if (row % height === 0) bytes.set(own, start);
      else if (own.some((byte, at) => byte !== bytes[start + at]))
        throw tensorError('INVALID_ARGUMENT', folder, scales.name, 'has several scales within a tile');
    }
    yield bytes;
  }
  return { ...scales, shape: [bands, groups], byteLength: bands * rowBytes, chunks };
}

/** They are packed down each column. */
function packedZeroPoints(points: OutgoingTensor, bits: number): OutgoingTensor {
  const [rows, groups] = points.shape;
  const shape = [wordsFor(rows, bits), groups];
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const [all, words] = [await bytesOf(points), new Int32Array(shape[0] * groups)];
    for (let row = 0, at = 0; row < rows; row++) {
      const [start, shift] = [Math.floor((row * bits) / 32) * groups, (row * bits) % 32];
      for (let group = 0; group < groups; group++)
        words[start + group] |= ((all[at++] + 2 ** (bits - 1)) % 2 ** bits) << shift;
    }
    yield* chunksOfTensor(tensor(words));
  }
  return { name: points.name, dtype: INT32.name, shape, byteLength: WORD_BYTES * shape[0] * groups, chunks };
}

export class Packer {
  /** One is being written while the next is filled. */
  readonly #ring = new BufferRing(2);

  constructor(private readonly folder: string) {}

  /** `height` is how many rows share their scales. */
  pack(weight: OutgoingTensor, height = 1): Packed {
    const { name, dtype, shape, byteLength } = weight;
    const { blockSize, companions } = weight.quantization!;
    const [rows, columns] = shape;
    const refuse = (how = ''): Error =>
      unheld(this.folder, `${quote(name)} as ${dtypeLabel(describeEntry(weight))}${how}`);
    if (!isHeld(dtype) || shape.length !== 2 || !name.endsWith('.weight')) throw refuse();
    const { kind, bits } = findFormat(dtype)!;
    const named = (side: OutgoingTensor | undefined, suffix: string): OutgoingTensor | undefined =>
      side && { ...side, name: name + suffix };
    const [scales, points] = [
      named(companions.get('scales'), '_scale')!,
      named(companions.get('zeroPoints'), '_zero_point'),
    ];
    const isShared = scales.shape.length === 1;
    const strategy = blockSize === undefined ? (isShared ? 'tensor' : 'channel') : height > 1 ? 'block' : 'group';
    const fits =
      kind === 'float'
        ? strategy === 'tensor' || (!isShared && strategy !== 'group')
        : !isShared && points?.shape.length !== 1 && height === 1 && columns % (blockSize ?? 1) === 0;
    if (!fits || (columns * bits) % 32 !== 0) throw refuse(' with such scales, or rows of that length');
    const weights = {
      num_bits: bits,
      type: kind === 'float' ? 'float' : 'int',
      symmetric: !points,
      strategy,
      group_size: strategy === 'group' ? blockSize : null,
      block_structure: strategy === 'block' ? [height, blockSize] : null,
      dynamic: false,
    };
    const layer = layerOf(name);
    if (kind === 'float') {
      const codes = { name, dtype, shape, byteLength, alignment: WORD_BYTES, chunks: () => weight.chunks() };
      const tensors = [codes, strategy === 'block' ? ofTiles(this.folder, scales, height) : scales];
      return { layer, format: 'float-quantized', weights, tensors, hasShortTiles: columns % (blockSize ?? 1) !== 0 };
    }
    // vLLM runs int8 weights with float activations only from this format.
    const codes = { name: `${name}_packed`, dtype: INT32.name, shape: [rows, wordsFor(columns, bits)], byteLength };
    const stated = outgoingTensor(`${name}_shape`, tensor([rows, columns], { dtype: 'int64' }));
    const tensors = [stated, { ...codes, chunks: () => this.#unsigned(weight, bits) }, scales];
    return {
      layer,
      format: PACKED_FORMAT,
      weights,
      tensors: points ? [...tensors, packedZeroPoints(points, bits)] : tensors,
    };
  }

  async *#unsigned(weight: OutgoingTensor, bits: number): AsyncGenerator<Uint8Array> {
    for await (const chunk of weight.chunks()) yield withSignsFlipped(chunk, bits, this.#ring.next(chunk.length));
  }
}

/** Activations are not quantised. `left` names the layers that stay plain, and `namesOf` gives each name's spellings. */
export function quantizationConfig(
  packed: readonly Packed[],
  left: readonly string[],
  namesOf: (layer: string) => string[],
): Record<string, unknown> {
  const groups = new Map<string, Coding & { layers: string[] }>();
  for (const { layer, format, weights } of packed) {
    const key = JSON.stringify(weights);
    if (!groups.has(key)) groups.set(key, { format, weights, layers: [] });
    groups.get(key)!.layers.push(layer);
  }
  const described = Array.from(groups.values(), ({ format, weights, layers }) => ({
    targets: groups.size === 1 ? ['Linear'] : layers.flatMap(namesOf),
    weights,
    input_activations: null,
    output_activations: null,
    format,
  }));
  const formats = new Set(described.map(({ format }) => format));
  return {
    quant_method: METHOD,
    format: formats.size === 1 ? described[0].format : 'mixed-precision',
    quantization_status: 'compressed',
    config_groups: Object.fromEntries(described.map((group, at) => [`group_${at}`, group])),
    // The pattern is for the heads that a checkpoint lacks, since they are tied or are added for a task.
    ignore: [...new Set(['lm_head', ...left.flatMap(namesOf), `re:^(?!${IN_BLOCK})`])],
    kv_cache_scheme: null,
  };
}
