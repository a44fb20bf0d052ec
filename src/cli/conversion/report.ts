/** What a conversion did, as text. */
import type { ConversionReport, TensorReport } from '../../convert/report.js';
import { LOSS_COLUMNS, REASONS } from '../../reports/figures.js';
import { counted, formatBytes, formatCount, formatError, formatShape, type Column } from '../../reports/text.js';
import { tableLines } from '../output.js';

const COLUMNS: readonly Column<TensorReport>[] = [
  { title: 'tensor', cell: ({ name }) => name },
  { title: 'shape', cell: ({ shape }) => formatShape(shape) },
  { title: 'from', cell: ({ from }) => from },
  { title: 'to', cell: ({ from, to, kept }) => (kept && to === from ? REASONS[kept] : to) },
  ...LOSS_COLUMNS,
  { title: 'calibration', cell: ({ method }) => method ?? '' },
];

export function reportLines({ output, shards, tensors, total, calibration, notes }: ConversionReport): string[] {
  const { converted, bytesBefore, bytesAfter, bytesWritten, relativeError, overflowed, becameZero } = total;
  const sizes = `${formatBytes(bytesBefore)} to ${formatBytes(bytesAfter)}; ${formatBytes(bytesWritten)} written in all`;
  const counts = [
    ...(overflowed === undefined ? [] : [`${counted(overflowed, 'value')} overflowed`]),
    `${counted(becameZero, 'value')} became zero`,
  ].join(', ');
  const columns = COLUMNS.filter(({ cell }) => tensors.some((row) => cell(row) !== ''));
  const more =
    shards[0] === output ? ` and ${formatCount(shards.length - 1)} more` : ` with ${counted(shards.length, 'shard')}`;
  const others = shards.length > 0 ? more : '';
  return [
    ...tableLines(columns, tensors),
    ...(tensors.length > 0 ? [''] : []),
    `Wrote ${output}${others}: converted ${formatCount(converted)} of ${counted(tensors.length, 'tensor')}, ${sizes}`,
    ...(converted > 0 ? [`Relative error ${formatError(relativeError)}; ${counts}`] : []),
    ...(calibration
      ? [
          `Calibrated on ${formatCount(calibration.textTokens)} tokens of the text and ${formatCount(calibration.sampledTokens)} of the model's own`,
        ]
      : []),
    ...notes.map((note) => `Note: ${note}`),
  ];
}
