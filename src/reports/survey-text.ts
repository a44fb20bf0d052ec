/** The tables and notes of a survey. */
import { quote } from '../io/messages.js';
import { LOSS_COLUMNS, REASONS } from './figures.js';
import type { Cost, FormatCost, Survey } from './survey.js';
import { counted, figureColumn, formatBytes, formatCount, formatPercent, formatShare, type Column } from './text.js';

const FORMAT_AND_SIZE: readonly Column<Cost>[] = [
  { title: 'format', cell: ({ format }) => format },
  figureColumn('size', ({ byteLength }) => formatBytes(byteLength)),
];

/** Surveys give the relative error in percent. */
const [, ...OTHER_LOSSES] = LOSS_COLUMNS;

export const COST_COLUMNS: readonly Column<Cost>[] = [
  ...FORMAT_AND_SIZE,
  figureColumn('error', ({ relativeError }) => (relativeError === undefined ? '' : formatPercent(relativeError))),
  ...OTHER_LOSSES,
];

export const BEST_MEANS =
  'A best choice saves space, and no other format beats it in size or error without losing in the other.';

/** Errors that a user may be willing to accept. */
const BUDGETS = [0.1, 0.01, 0.001];

export function smallestFirst<Row extends Cost & Partial<FormatCost>>(costs: readonly Row[]): Row[] {
  const errorOf = (cost: Row): number => cost.overallError ?? cost.relativeError ?? 0;
  return costs.toSorted((a, b) => a.byteLength - b.byteLength || errorOf(a) - errorOf(b));
}

/** The format to take for each budget. A budget is left out if its format meets a stricter one too. */
export function recommendations({ formats }: Survey): string[] {
  const best = smallestFirst(formats).filter((cost) => cost.best);
  const picks = BUDGETS.map((budget) => best.find(({ overallError }) => overallError < budget));
  return picks.flatMap((pick, at) =>
    pick && pick !== picks[at + 1]
      ? `Smallest with an error under ${100 * BUDGETS[at]}%: ${pick.format}, ${formatBytes(pick.byteLength)}`
      : [],
  );
}

/** Empty if the tensor is converted. */
export function outcomeOf({ kept, refused }: Cost): string {
  if (refused !== undefined) return `refused: ${refused}`;
  if (kept === 'same-dtype') return 'kept: in this format already';
  return kept ? REASONS[kept] : '';
}

export function summaryColumns({ byteLength: before, tensors }: Survey): Column<FormatCost>[] {
  const ifConverted = (column: Column<FormatCost>): Column<FormatCost> => ({
    ...column,
    cell: (row) => (row.converted > 0 ? column.cell(row) : ''),
  });
  const worst: Column<FormatCost> = {
    title: 'worst tensor',
    cell: ({ worst }) => (worst ? `${formatPercent(worst.relativeError)} ${worst.name}` : ''),
  };
  return [
    ...FORMAT_AND_SIZE,
    figureColumn('error', ({ overallError }) => formatPercent(overallError)),
    { title: 'choice', cell: ({ best }) => (best ? 'best' : '') },
    figureColumn('of input', ({ byteLength }) => formatShare(byteLength, before)),
    figureColumn('converted', ({ converted }) => formatCount(converted)),
    ...OTHER_LOSSES.map(ifConverted),
    ...(tensors.length > 1 ? [worst] : []),
  ];
}

export function describeSurvey({ tensors, values, byteLength }: Survey): string {
  return [counted(tensors.length, 'tensor'), counted(values, 'value'), formatBytes(byteLength)].join(', ');
}

function remarksOn({ formats, tensors }: Survey, at: number): string[] {
  const outcomes = new Map<string, number>();
  for (const { costs } of tensors) {
    if (costs[at].kept) outcomes.set(outcomeOf(costs[at]), (outcomes.get(outcomeOf(costs[at])) ?? 0) + 1);
  }
  const remarks = Array.from(outcomes, ([outcome, count]) => `${counted(count, 'tensor')} ${outcome}`);
  const refused = tensors.filter(({ costs }) => costs[at].refused !== undefined);
  if (refused.length > 0) {
    const [{ name, costs }] = refused;
    remarks.push(`${counted(refused.length, 'tensor')} refused, first ${quote(name)}: ${costs[at].refused}`);
  }
  const { becameNonFinite, nonFiniteChanged } = formats[at];
  if (becameNonFinite > 0) remarks.push(`${counted(becameNonFinite, 'finite value')} became NaN`);
  if (nonFiniteChanged > 0) remarks.push(`${counted(nonFiniteChanged, 'value')} changed from Inf or NaN`);
  return remarks;
}

/** What the tables leave out. Each remark stands once, with the formats that it holds for. */
export function notesOn(survey: Survey): string[] {
  const holders = new Map<string, string[]>();
  survey.formats.forEach(({ format }, at) => {
    for (const remark of remarksOn(survey, at)) holders.set(remark, [...(holders.get(remark) ?? []), format]);
  });
  return Array.from(holders, ([remark, formats]) =>
    formats.length === survey.formats.length ? remark : `${remark} (${formats.join(', ')})`,
  );
}
