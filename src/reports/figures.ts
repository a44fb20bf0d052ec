/** What reports say of a change of format. */
import { normRatio } from '../core/norms.js';
import type { Loss } from '../tensor/statistics.js';
import { figureColumn, formatCount, formatError, type Column } from './text.js';

/** Why a tensor stays as it is. */
export const REASONS = {
  'same-dtype': 'copied',
  'not-floating': 'kept: not floating',
  'unknown-dtype': 'kept: unknown dtype',
  keep: 'kept: --keep',
  scale: 'kept: a scale',
  model: 'kept: as llama.cpp needs it',
  empty: 'kept: empty',
  vector: 'kept: not a matrix',
  'partial-block': 'kept: rows do not fill blocks',
  'partial-byte': 'kept: rows end inside a byte',
};
export type Reason = keyof typeof REASONS;

export interface Figures extends Omit<Loss, 'norm' | 'errorNorm' | 'overflowed'> {
  /** Only a cast has it. What a scheme clips is a part of the error. */
  readonly overflowed?: number;
  /** The norm of the errors over the norm of the values. */
  readonly relativeError: number;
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
