/** How two files differ. */
import type { TensorEntry } from '../../io/format.js';
import type { RowId } from '../../io/options.js';
import type { Figures } from '../../reports/figures.js';

/** From the worst to the best. */
export const STATUSES = [
  'shapes-differ',
  'only-in-a',
  'only-in-b',
  'bytes-differ',
  'differs',
  'close',
  'equal',
] as const;

/** How a pair of tensors differs. It has figures if values were compared. */
export interface Finding extends Partial<Figures> {
  /** The tensors' name. */
  readonly name: string;
  /** The first file's tensor, if it has one. */
  readonly a?: TensorEntry;
  /** The second file's. */
  readonly b?: TensorEntry;
  /** `close` and `equal` match. */
  readonly status: 'shapes-differ' | 'only-in-a' | 'only-in-b' | 'bytes-differ' | 'differs' | 'close' | 'equal';
  /** How many values are outside the tolerance. */
  readonly differing?: number;
  /** The first of them. */
  readonly first?: {
    readonly index: readonly number[];
    readonly a: number | bigint | boolean;
    readonly b: number | bigint | boolean;
  };
}

/** What `compare` finds of two files' values. */
export interface FilesReport {
  /** The reference. */
  readonly a: string;
  /** The other file. */
  readonly b: string;
  /** The absolute tolerance. */
  readonly atol: number;
  /** The relative tolerance. */
  readonly rtol: number;
  /** Whether all tensors and ids match. */
  readonly same: boolean;
  /** The worst first. */
  readonly tensors: readonly Finding[];
  /** The first row whose ids differ. */
  readonly ids?: { readonly row: number; readonly a: RowId; readonly b: RowId };
  /** Over the tensors that are not equal. */
  readonly total: Figures & { readonly differing: number };
  /** What the user should know. The wording may change. */
  readonly notes: readonly string[];
}

export function isMismatch({ status }: Finding): boolean {
  return status !== 'equal' && status !== 'close';
}

/** Values that are not finite on both sides have no error to count, and are worse than any that have. */
export function unmeasured({ becameNonFinite = 0, nonFiniteChanged = 0 }: Partial<Figures>): number {
  return becameNonFinite + nonFiniteChanged;
}

export function worstFirst(a: Finding, b: Finding): number {
  return (
    STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status) ||
    unmeasured(b) - unmeasured(a) ||
    (b.relativeError ?? 0) - (a.relativeError ?? 0)
  );
}
