/** llama.cpp's mixtures: the type that `llama-quantize` gives each tensor of a model. The rules are those of its llama-quant.cpp. */
import { findScheme } from '../../formats/schemes.js';
import type { Metadata } from '../../io/metadata.js';
import { ARCHITECTURE_KEY, isFreeWeight, type Shaped } from './llama.js';

/** A tensor's place among those of its kind, and what else the rules ask. */
interface Place {
  readonly at: number;
  readonly of: number;
  /** Whether four or more heads share their keys and values, which makes those cheap. */
  readonly isGrouped: boolean;
  readonly isFalcon: boolean;
  readonly hasImportance: boolean;
}

/** Gives a type, or else leaves the base. */
type Rule = (place: Place) => string | false;

export interface Mixture {
  readonly name: string;
  /** Its `general.file_type`. */
  readonly label: number;
  readonly base: string;
  /** For `attn_v` and what is fused with it, for `ffn_down`, and for `attn_output`. */
  readonly values?: Rule;
  readonly down?: Rule;
  readonly mixing?: Rule;
  /** Whether `attn_output` is q5_k in a model of eight experts. */
  readonly guardsMixing?: boolean;
}

const inFirst = (share: number, { at, of }: Place): boolean => at < Math.floor(of / share);

/** The first and last eighths, and every third between them. */
const isFavoured = (place: Place): boolean =>
  inFirst(8, place) || place.at >= Math.floor((7 * place.of) / 8) || (place.at - Math.floor(place.of / 8)) % 3 === 2;

const favoured: Rule = (place) => isFavoured(place) && 'q6_k';
const withMinimum =
  (type: string): Rule =>
  (place) =>
    place.hasImportance && inFirst(8, place) && type;
const largest: Rule = ({ isFalcon }) => (isFalcon ? 'q4_k' : 'q5_k');

const NONLINEAR: Partial<Mixture> = {
  values: ({ isGrouped }) => isGrouped && 'q5_k',
  down: (place) => !place.hasImportance && inFirst(8, place) && 'q5_k',
  guardsMixing: true,
};

export const MIXTURES: readonly Mixture[] = [
  { name: 'q8_0', label: 7, base: 'q8_0' },
  { name: 'q6_k', label: 18, base: 'q6_k' },
  { name: 'q5_1', label: 9, base: 'q5_1' },
  { name: 'q5_0', label: 8, base: 'q5_0', down: withMinimum('q5_1') },
  { name: 'q4_1', label: 3, base: 'q4_1' },
  { name: 'q4_0', label: 2, base: 'q4_0', down: withMinimum('q4_1') },
  { name: 'iq4_nl', label: 25, base: 'iq4_nl', ...NONLINEAR },
  { name: 'iq4_xs', label: 30, base: 'iq4_xs', ...NONLINEAR },
  { name: 'q5_k_m', label: 17, base: 'q5_k', values: favoured, down: favoured },
  { name: 'q5_k_s', label: 16, base: 'q5_k' },
  {
    name: 'q4_k_m',
    label: 15,
    base: 'q4_k',
    values: favoured,
    down: (place) => (place.isFalcon && !inFirst(16, place) ? isFavoured(place) && 'q5_k' : favoured(place)),
    guardsMixing: true,
  },
  {
    name: 'q4_k_s',
    label: 14,
    base: 'q4_k',
    values: ({ at }) => at < 4 && 'q5_k',
    down: (place) => !place.isFalcon && inFirst(8, place) && 'q5_k',
    guardsMixing: true,
  },
  { name: 'q3_k_l', label: 13, base: 'q3_k', values: () => 'q5_k', down: largest, mixing: largest },
  {
    name: 'q3_k_m',
    label: 12,
    base: 'q3_k',
    values: ({ at }) => (at < 2 ? 'q5_k' : 'q4_k'),
    down: (place) => (inFirst(16, place) ? 'q5_k' : (!place.isFalcon || isFavoured(place)) && 'q4_k'),
    mixing: ({ isFalcon }) => !isFalcon && 'q4_k',
    guardsMixing: true,
  },
  { name: 'q3_k_s', label: 11, base: 'q3_k', guardsMixing: true },
  {
    name: 'q2_k',
    label: 10,
    base: 'q2_k',
    values: ({ isGrouped }) => (isGrouped ? 'q4_k' : 'q3_k'),
    down: () => 'q3_k',
    mixing: ({ isFalcon }) => !isFalcon && 'q3_k',
    guardsMixing: true,
  },
];

