/** How two files differ, as text. */
import { STATUSES, unmeasured, type FilesReport, type Finding } from '../../convert/comparison/findings.js';
import { findFormat, FLOAT32 } from '../../formats/dtypes.js';
import { dtypeLabel, type TensorEntry } from '../../io/format.js';
import { quote } from '../../io/messages.js';
import { ERROR_COLUMNS } from '../../reports/figures.js';
import { counted, figureColumn, formatCount, formatError, formatShape, type Column } from '../../reports/text.js';
import { formatElement } from '../../tensor/printing.js';
import { noteLines, tableLines } from '../output.js';

const WORDS: Record<Finding['status'], string> = {
  'shapes-differ': 'shapes differ',
  'only-in-a': 'only in A',
  'only-in-b': 'only in B',
  'bytes-differ': 'bytes differ',
  differs: 'different',
  close: 'within tolerance',
  equal: 'equal',
};

/** Once if the two sides agree on it. */
function bothSides(title: string, describe: (entry: TensorEntry) => string): Column<Finding> {
  return {
    title,
    cell: ({ a, b }) => [...new Set([a, b].flatMap((side) => (side ? describe(side) : [])))].join(' / '),
  };
}

function describeFirst(finding: Finding): string {
  const { first, status } = finding;
  if (!first) return WORDS[status];
  const values = (['a', 'b'] as const).map((side) => {
    const { dtype, quantized } = finding[side]!;
    return formatElement(first[side], quantized ? FLOAT32 : findFormat(dtype)!);
  });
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

export function reportLines({ a, b, atol, rtol, same, tensors, ids, total, notes }: FilesReport): string[] {
  const listed = tensors.filter(({ status }) => status !== 'equal');
  const tally = STATUSES.flatMap((status) => {
    const count = tensors.filter((finding) => finding.status === status).length;
    return count > 0 ? [`${formatCount(count)} ${WORDS[status]}`] : [];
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
