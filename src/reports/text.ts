/** How reports word their figures, in a terminal and in a page. */
import prettyBytes from 'pretty-bytes';

export interface Column<Row> {
  readonly title: string;
  readonly alignment?: 'right';
  cell(row: Row): string;
}

export function figureColumn<Row>(title: string, cell: Column<Row>['cell']): Column<Row> {
  return { title, alignment: 'right', cell };
}

export function formatBytes(bytes: number): string {
  return prettyBytes(bytes);
}

/** Whole numbers do without `Intl`, whose first use takes longer than a small conversion. */
export function formatCount(count: number): string {
  return Number.isSafeInteger(count) ? String(count).replace(/\B(?=(\d{3})+$)/g, ',') : count.toLocaleString('en-US');
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : plural}`;
}

export function formatShape(shape: readonly number[]): string {
  return `[${shape.join(', ')}]`;
}

export function formatError(error: number): string {
  return error === 0 ? '0' : error.toExponential(2);
}

const PERCENT = { style: 'percent', minimumSignificantDigits: 3, maximumSignificantDigits: 3 } as const;

/** To three digits, and with an exponent only where there would be too many zeros to count. */
export function formatPercent(ratio: number): string {
  if (ratio === 0) return '0%';
  return ratio < 1e-8 || ratio >= 1e4 ? `${(100 * ratio).toExponential(2)}%` : ratio.toLocaleString('en-US', PERCENT);
}

export function formatShare(part: number, whole: number): string {
  return whole === 0 ? '' : `${((100 * part) / whole).toFixed(1)}%`;
}
