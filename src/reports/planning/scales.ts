/** Finds the scales of a quantised checkpoint. Files do not mark them, so this goes by the names that tools give them. */
import { findFormat } from '../../formats/dtypes.js';
import { findScheme } from '../../formats/schemes.js';
import { diskFor } from '../../io/bytes/disk.js';
import type { Entry, StoredTensor } from '../../io/format.js';
import { isRecord, isSizes, parseJsonObject } from '../../io/json.js';
import { quote, tensorError } from '../../io/messages.js';
import type { OpenContents } from '../../io/reading.js';
import { sameShape } from '../../ops/shapes.js';
import { show } from '../../support/errors.js';
import { nodeProcess } from '../../support/host.js';
import { product } from '../../support/numbers.js';

const SCALE_LIKE = /scale|absmax|quant_map|^SCB$/i;
/** Learnt parameters that only sound like it. */
const ORDINARY = /logit_scale|layer_?scale|scale_shift/i;
/** Unmistakable even in a shard that lacks the weights themselves. */
const OF_WEIGHTS = /weight_scale|scale_weight|scale_inv/i;
/** These need not stand beside any codes. */
const OF_ACTIVATIONS = /^(input|output|activation|[qkv]|kv)_scale$|^scale_input$/i;
/** Zero points and the like, beside which a scale alone would not give the weights. */
const OFFSET_LIKE = /zero_?point|zeros|g_idx/i;

/** Codes that would need a scale and have none of their own. */
export function isNarrowFloat({ dtype, quantization }: Entry): boolean {
  const format = findFormat(dtype);
  return !quantization && format?.kind === 'float' && format.bits <= 8;
}

function split(name: string): { layer: string; leaf: string } {
  const at = Math.max(name.lastIndexOf('.'), name.lastIndexOf('/'));
  return { layer: name.slice(0, Math.max(at, 0)), leaf: name.slice(at + 1) };
}

/** Codes are narrow floats, bytes, or weights packed into wider integers. */
function holdsCodes(entry: Entry): boolean {
  const { leaf } = split(entry.name);
  const format = findFormat(entry.dtype);
  if (entry.quantization || leaf === 'bias' || SCALE_LIKE.test(leaf)) return false;
  return isNarrowFloat(entry) || (format?.kind === 'integer' && (format.bits <= 8 || leaf.includes('weight')));
}

export function findScales<T extends Entry>(tensors: readonly T[]): Set<T> {
  // The scale of `layer.weight` may be `layer.scale` or `layer.weight.scale`.
  const owners = new Set(tensors.filter(holdsCodes).flatMap(({ name }) => [name, split(name).layer]));
  const isScale = ({ name }: T): boolean => {
    const { layer, leaf } = split(name);
    if (OF_WEIGHTS.test(leaf) || (owners.size > 0 && OF_ACTIVATIONS.test(leaf))) return true;
    return owners.has(layer) && SCALE_LIKE.test(leaf) && !ORDINARY.test(leaf);
  };
  return new Set(tensors.filter(isScale));
}

export type Block = readonly [rows: number, columns: number];

/** How a companion tensor scales fp8 codes. */
export interface Scaling {
  readonly scale: StoredTensor;
  /** Along a row. Without it a row has one scale. */
  readonly blockSize?: number;
  /** For a row of the codes, counting over all leading axes. */
  rowOfScales(row: number): number;
}

/** Where transformers states a checkpoint's block size. */
export const CONFIG_NAME = 'config.json';

export function blockInConfig(bytes: Uint8Array, file: string): Block | undefined {
  const config = parseJsonObject(bytes, file, 'the file').get('quantization_config');
  const block = isRecord(config) && config.weight_block_size;
  return isSizes(block) && block.length === 2 && !block.includes(0) ? [block[0], block[1]] : undefined;
}

async function blockBeside(model: string): Promise<Block | undefined> {
  if (!nodeProcess) return undefined;
  const { fs, paths } = diskFor(model);
  const path = paths.join(paths.dirname(model), CONFIG_NAME);
  const bytes = await fs.readFile(path).catch(() => undefined);
  return bytes && blockInConfig(bytes, path);
}

