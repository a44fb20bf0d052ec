/** What the `config.json` beside a checkpoint says of its quantisation. */
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { isRecord, isSizes, parseWithNonFinite } from '../json.js';

export type Block = readonly [rows: number, columns: number];

type Settings = Readonly<Record<string, unknown>>;

export interface QuantizationConfig {
  /** Its `quantization_config`. */
  readonly settings: Settings;
  /** MLX has a key of its own. */
  readonly mlx?: Settings;
  readonly modelType?: unknown;
  /** Whether it says, in transformers' way, that the weights are quantised. */
  readonly isStated: boolean;
  /** Such as `fp8` or `compressed-tensors`. */
  readonly method?: unknown;
  /** ChatGLM packs two 4-bit codes into an int8, under the names of 8-bit ones. */
  readonly isPacked: boolean;
  readonly blocks: readonly Block[];
}

export const CONFIG_NAME = 'config.json';
const MOST_BYTES = 1 << 24;

function blockOf(stated: unknown): Block[] {
  const sizes = typeof stated === 'string' ? stated.split('x').map(Number) : stated;
  return isSizes(sizes) && sizes.length === 2 && !sizes.includes(0) ? [[sizes[0], sizes[1]]] : [];
}

/** compressed-tensors' groups of layers, with what each says of its weights. */
export function groupsIn(settings: Settings): { format: unknown; weights: Settings }[] {
  return Object.values(isRecord(settings.config_groups) ? settings.config_groups : {}).flatMap((group) =>
    isRecord(group) && isRecord(group.weights)
      ? [{ format: group.format ?? settings.format, weights: group.weights }]
      : [],
  );
}

export const blocksOf = (weights: Settings): Block[] => [
  ...blockOf(weights.block_structure),
  ...blockOf([1, weights.group_size]),
];

function blocksIn(settings: Settings): Block[] {
  return [
    ...blockOf(settings.weight_block_size),
    ...(settings.quant_method === 'mxfp8' ? blockOf([1, 32]) : []),
    ...groupsIn(settings).flatMap(({ weights }) => blocksOf(weights)),
  ];
}

/** Whether compressed-tensors turns the layers' inputs at run time, so that their weights are not those of the plain model. */
export function hasTransforms({ transform_config: transforms }: Settings): boolean {
  return isRecord(transforms) && Object.keys(transforms).length > 0;
}

async function readConfig(model: ByteSource): Promise<unknown> {
  const source = await model.openSibling?.(CONFIG_NAME);
  try {
    if (!source || source.byteLength > MOST_BYTES) return undefined;
    return parseWithNonFinite(new TextDecoder().decode(await readBytes(source, 0, source.byteLength)));
  } finally {
    await source?.close?.();
  }
}

export function quantizationIn(config: Settings): QuantizationConfig {
  const stated = [config, config.text_config]
    .filter(isRecord)
    .flatMap((each) => [each.quantization_config, each.compression_config])
    .find(isRecord);
  const [settings, isPacked] = [stated ?? {}, config.quantization_bit === 4];
  return {
    settings,
    mlx: isRecord(config.quantization) ? config.quantization : undefined,
    modelType: config.model_type,
    isStated: stated !== undefined || isPacked,
    method: settings.quant_method,
    isPacked,
    blocks: blocksIn(settings),
  };
}

/** A config that cannot be read counts as none: codes that need it are then kept or refused. */
export async function configBeside(model: ByteSource): Promise<QuantizationConfig> {
  const config = await readConfig(model).catch(() => undefined);
  return quantizationIn(isRecord(config) ? config : {});
}
