/** How two files differ, as data and as text. */
import { dtypeLabel, type TensorEntry } from '../../io/format.js';
import type { RowId } from '../../io/options.js';
import { quote } from '../../io/messages.js';
import type { Tolerance } from '../../reports/differences.js';
import { ERROR_COLUMNS, type Figures } from '../../reports/figures.js';
import { counted, figureColumn, formatCount, formatError, formatShape, type Column } from '../../reports/text.js';
import { formatValues } from '../../tensor/printing.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import { noteLines, tableLines } from '../output.js';

/** From the worst to the best. */
const STATUSES = {
  'shapes-differ': 'shapes differ',
  'only-in-a': 'only in A',
  'only-in-b': 'only in B',
  'bytes-differ': 'bytes differ',
  differs: 'different',
  close: 'within tolerance',
  equal: 'equal',
};
const ORDER = Object.keys(STATUSES) as (keyof typeof STATUSES)[];

export interface Finding extends Partial<Figures> {
  readonly name: string;
  readonly a?: TensorEntry;
  readonly b?: TensorEntry;
  readonly status: keyof typeof STATUSES;
  /** How many values are outside the tolerance, and the first of them. */
  readonly differing?: number;
  readonly first?: { readonly index: readonly number[]; readonly values: readonly Tensor[] };
}

export interface Report extends Tolerance {
  readonly a: string;
  readonly b: string;
  readonly same: boolean;
  readonly tensors: readonly Finding[];
  /** The first row whose ids differ. */
  readonly ids?: { readonly row: number; readonly a: RowId; readonly b: RowId };
  readonly total: Figures & { readonly differing: number };
  readonly notes: readonly string[];
}

export function isMismatch({ status }: Finding): boolean {
  return status !== 'equal' && status !== 'close';
}

/** Values that are not finite on both sides have no error to count, and are worse than any that have. */
function unmeasured({ becameNonFinite = 0, nonFiniteChanged = 0 }: Partial<Figures>): number {
  return becameNonFinite + nonFiniteChanged;
}

export function worstFirst(a: Finding, b: Finding): number {
  return (
    ORDER.indexOf(a.status) - ORDER.indexOf(b.status) ||
    unmeasured(b) - unmeasured(a) ||
    (b.relativeError ?? 0) - (a.relativeError ?? 0)
  );
}

/** Once if the two sides agree on it. */
function bothSides(title: string, describe: (entry: TensorEntry) => string): Column<Finding> {
  return {
    title,
    cell: ({ a, b }) => [...new Set([a, b].flatMap((side) => (side ? describe(side) : [])))].join(' / '),
  };
}

function describeFirst({ first, status }: Finding): string {
  if (!first) return STATUSES[status];
  const values = first.values.map((value) => formatValues(viewOf('compare', value)));
  return `first at ${formatShape(first.index)}: ${values.join(' / ')}`;
}

const COLUMNS: readonly Column<Finding>[] = [
  bothSides('tensor', ({ name }) => name),
  bothSides('dtype', dtypeLabel),
  bothSides('shape', ({ shape }) => formatShape(shape)),
  ...ERROR_COLUMNS,
  figureColumn('differing', ({ differing }) => (differing === undefined ? '' : formatCount(differing))),
  { title: '', cell: describeFirst },
];

export function reportLines({ a, b, atol, rtol, same, tensors, ids, total, notes }: Report): string[] {
  const listed = tensors.filter(({ status }) => status !== 'equal');
  const tally = ORDER.flatMap((status) => {
    const count = tensors.filter((finding) => finding.status === status).length;
    return count > 0 ? [`${formatCount(count)} ${STATUSES[status]}`] : [];
  });
  const tolerance = atol + rtol > 0 ? ` at atol ${atol} and rtol ${rtol}` : '';
  const error = `Relative error ${formatError(total.relativeError)}, largest ${formatError(total.largestError)}`;
  const infinite = unmeasured(total);
  return [
    ...(listed.length > 0 ? [...tableLines(COLUMNS, listed), ''] : []),
    `${a} and ${b} ${same ? 'match' : 'differ'}${tolerance}`,
    [counted(tensors.length, 'tensor'), ...(tally.length > 0 ? [tally.join(', ')] : [])].join(': '),
    ...(total.largestError > 0 || total.differing > 0
      ? [`${error}; ${counted(total.differing, 'differing value')}`]
      : []),
    ...(ids ? [`The ids differ, first in row ${ids.row}: ${quote(String(ids.a))} / ${quote(String(ids.b))}`] : []),
    ...noteLines([
      ...(infinite > 0 ? [`the errors leave out ${counted(infinite, 'difference')} where a side is Inf or NaN`] : []),
      ...notes,
    ]),
  ];
}
