import {
  inspect as inspectFile,
  type InspectedTensor,
  type InspectionReport,
  type InspectOptions,
} from '../convert/inspect.js';
import { product, sum, times } from '../core/numbers.js';
import { dtypeLabel } from '../io/format.js';
import { abridged, quote } from '../io/messages.js';
import { metadataEntries } from '../io/metadata.js';
import { formatMetadata, STATISTIC_COLUMNS } from '../reports/contents-text.js';
import { counted, formatBytes, formatCount, formatShape, type Column } from '../reports/text.js';
import { formatValues } from '../tensor/printing.js';
import { viewOf, type Tensor } from '../tensor/tensor.js';
import { sourceOf } from './input.js';
import { printJson, printLines, tableLines } from './output.js';
import { withStages } from './progress.js';

export interface InspectFlags extends InspectOptions {
  readonly json?: boolean;
}

const ENTRY_COLUMNS: readonly Column<InspectedTensor>[] = [
  { title: 'tensor', cell: ({ name }) => name },
  { title: 'dtype', cell: dtypeLabel },
  { title: 'shape', cell: ({ shape }) => formatShape(shape) },
  { title: 'size', alignment: 'right', cell: ({ byteLength }) => formatBytes(byteLength) },
];

function valueLines({ name, shape, rows, values }: InspectedTensor): string[] {
  if (!values) return [];
  const linesOf = (part: Tensor): string[] => formatValues(viewOf('inspect', part)).split('\n');
  const title = abridged(name) + (rows ? `, rows ${rows.join(':')} of ${shape[0]}` : '');
  if (!rows || shape.length === 1 || values.size === 0) return ['', title, ...linesOf(values)];
  const width = String(rows[1] - 1).length + 1;
  const labelled = times(values.shape[0], (row) =>
    linesOf(values.slice(row, row + 1).reshape(shape.slice(1))).map(
      (line, at) => `${(at === 0 ? `${rows[0] + row}:` : '').padStart(width)} ${line}`,
    ),
  );
  return ['', title, ...labelled.flat()];
}

function reportLines(report: InspectionReport, flags: InspectFlags): string[] {
  const { tensors, ids, columns } = report;
  const shards = report.shards.length > 0 ? ` in ${counted(report.shards.length, 'shard')}` : '';
  const share = flags.tensor ? `${formatCount(tensors.length)} of ` : '';
  const totals = [
    share + counted(report.tensorCount, 'tensor'),
    counted(sum(tensors.map(({ shape }) => product(shape))), 'value'),
    formatBytes(sum(tensors.map(({ byteLength }) => byteLength))),
  ];
  return [
    `${report.file}: ${report.format}${shards}, ${totals.join(', ')}`,
    ...metadataEntries(report.metadata).map(([key, value]) => `  ${abridged(key)}: ${abridged(formatMetadata(value))}`),
    ...(ids ? [`  ${counted(ids.count, 'id')} in ${quote(ids.name)}`] : []),
    ...(columns?.length ? [`  other columns: ${columns.map((name) => quote(name)).join(', ')}`] : []),
    ...(tensors.length > 0 ? [''] : []),
    ...tableLines(flags.stats ? [...ENTRY_COLUMNS, ...STATISTIC_COLUMNS] : ENTRY_COLUMNS, tensors),
    ...tensors.flatMap(valueLines),
    ...report.notes.flatMap((note) => ['', `Note: ${note}`]),
  ];
}

export async function inspect(path: string, { json, ...options }: InspectFlags): Promise<void> {
  const report = await withStages((onProgress) => inspectFile(sourceOf(path), { ...options, onProgress }));
  if (!json) return printLines(reportLines(report, options));
  const tensors = report.tensors.map((each) => ({ ...each, values: each.values?.toArray() }));
  printJson({ ...report, tensors, tensorCount: undefined });
}
