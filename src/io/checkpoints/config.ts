/** What the `config.json` beside a checkpoint says of its quantisation. */
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { isRecord, isSizes } from '../json.js';

export type Block = readonly [rows: number, columns: number];

export interface QuantizationConfig {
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

function blocksIn(settings: Record<string, unknown>): Block[] {
  const groups = Object.values(isRecord(settings.config_groups) ? settings.config_groups : {});
  const weights = groups.map((group) => isRecord(group) && group.weights).filter(isRecord);
  return [
    ...blockOf(settings.weight_block_size),
    ...(settings.quant_method === 'mxfp8' ? blockOf([1, 32]) : []),
    ...weights.flatMap((each) => [...blockOf(each.block_structure), ...blockOf([1, each.group_size])]),
  ];
}

/** Python writes NaN and Infinity, which JSON lacks. No value that is read here is one. */
function parseAsPythonWrites(text: string): unknown {
  return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|(-?Infinity|NaN)/g, (match, bare) => (bare ? 'null' : match)));
}

async function readConfig(model: ByteSource): Promise<unknown> {
  const source = await model.openSibling?.(CONFIG_NAME);
  try {
    if (!source || source.byteLength > MOST_BYTES) return undefined;
    return parseAsPythonWrites(new TextDecoder().decode(await readBytes(source, 0, source.byteLength)));
  } finally {
    await source?.close?.();
  }
}

/** A config that cannot be read counts as none: codes that need it are then refused. */
export async function configBeside(model: ByteSource): Promise<QuantizationConfig | undefined> {
  const config = await readConfig(model).catch(() => undefined);
  if (!isRecord(config)) return undefined;
  const settings = [config, config.text_config]
    .filter(isRecord)
    .flatMap((each) => [each.quantization_config, each.compression_config])
    .find(isRecord);
  const isPacked = config.quantization_bit === 4;
  if (!settings && !isPacked) return undefined;
  return { method: settings?.quant_method, isPacked, blocks: blocksIn(settings ?? {}) };
}
