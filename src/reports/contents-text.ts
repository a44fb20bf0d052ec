/** How reports word what a file holds: its metadata, and its tensors' statistics. */
import { FLOAT32 } from '../formats/dtypes.js';
import { quote } from '../io/messages.js';
import type { MetadataValue } from '../io/metadata.js';
import { formatElement } from '../tensor/printing.js';
import type { Statistics } from './statistics.js';
import { formatCount, type Column } from './text.js';

function formatStatistic(value: number | null): string {
  if (value === null) return '-';
  if (Number.isSafeInteger(value)) return String(value);
  // Written out, a rounded integer would pass for an exact one.
  return Math.abs(value) < 1e4 ? String(Number(value.toPrecision(4))) : value.toExponential(3);
}

const STATISTIC_TITLES = {
  min: 'min',
  max: 'max',
  mean: 'mean',
  std: 'std',
  zeros: 'zeros',
  nans: 'NaN',
  infinities: 'Inf',
};
export const STATISTIC_COLUMNS = Object.entries(STATISTIC_TITLES).map(
  ([key, title]): Column<{ stats?: Statistics }> => ({
    title,
    alignment: 'right',
    cell: ({ stats }) => formatStatistic(stats?.[key as keyof Statistics] ?? null),
  }),
);

const ITEMS_SHOWN = 5;

export function formatMetadata(value: MetadataValue, level = 0): string {
  if (typeof value === 'string') return level === 0 ? value : quote(value);
  if (typeof value === 'number' && !Number.isInteger(value) && Math.fround(value) === value)
    return formatElement(value, FLOAT32);
  if (typeof value !== 'object') return String(value);
  const items = level > 1 ? [] : [...value.slice(0, ITEMS_SHOWN)].map((item) => formatMetadata(item, level + 1));
  return `[${[...items, ...(value.length > items.length ? [`… ${formatCount(value.length)} in all`] : [])].join(', ')}]`;
}
