/** What `--to` and the flags that go with it ask for. */
import { findFormat } from '../../formats/dtypes.js';
import type { FloatFormat } from '../../formats/format.js';
import type { Overflow, Rounding } from '../../formats/rounding.js';
import { findScheme, type Scheme } from '../../formats/schemes.js';
import { FAMILY_OPTIONS } from '../../tensor/quantize.js';
import type { QuantizeOptions } from '../../tensor/scaling.js';
import { findMixture } from './mixtures.js';

/** How values are rounded. */
export interface Rule {
  /** `nearest-even` by default. */
  readonly rounding?: Rounding;
  /** Left out, it is `nonfinite`, except that a finite value may not become Inf or NaN. */
  readonly overflow?: Overflow;
  /** What stochastic rounding needs. */
  readonly seed?: number;
}

/** What tensors are converted to. */
export interface TargetFlags
  extends Rule, Pick<QuantizeOptions, 'blockSize' | 'scaleRule' | 'bitOrder' | 'scaleDtype'> {
  /**
   * A floating dtype or a scheme, in any usual spelling. For a GGUF model, one of ggml's schemes stands for llama.cpp's mixture
   * of that name, and `q4_k_m` and the like are taken too. Without it tensors are copied, but a folder that becomes a GGUF
   * model gets 16 bits.
   */
  readonly to?: string;
  /** Gives every matrix of a GGUF model the one type, in place of a mixture. */
  readonly pure?: boolean;
  /** What shares a scale, or the scale itself. */
  readonly scale?: 'row' | 'tensor' | 'block' | number;
  /** Whether integers are fitted to the range, and not around zero. */
  readonly zeroPoint?: boolean;
}

export interface CastTarget {
  readonly name: string;
  readonly format: FloatFormat;
  readonly scheme?: never;
  readonly options: Rule;
  readonly mixture?: never;
}

export interface SchemeTarget {
  readonly name: string;
  readonly format?: never;
  readonly scheme: Scheme;
  readonly options: QuantizeOptions;
  /** The mixture that it stands for in a GGUF model, as that was named. */
  readonly mixture?: string;
}

export type Target = CastTarget | SchemeTarget;

type Flag = Exclude<keyof TargetFlags, 'to' | 'pure'>;

/** Flags are named as the options are. */
const FLAGS: Record<Scheme['family'] | 'cast', readonly string[]> = {
  cast: ['rounding', 'seed', 'overflow'],
  ...FAMILY_OPTIONS,
};

/** The others take tensors, and are each tensor's own. */
export const TARGET_FLAGS = [...new Set(Object.values(FLAGS).flat())].filter(
  (name) => name !== 'like' && name !== 'importance',
) as Flag[];

const givenFlags = (flags: TargetFlags): Flag[] => TARGET_FLAGS.filter((flag) => flags[flag] !== undefined);

/** It has those of the flags that it takes. An fp8 dtype is a plain cast unless a scale is asked for. */
export function targetOf(flags: TargetFlags): Target | undefined {
  const { to, pure, scale, blockSize, scaleDtype } = flags;
  if (to === undefined) return undefined;
  const mixture = findMixture(to);
  const name = mixture?.base ?? to;
  const [format, scheme] = [findFormat(name), findScheme(name)!];
  const optionsFor = (family: keyof typeof FLAGS): object =>
    Object.fromEntries(
      givenFlags(flags).flatMap((flag) => (FLAGS[family].includes(flag) ? [[flag, flags[flag]]] : [])),
    );
  const scaled = scheme && (scale ?? blockSize ?? scaleDtype) !== undefined;
  if (format?.kind === 'float' && !scaled) return { name, format, options: optionsFor('cast') };
  return { name, scheme, options: optionsFor(scheme.family), ...(mixture && !pure && { mixture: to }) };
}

export function takesImportance(target: Target | undefined): boolean {
  return target?.scheme !== undefined && FLAGS[target.scheme.family].includes('importance');
}

/** A flag that was given, and that neither the target nor any of the `others` takes. */
export function idleFlag(flags: TargetFlags, others: readonly string[] = []): Flag | 'pure' | undefined {
  if (flags.pure && !findMixture(flags.to ?? '')) return 'pure';
  const taken = [flags.to, ...others].flatMap((to) => Object.keys(targetOf({ ...flags, to })?.options ?? {}));
  return givenFlags(flags).find((flag) => !taken.includes(flag));
}
