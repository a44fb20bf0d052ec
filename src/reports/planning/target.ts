/** What `--to` and the flags that go with it ask for. */
import { findFormat } from '../../formats/dtypes.js';
import type { FloatFormat } from '../../formats/format.js';
import type { Overflow, Rounding } from '../../formats/rounding.js';
import { findScheme, type Scheme } from '../../formats/schemes.js';
import { FAMILY_OPTIONS } from '../../tensor/quantize.js';
import type { QuantizeOptions } from '../../tensor/scaling.js';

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
  /** A floating dtype or a scheme, in any usual spelling. Without it, tensors are copied. */
  readonly to?: string;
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
}

export interface SchemeTarget {
  readonly name: string;
  readonly format?: never;
  readonly scheme: Scheme;
  readonly options: QuantizeOptions;
}

export type Target = CastTarget | SchemeTarget;

type Flag = Exclude<keyof TargetFlags, 'to'>;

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

/** An fp8 dtype is a plain cast unless a scale is asked for. */
export function targetOf(flags: TargetFlags): Target | undefined {
  const { to: name, scale, blockSize } = flags;
  if (name === undefined) return undefined;
  const options = Object.fromEntries(givenFlags(flags).map((flag) => [flag, flags[flag]]));
  const [format, scheme] = [findFormat(name), findScheme(name)];
  const scaled = scheme && (scale ?? blockSize) !== undefined;
  return format?.kind === 'float' && !scaled ? { name, format, options } : { name, scheme: scheme!, options };
}

/** A flag that was given and that the target does not take. */
export function idleFlag(flags: TargetFlags): Flag | undefined {
  const target = targetOf(flags);
  const taken = target ? FLAGS[target.scheme?.family ?? 'cast'] : [];
  return givenFlags(flags).find((flag) => !taken.includes(flag));
}
