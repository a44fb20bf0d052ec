/** What a conversion did, as data and as text. */
import { describeEntry, dtypeLabel, type Entry } from '../../io/format.js';
import type { OpenContents } from '../../io/reading.js';
import { GGUF } from '../../io/registry.js';
import type { Written } from '../../io/writing.js';
import { figuresOf, LOSS_COLUMNS, REASONS, type Figures, type Reason } from '../../reports/figures.js';
import { isModel } from '../../reports/planning/llama.js';
import type { Step } from '../../reports/planning/plan.js';
import { isNarrowFloat } from '../../io/checkpoints/layouts.js';
import { counted, formatBytes, formatCount, formatError, formatShape, sum, type Column } from '../../reports/text.js';
import { totalLoss, type Loss } from '../../tensor/statistics.js';
import { tableLines } from '../output.js';

interface TensorReport extends Partial<Figures> {
  readonly name: string;
  readonly shape: readonly number[];
  readonly from: string;
  readonly to: string;
  readonly kept?: Reason;
}

export interface Report {
  readonly input: string;
  readonly output: string;
  /** Empty unless the output was split. Then `output` is the first. */
  readonly shards: readonly string[];
  readonly tensors: readonly TensorReport[];
  readonly total: Figures & { readonly converted: number; readonly bytesBefore: number; readonly bytesAfter: number };
  readonly notes: readonly string[];
}

interface Outcome extends Written {
  readonly format: string;
  /** One for each step. */
  readonly tensors: readonly Entry[];
}

function notesOnTensors(steps: readonly Step[], total: Figures): string[] {
  const count = (matches: (step: Step) => unknown): number => steps.filter(matches).length;
  const keptFor = (reason: Reason): number => count(({ kept }) => kept === reason);
  const notes: [count: number, noun: string, remark: string][] = [
    [total.becameNonFinite, 'finite value', 'became Inf or NaN'],
    [total.nonFiniteChanged, 'value', 'changed from Inf or NaN to something else'],
    [
      count(({ kept, stored }) => !kept && stored.members),
      'scale tensor',
      "applied to the weights, and left out; remove config.json's quantization_config before another tool loads them",
    ],
    [keptFor('scale'), 'tensor', "kept unchanged, as part of another tool's quantisation"],
    [keptFor('partial-byte'), 'tensor', 'kept unchanged, since rows would end inside a byte'],
    [keptFor('partial-block'), 'tensor', 'kept unchanged, since rows would not fill whole blocks'],
    [
      count(({ kept, stored }) => !kept && isNarrowFloat(stored)),
      'tensor',
      'of 8 bits or fewer taken at face value, since no scale tensors were found',
    ],
    [
      count(({ kept, stored }) => !kept && stored.quantization),
      'tensor',
      'had been quantised before; the errors are from those values, not from the original ones',
    ],
  ];
  return notes.filter(([count]) => count > 0).map(([count, noun, remark]) => `${counted(count, noun)} ${remark}`);
}

function notesOnFormats({ metadata }: OpenContents, { leftOut, format }: Outcome): string[] {
  if (leftOut.includes('metadata')) return [`the metadata was left out, since ${format} has none`];
  if (format === GGUF.name) {
    return isModel(metadata)
      ? []
      : ['llama.cpp cannot run this file: convert adds no architecture, hyperparameters or tokenizer'];
  }
  const typed = Object.values(metadata).filter((value) => typeof value !== 'string').length;
  return typed > 0
    ? [`${counted(typed, 'metadata value')} became JSON text, since ${format} has no types for metadata`]
    : [];
}

export function createReport(
  file: OpenContents,
  written: Outcome,
  steps: readonly Step[],
  losses: ReadonlyMap<Step, Loss>,
): Report {
  const quantized = steps.some(({ kept }, at) => !kept && written.tensors[at].quantization);
  const tensors = steps.map((step, at): TensorReport => {
    const { stored, kept } = step;
    const from = dtypeLabel(describeEntry(stored));
    const to = dtypeLabel(describeEntry(written.tensors[at]));
    return {
      name: stored.name,
      shape: stored.shape,
      from,
      to,
      ...(kept ? { kept } : figuresOf(losses.get(step)!, !quantized)),
    };
  });
  const bytesOf = (entries: readonly Entry[]): number => sum(entries.map((entry) => describeEntry(entry).byteLength));
  const total = {
    converted: losses.size,
    bytesBefore: bytesOf(file.tensors),
    bytesAfter: bytesOf(written.tensors),
    ...figuresOf(totalLoss([...losses.values()]), !quantized),
  };
  const { names } = written;
  const notes = [...(file.notes ?? []), ...notesOnTensors(steps, total), ...notesOnFormats(file, written)];
  return { input: file.name, output: names[0], shards: names.length > 1 ? names : [], tensors, total, notes };
}

const COLUMNS: readonly Column<TensorReport>[] = [
  { title: 'tensor', cell: ({ name }) => name },
  { title: 'shape', cell: ({ shape }) => formatShape(shape) },
  { title: 'from', cell: ({ from }) => from },
  { title: 'to', cell: ({ to, kept }) => (kept ? REASONS[kept] : to) },
  ...LOSS_COLUMNS,
];

export function reportLines({ output, shards, tensors, total, notes }: Report): string[] {
  const { converted, bytesBefore, bytesAfter, relativeError, overflowed, becameZero } = total;
  const sizes = `${formatBytes(bytesBefore)} to ${formatBytes(bytesAfter)}`;
  const counts = [
    ...(overflowed === undefined ? [] : [`${counted(overflowed, 'value')} overflowed`]),
    `${counted(becameZero, 'value')} became zero`,
  ].join(', ');
  const columns = COLUMNS.filter(({ cell }) => tensors.some((row) => cell(row) !== ''));
  const others = shards.length > 0 ? ` and ${formatCount(shards.length - 1)} more` : '';
  return [
    ...tableLines(columns, tensors),
    ...(tensors.length > 0 ? [''] : []),
    `Wrote ${output}${others}: converted ${formatCount(converted)} of ${counted(tensors.length, 'tensor')}, ${sizes}`,
    ...(converted > 0 ? [`Relative error ${formatError(relativeError)}; ${counts}`] : []),
    ...notes.map((note) => `Note: ${note}`),
  ];
}
