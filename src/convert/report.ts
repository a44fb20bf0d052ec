/** What a conversion did. */
import { sum } from '../core/numbers.js';
import { describeEntry, dtypeLabel, type Entry, type StoredTensor } from '../io/format.js';
import type { OpenContents } from '../io/reading.js';
import { GGUF } from '../io/registry.js';
import type { Written } from '../io/writing.js';
import { figuresOf, type Figures, type Reason } from '../reports/figures.js';
import type { Step } from '../reports/planning/plan.js';
import { isNarrowFloat } from '../io/checkpoints/layouts.js';
import { counted } from '../reports/text.js';
import { totalLoss, type Loss } from '../tensor/statistics.js';
import type { Method } from './calibration/rounding.js';

/** What became of a tensor. It has figures unless it was kept. */
export interface TensorReport extends Partial<Figures> {
  /** In the output. */
  readonly name: string;
  /** Row-major. */
  readonly shape: readonly number[];
  /** Its dtype in the input, with `scaled ` in front where codes with scales share a plain dtype's name. */
  readonly from: string;
  /** The same, after. */
  readonly to: string;
  /** Why it was not converted. It may still have been widened to float32, to take an adapter or for llama.cpp. */
  readonly kept?: Reason;
  /** How calibration chose its codes. */
  readonly method?: Method;
}

/** What `convert` did, as the command's `--json` gives it. */
export interface ConversionReport {
  /** The file that was read. */
  readonly input: string;
  /** The file or folder that was written. */
  readonly output: string;
  /** Empty unless the output was split. Then `output` is what opens them all: their index or folder, or the first of GGUF's. */
  readonly shards: readonly string[];
  /** In the output's order. */
  readonly tensors: readonly TensorReport[];
  /** The figures of all converted tensors together, and their number. */
  readonly total: Figures & {
    readonly converted: number;
    /** Of all the tensors, as the input stores them. */
    readonly bytesBefore: number;
    /** Of all the tensors, as the output stores them. */
    readonly bytesAfter: number;
    /** Of all the output's files, with their headers and metadata. */
    readonly bytesWritten: number;
  };
  /** The tokens that it was calibrated on, if it was. The held-out ones are among the others. */
  readonly calibration?: {
    readonly textTokens: number;
    readonly sampledTokens: number;
    readonly heldOutTokens: number;
  };
  /** What the user should know. The wording may change. */
  readonly notes: readonly string[];
}

interface Outcome extends Written {
  readonly format: string;
  /** Why llama.cpp would not run the tensors as a GGUF file. */
  readonly obstacle?: string;
  /** One for each step. */
  readonly tensors: readonly Entry[];
}

const originOf = (stored: StoredTensor): Entry => stored.origin ?? stored;

function notesOnTensors(steps: readonly Step[], total: Figures): string[] {
  const count = (matches: (step: Step) => unknown): number => steps.filter(matches).length;
  const keptFor = (reason: Reason): number => count(({ kept }) => kept === reason);
  const notes: [count: number, noun: string, remark: string][] = [
    [total.becameNonFinite, 'finite value', 'became Inf or NaN'],
    [total.nonFiniteChanged, 'value', 'changed from Inf or NaN to something else'],
    [count(({ kept, stored }) => !kept && stored.members), 'scale tensor', 'applied to the weights, and left out'],
    [keptFor('scale'), 'tensor', "kept unchanged, as part of another tool's quantisation"],
    [
      count(({ insteadOf }) => insteadOf),
      'tensor',
      "given llama.cpp's fallback type, since rows would not fill whole blocks",
    ],
    [keptFor('partial-byte'), 'tensor', 'kept unchanged, since rows would end inside a byte'],
    [keptFor('partial-block'), 'tensor', 'kept unchanged, since rows would not fill whole blocks'],
    [
      count(({ kept, stored }) => !kept && isNarrowFloat(stored)),
      'tensor',
      'of 8 bits or fewer taken at face value, since no scale tensors were found',
    ],
    [
      count(({ kept, stored }) => !kept && (stored.quantization ?? stored.widen)),
      'tensor',
      'had been quantised before; the errors are from those values, not from the original ones',
    ],
  ];
  return notes.filter(([count]) => count > 0).map(([count, noun, remark]) => `${counted(count, noun)} ${remark}`);
}

function notesOnFormats({ metadata }: OpenContents, { leftOut, format, obstacle }: Outcome): string[] {
  if (leftOut.includes('metadata')) return [`the metadata was left out, since ${format} has none`];
  if (format === GGUF.name) return obstacle ? [`llama.cpp cannot run this file: ${obstacle}`] : [];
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
): ConversionReport {
  const quantized = steps.some(({ kept }, at) => !kept && written.tensors[at].quantization);
  const tensors = steps.map((step, at): TensorReport => {
    const { stored, kept } = step;
    const from = dtypeLabel(describeEntry(originOf(stored)));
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
    bytesBefore: bytesOf(file.tensors.map(originOf)),
    bytesAfter: bytesOf(written.tensors),
    bytesWritten: written.byteLength,
    ...figuresOf(totalLoss([...losses.values()]), !quantized),
  };
  const { names, whole = names[0] } = written;
  const notes = [
    ...(file.notes ?? []),
    ...notesOnTensors(steps, total),
    ...notesOnFormats(file, written),
    ...written.notes,
  ];
  return { input: file.name, output: whole, shards: names.length > 1 ? names : [], tensors, total, notes };
}