/** One scale for the tensor, for each row, or for each index of its first axes, such as each expert. */
function byRows({ shape }: StoredTensor, scale: StoredTensor): Scaling | undefined {
  const axes = scale.shape.findLastIndex((size) => size !== 1) + 1;
  const leading = shape.slice(0, -1);
  if (!sameShape(scale.shape.slice(0, axes), leading.slice(0, axes))) return undefined;
  const rowsToAScale = product(leading.slice(axes));
  return { scale, rowOfScales: (row) => Math.floor(row / rowsToAScale) };
}

function byBlocks({ shape }: StoredTensor, scale: StoredTensor, [height, width]: Block): Scaling | undefined {
  if (shape.length < 2) return undefined;
  const [rows, columns] = shape.slice(-2);
  const bands = Math.ceil(rows / height);
  if (!sameShape(scale.shape, [...shape.slice(0, -2), bands, Math.ceil(columns / width)])) return undefined;
  const rowOfScales = (row: number): number => Math.floor(row / rows) * bands + Math.floor((row % rows) / height);
  return { scale, blockSize: width, rowOfScales };
}

/** The names under which tools store a factor of the codes. DeepSeek's `_scale_inv` is one too. */
function factorNames(name: string): string[] {
  return [
    `${name}_scale`,
    `${name}_scale_inv`,
    ...(name.endsWith('.weight') ? [name.replace(/weight$/, 'scale_weight')] : []),
  ];
}

/** How to scale each narrow float among `wanted`, if the file has scales at all. It throws rather than guess. */
export async function scalingsOf(
  file: OpenContents,
  wanted: readonly StoredTensor[],
  stated?: Block,
  usualRemedy = '--keep it to convert the rest',
): Promise<Map<StoredTensor, Scaling>> {
  const scalings = new Map<StoredTensor, Scaling>();
  const scales = findScales(file.tensors);
  const narrow = wanted.filter(isNarrowFloat);
  if (scales.size === 0 || narrow.length === 0) return scalings;
  // A layer may have several weights, each with its factor.
  const factors = new Set(file.tensors.filter(isNarrowFloat).flatMap(({ name }) => factorNames(name)));
  const byName = new Map([...scales].map((scale) => [scale.name, scale]));
  const strangers = new Map<string, StoredTensor>();
  for (const each of file.tensors) {
    const { layer, leaf } = split(each.name);
    const bearsOnWeights = (scales.has(each) || OFFSET_LIKE.test(leaf)) && !OF_ACTIVATIONS.test(leaf);
    if (bearsOnWeights && !factors.has(each.name)) strangers.set(layer, each);
  }

  let block = stated;
  for (const stored of narrow) {
    const { name, dtype, shape } = stored;
    const refuse = (problem: string, remedy = usualRemedy): Error =>
      tensorError('UNSUPPORTED_DTYPE', file.name, name, `is ${dtype} ${problem}; ${remedy}`);
    const [scale, second] = factorNames(name).flatMap((each) => byName.get(each) ?? []);
    const stranger = second ?? strangers.get(name) ?? strangers.get(split(name).layer);
    if (stranger) throw refuse(`beside ${quote(stranger.name)}, which cannot be applied`);
    if (!scale)
      throw refuse(`in a checkpoint with scales, such as ${quote([...scales][0].name)}, but its own is not found`);
    if (!findScheme(dtype) || findFormat(scale.dtype)?.kind !== 'float') {
      throw refuse(`with ${scale.dtype} scales, ${quote(scale.name)}, which cannot be applied`);
    }
    let scaling = byRows(stored, scale);
    if (!scaling && (block ??= await blockBeside(file.name))) scaling = byBlocks(stored, scale, block);
    if (!scaling) {
      const shapes = `${show(shape)} with scales ${quote(scale.name)} ${show(scale.shape)}`;
      const problem = block ? `which do not fit blocks of ${block.join('x')}` : 'whose block size is not stated';
      throw refuse(`${shapes}, ${problem}`, "give the checkpoint's block size, as in --from-block 128x128");
    }
    scalings.set(stored, scaling);
  }
  return scalings;
}
