/** What reports say of a change of format. */
import { normRatio } from '../core/norms.js';
import type { Loss } from '../tensor/statistics.js';
import { figureColumn, formatCount, formatError, type Column } from './text.js';

export const REASONS: Record<Reason, string> = {
  'same-dtype': 'copied',
  'not-floating': 'kept: not floating',
  'unknown-dtype': 'kept: unknown dtype',
  keep: 'kept: --keep',
  scale: 'kept: a scale',
  model: 'kept: as llama.cpp needs it',
  'not-linear': 'kept: not a Linear layer',
  empty: 'kept: empty',
  vector: 'kept: not a matrix',
  'partial-block': 'kept: rows do not fill blocks',
  'partial-byte': 'kept: rows end inside a byte',
};
/** Why a tensor stays as it is. */
export type Reason =
  | 'same-dtype'
  | 'not-floating'
  | 'unknown-dtype'
  | 'keep'
  | 'scale'
  | 'model'
  | 'not-linear'
  | 'empty'
  | 'vector'
  | 'partial-block'
  | 'partial-byte';

/** What a change of format did to some values. */
export interface Figures {
  /** The norm of the errors over the norm of the values, both of those that stayed finite. */
  readonly relativeError: number;
  /** The largest absolute error among those. */
  readonly largestError: number;
  /** Finite values past the range. Only a cast has it: what a scheme clips is a part of the error. */
  readonly overflowed?: number;
  /** Non-zero values that became zero. */
  readonly becameZero: number;
  /** Finite values that became Inf or NaN. */
  readonly becameNonFinite: number;
  /** Inf and NaN that became something else. */
  readonly nonFiniteChanged: number;
}

export function figuresOf({ norm, errorNorm, ...rest }: Loss, isCast: boolean): Figures {
  return { relativeError: normRatio(errorNorm, norm), ...rest, ...(!isCast && { overflowed: undefined }) };
}

function column(title: string, key: keyof Figures, format: (figure: number) => string): Column<Partial<Figures>> {
  return figureColumn(title, (row) => (row[key] === undefined ? '' : format(row[key])));
}

export const ERROR_COLUMNS = [
  column('rel. error', 'relativeError', formatError),
  column('max error', 'largestError', formatError),
];

export const LOSS_COLUMNS = [
  ...ERROR_COLUMNS,
  column('overflowed', 'overflowed', formatCount),
  column('became zero', 'becameZero', formatCount),
];