/** As in llama.cpp, q3_k, q4_k and q5_k stand for their medium mixtures. */
export function findMixture(name: string): Mixture | undefined {
  return MIXTURES.find((each) => each.name === name || each.name === `${name}_m`);
}

const FALLBACKS: Record<string, string> = {
  q2_k: 'q4_0',
  q3_k: 'q4_0',
  q4_k: 'q5_0',
  q5_k: 'q5_1',
  q6_k: 'q8_0',
  iq4_xs: 'iq4_nl',
};

const fills = (type: string, { shape }: Shaped): boolean => shape.at(-1)! % findScheme(type)!.multiple === 0;

/** The type, or what llama.cpp takes in its place for rows that do not fill its blocks. */
export function fittingType(type: string, tensor: Shaped): string {
  if (!findMixture(type)) return type;
  return [type, FALLBACKS[type] ?? type].find((each) => fills(each, tensor)) ?? 'float16';
}

const VALUES = /attn_(v|qkv|qkv_gate|kv_b)\.weight/;
/** The depth at which llama.cpp takes an architecture to have 70 billion weights. */
const DEPTHS_OF_70B = new Map([
  ['llama', 80],
  ['qwen2', 80],
  ['deci', 80],
  ['olmo', 80],
  ['jais2', 68],
]);
const ALWAYS_8_BITS = new Map([
  ['glm5-next', /attn_q_[ab]|nextn\.eh_proj/],
  ['muse-spark', /ffn_latent|attn_gate\.weight/],
]);

const layerOf = ({ name }: Shaped): number => Number(/^blk\.(\d+)/.exec(name)?.[1] ?? -1);
const inLlamaOrder = (a: Shaped, b: Shaped): number => layerOf(a) - layerOf(b) || (a.name < b.name ? -1 : 1);

export interface Model<T> {
  readonly metadata: Metadata;
  readonly tensors: readonly T[];
}

/** The type that a mixture wants for each free weight, before `fittingType`. */
export function mixtureTypes<T extends Shaped>(
  mixture: Mixture,
  { metadata, tensors }: Model<T>,
  hasImportance: boolean,
): Map<T, string> {
  const architecture = String(metadata[ARCHITECTURE_KEY]);
  // Where each layer has a count of its own, the first layer's decides.
  const count = (key: string, fallback: number): number => {
    const value = metadata[`${architecture}.${key}`] ?? fallback;
    return Number(typeof value === 'object' ? value[0] : value);
  };
  const [layers, experts, heads] = ['block_count', 'expert_count', 'attention.head_count'].map((key) => count(key, 0));
  const keyHeads = count('attention.head_count_kv', heads);
  const common = {
    isGrouped: keyHeads > 0 && heads >= 4 * keyHeads,
    isFalcon: architecture === 'falcon',
    hasImportance,
  };
  const is70b = DEPTHS_OF_70B.get(architecture) === layers && (architecture !== 'llama' || heads !== keyHeads);
  const isTied = !tensors.some(({ name }) => name === 'output.weight');
  const valueCount = tensors.filter(({ name }) => VALUES.test(name)).length;
  const { base, values, down, mixing, guardsMixing } = mixture;
  let [valuesSeen, downsSeen] = [0, 0];

  function typeOf(tensor: T): string | false | undefined {
    const { name } = tensor;
    if (ALWAYS_8_BITS.get(architecture)?.test(name)) return 'q8_0';
    if (name === 'output.weight' || (isTied && /^(per_layer_)?token_embd\.weight$/.test(name)))
      return common.isFalcon || base === 'q8_0' || !fills(base, tensor) ? 'q8_0' : 'q6_k';
    if (experts === 8 && (VALUES.test(name) || name.includes('attn_k.weight'))) return 'q8_0';
    if (VALUES.test(name)) {
      const at = valuesSeen++;
      const type = values?.({ ...common, at, of: valueCount }) || base;
      return is70b && ['q3_k', 'q4_k'].includes(type) ? 'q5_k' : type;
    }
    if (name.includes('attn_output.weight'))
      return experts === 8 && !common.isFalcon ? guardsMixing && 'q5_k' : mixing?.({ ...common, at: 0, of: 1 });
    if (!name.includes('ffn_down')) return base;
    const at = experts > 1 ? layerOf(tensor) : downsSeen++;
    return down?.({ ...common, at, of: layers });
  }

  const free = tensors.filter((tensor) => isFreeWeight(metadata, tensor)).sort(inLlamaOrder);
  return new Map(free.map((tensor) => [tensor, typeOf(tensor) || base]));
}
