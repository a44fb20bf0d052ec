/** Turns the layers of packed checkpoints into weights under their own names and shapes. */
import type { StoredTensor } from '../../format.js';
import type { QuantizationConfig } from '../config.js';
import { CONV1D, holdsCodes, isCompanion, packedLayoutOf, splitName } from '../layouts.js';
import { bitsandbytes } from './bitsandbytes.js';
import { compressedTensors } from './compressed-tensors.js';
import { gptOss } from './gpt-oss.js';
import { awq, gptq } from './gptq.js';
import type { Decoded, Decoder, Layer } from './layer.js';
import { mlx } from './mlx.js';
import { Held, tensorIn } from './reading.js';

const DECODERS: readonly Decoder[] = [compressedTensors, gptq, awq, mlx, bitsandbytes, gptOss];

/** Some layouts need a small tensor read for each layer, perhaps from a server. */
const LAYERS_AT_ONCE = 16;

/** What stands for a tensor. One that was joined to another has nothing. */
export type Replacement = [StoredTensor, StoredTensor | undefined];

function entryOf(name: string, { weight, label }: Decoded, members: readonly StoredTensor[]): StoredTensor {
  if (weight.quantization) return { ...weight, name, members };
  const widen = (stored: StoredTensor): StoredTensor => ({
    ...weight,
    name,
    async readInto(target, offset) {
      // Whoever wrapped the tensor, to refuse a read after close() or to pause, must see this read too.
      await stored.readInto(target.subarray(0, 0), 0);
      await weight.readInto(target, offset);
    },
  });
  return { ...members[0], name, dtype: label, shape: weight.shape, widen, members };
}

/** AutoGPTQ gives a bias of zeros to a layer that has none. */
async function idleBias({ tensors, config }: Layer): Promise<Replacement[]> {
  const bias = tensors.get('bias');
  if (config.method !== 'gptq' || bias?.shape.length !== 1 || !/^b?float(16|32)$/.test(bias.dtype)) return [];
  return (await tensorIn(bias)).eq(0).all().item() ? [[bias, { ...bias, isIdle: true }]] : [];
}

async function decodeLayer(layer: Layer, names: ReadonlySet<string>): Promise<Replacement[]> {
  const found = (await Promise.all(DECODERS.map(async (decode) => decode(layer)))).flat();
  const entries = found.map((each) => {
    const name = [layer.name, each.leaf ?? 'weight'].filter(Boolean).join('.');
    return entryOf(
      name,
      each,
      each.members.filter((member) => member !== undefined),
    );
  });
  const members = entries.flatMap((entry) => entry.members!);
  const bearsOnWeights = (leaf: string, tensor: StoredTensor): boolean =>
    isCompanion(leaf) || holdsCodes(tensor) || packedLayoutOf([tensor]) !== undefined;
  const isLeftOver = [...layer.tensors].some(
    ([leaf, tensor]) => !members.includes(tensor) && bearsOnWeights(leaf, tensor),
  );
  const isTaken = entries.some(({ name, members }) => names.has(name) && name !== members![0].name);
  if (entries.length === 0 || isLeftOver || isTaken || new Set(members).size < members.length) return [];
  const replaced = entries.flatMap((entry) =>
    entry.members!.map((member, at): Replacement => [member, at === 0 ? entry : undefined]),
  );
  return [...replaced, ...(await idleBias(layer))];
}

/** Gives the layers that are decoded. `names` are those of all the file's tensors. */
export async function decodeLayers(
  layers: ReadonlyMap<string, readonly StoredTensor[]>,
  names: ReadonlySet<string>,
  config: QuantizationConfig,
): Promise<Map<string, Replacement[]>> {
  const decoded = new Map<string, Replacement[]>();
  // AWQ divides some models' activations by `scales` of their own, without which its weights are not the layers'.
  const dividesActivations = (own: readonly StoredTensor[]): boolean =>
    own.length === 1 && /\.scales$/.test(own[0].name) && own[0].shape.length === 1;
  if (config.method === 'awq' && [...layers.values()].some(dividesActivations)) return decoded;
  const held = new Held();
  const packed = [...layers].flatMap(([name, own]): Layer[] => {
    const mayBeConv1d = CONV1D.layer.test(name);
    if (!packedLayoutOf(own) || (mayBeConv1d && config.modelType === undefined)) return [];
    const tensors = new Map(own.map((each) => [splitName(each.name).leaf, each]));
    return [{ name, tensors, config, held, isTransposed: mayBeConv1d && CONV1D.modelTypes.includes(config.modelType) }];
  });
  for (let at = 0; at < packed.length; at += LAYERS_AT_ONCE) {
    const batch = packed.slice(at, at + LAYERS_AT_ONCE);
    const results = await Promise.all(batch.map((layer) => decodeLayer(layer, names)));
    results.forEach((each, index) => each.length > 0 && decoded.set(batch[index].name, each));
  }
  return decoded;
}
