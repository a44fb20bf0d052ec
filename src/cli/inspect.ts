import { product, sum, times } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { describeEntry, dtypeLabel, type StoredTensor, type TensorEntry } from '../io/format.js';
import { abridged, fileError, quote } from '../io/messages.js';
import { metadataEntries } from '../io/metadata.js';
import type { ReaderOptions } from '../io/options.js';
import { isReadable, readTensor, type OpenContents } from '../io/reading.js';
import { formatMetadata, STATISTIC_COLUMNS } from '../reports/contents-text.js';
import { statisticsOf, type Statistics } from '../reports/statistics.js';
import { counted, formatBytes, formatCount, formatShape, type Column } from '../reports/text.js';
import { ValueReader } from '../reports/values.js';
import { readSlice } from '../tensor/arguments.js';
import { formatValues } from '../tensor/printing.js';
import { viewOf, type Tensor } from '../tensor/tensor.js';
import type { RowBounds } from './arguments.js';
import { selectTensors } from '../convert/globs.js';
import { openInput } from './input.js';
import { printJson, printLines, tableLines } from './output.js';
import { withProgress } from './progress.js';

export interface InspectFlags extends ReaderOptions {
  readonly stats?: boolean;
  readonly tensor?: readonly string[];
  readonly rows?: RowBounds;
  readonly json?: boolean;
}

interface Finding extends TensorEntry {
  stats?: Statistics;
  /** Absent for a scalar, whose values are shown whatever rows were asked for. */
  rows?: [start: number, end: number];
  values?: Tensor;
}

/** Values are held in memory and printed as text, so a mistyped `--rows` must not ask for a whole model. */
const MOST_VALUES = 4_000_000;
const MOST_ROWS = 100_000;

function rowsOf({ shape }: TensorEntry, bounds: RowBounds): Finding['rows'] {
  if (shape.length === 0) return undefined;
  const { start, count } = readSlice(shape, bounds);
  return [start, start + count];
}

async function valuesIn(file: string, stored: StoredTensor, rows: Finding['rows']): Promise<Tensor> {
  if (!stored.quantization) return (await readTensor(file, stored, { rows })) as Tensor;
  // A quantised vector is one row, which is read whole.
  if (stored.shape.length === 1) return (await readTensor(file, stored)).to(FLOAT32.name).slice(...rows!);
  return (await readTensor(file, stored, { rows })).to(FLOAT32.name);
}

async function addValues(file: OpenContents, findings: Map<StoredTensor, Finding>, bounds: RowBounds): Promise<void> {
  let [values, lines] = [0, 0];
  for (const [{ shape }, finding] of findings) {
    const [start, end] = (finding.rows = rowsOf(finding, bounds)) ?? [0, 1];
    values += (end - start) * product(shape.slice(1).map((size) => size || 1));
    if (shape.length > 1) lines += end - start;
  }
  if (values > MOST_VALUES || lines > MOST_ROWS) {
    const limit = `${counted(MOST_VALUES, 'value')} or ${counted(MOST_ROWS, 'row')}`;
    throw fileError('TOO_LARGE', file.name, `--rows shows at most ${limit}; ask for fewer, or choose with --tensor`);
  }
  for (const [stored, finding] of findings) finding.values = await valuesIn(file.name, stored, finding.rows);
}

async function addStatistics(file: OpenContents, findings: Map<StoredTensor, Finding>): Promise<void> {
  const reader = new ValueReader(file.name);
  await withProgress('Reading', sum(Array.from(findings.keys(), ({ byteLength }) => byteLength)), async (advance) => {
    for (const [stored, finding] of findings) finding.stats = await statisticsOf(stored, reader, advance);
  });
}

const ENTRY_COLUMNS: readonly Column<Finding>[] = [
  { title: 'tensor', cell: ({ name }) => name },
  { title: 'dtype', cell: dtypeLabel },
  { title: 'shape', cell: ({ shape }) => formatShape(shape) },
  { title: 'size', alignment: 'right', cell: ({ byteLength }) => formatBytes(byteLength) },
];

function valueLines({ name, shape, rows, values }: Finding): string[] {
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

function reportLines(file: OpenContents, findings: readonly Finding[], flags: InspectFlags): string[] {
  const shards = file.shards.length > 0 ? ` in ${counted(file.shards.length, 'shard')}` : '';
  const share = flags.tensor ? `${formatCount(findings.length)} of ` : '';
  const totals = [
    share + counted(file.tensors.length, 'tensor'),
    counted(sum(findings.map(({ shape }) => product(shape))), 'value'),
    formatBytes(sum(findings.map(({ byteLength }) => byteLength))),
  ];
  return [
    `${file.name}: ${file.format}${shards}, ${totals.join(', ')}`,
    ...metadataEntries(file.metadata).map(([key, value]) => `  ${abridged(key)}: ${abridged(formatMetadata(value))}`),
    ...(file.ids ? [`  ${counted(file.ids.count, 'id')} in ${quote(file.ids.name)}`] : []),
    ...(file.columns?.fields.length
      ? [`  other columns: ${file.columns.fields.map(({ name }) => quote(name)).join(', ')}`]
      : []),
    ...(findings.length > 0 ? [''] : []),
    ...tableLines(flags.stats ? [...ENTRY_COLUMNS, ...STATISTIC_COLUMNS] : ENTRY_COLUMNS, findings),
    ...findings.flatMap(valueLines),
    ...(file.notes ?? []).flatMap((note) => ['', `Note: ${note}`]),
  ];
}

export async function inspect(path: string, flags: InspectFlags): Promise<void> {
  const file = await openInput('inspect', path, flags);
  try {
    const readable = new Map<StoredTensor, Finding>();
    const findings = (flags.tensor ? selectTensors(file, '--tensor', flags.tensor) : file.tensors).map((stored) => {
      const finding: Finding = describeEntry(stored);
      if (isReadable(stored)) readable.set(stored, finding);
      return finding;
    });
    if (flags.rows) await addValues(file, readable, flags.rows);
    if (flags.stats) await addStatistics(file, readable);
    if (!flags.json) return printLines(reportLines(file, findings, flags));
    const tensors = findings.map((finding) => ({ ...finding, values: finding.values?.toArray() }));
    printJson({
      file: file.name,
      format: file.format,
      shards: file.shards,
      metadata: file.metadata,
      ids: file.ids && { name: file.ids.name, count: file.ids.count },
      columns: file.columns?.fields.map(({ name }) => name),
      tensors,
      notes: file.notes ?? [],
    });
  } finally {
    await file.close();
  }
}
