/** Rewrites a model's config.json for its new weights. */
import { isRecord, replaceBareTokens } from '../../io/json.js';

export interface Changes {
  readonly dtype?: string;
  /** The new `quantization_config`, or null to remove the old one. */
  readonly quantization?: Record<string, unknown> | null;
}

const QUANTIZATION_KEYS = ['quantization_config', 'compression_config', 'quantization'];
/** transformers has used each. */
const DTYPE_KEYS = ['dtype', 'torch_dtype'];

/** `text` holds a JSON object. Numbers keep their spelling, since Python tells 1.0 from 1, and writes Infinity. */
export function rewrittenConfig(text: string, { dtype, quantization }: Changes): string {
  if (dtype === undefined && quantization === undefined) return text;
  const mark = crypto.randomUUID();
  const config = JSON.parse(replaceBareTokens(text, /^(-?\d|-?Infinity$|NaN$)/, (token) => `"${mark}${token}"`));
  const parts = Object.entries(config).flatMap(([key, part]) =>
    key.endsWith('_config') && !QUANTIZATION_KEYS.includes(key) && isRecord(part) ? [part] : [],
  );
  for (const part of [config, ...parts]) {
    const stated = DTYPE_KEYS.filter((key) => key in part);
    if (dtype) for (const key of part === config && stated.length === 0 ? DTYPE_KEYS : stated) part[key] = dtype;
    if (quantization !== undefined) for (const key of QUANTIZATION_KEYS) delete part[key];
  }
  if (quantization) config.quantization_config = quantization;
  return `${JSON.stringify(config, null, 2).replace(new RegExp(`"${mark}([^"]*)"`, 'g'), '$1')}\n`;
}
