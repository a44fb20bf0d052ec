/** What each of several formats would cost a file's tensors in size and error, from one reading of each. */
import { DemitensorError } from '../core/errors.js';
import { normRatio, totalNorm, type Norm } from '../core/norms.js';
import { product, sum } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import type { TensorEntry } from '../io/format.js';
import { quantizeRows } from '../tensor/quantize.js';
import { measureChange, measureLoss, totalLoss, type Loss } from '../tensor/statistics.js';
import type { Tensor } from '../tensor/tensor.js';
import { CLAMPING, type Candidate } from './candidates.js';
import { figuresOf, type Figures, type Reason } from './figures.js';
import { MagnitudeCounter, type Magnitudes } from './magnitudes.js';
import type { Target } from './planning/target.js';

export interface Subject {
  readonly entry: TensorEntry;
  /** For each candidate, why it would not convert the tensor. */
  readonly kept: readonly (Reason | undefined)[];
  /** For each candidate, what the tensor would become, if that may be another type, as in a mixture. */
  readonly targets?: readonly (Target | undefined)[];
  /** Whether it only scales another tensor, so that its values are none of the model's. */
  readonly isScale?: boolean;
  /** The values in order, as matrices of whole rows if a scheme needs that. Absent if they are not floats. */
  batches?(inRows: boolean): AsyncIterable<Tensor>;
}

/** One tensor in one format. It has figures unless the tensor is kept or refused. */
export interface Cost extends Partial<Figures> {
  /** As the list names it. */
  readonly format: string;
  /** The tensor's type, where one of llama.cpp's mixtures or fallbacks gives it another than the format's own. */
  readonly to?: string;
  /** Scales included. */
  readonly byteLength: number;
  /** Why the format would leave the tensor as it is. */
  readonly kept?: Reason;
  /** Why a scheme cannot hold the values. The tensor then keeps its size. */
  readonly refused?: string;
}

/** One tensor in each format. */
export interface TensorCosts extends TensorEntry {
  /** Absent unless its values are floats. */
  readonly magnitudes?: Magnitudes;
  /** In the order of the candidates. */
  readonly costs: readonly Cost[];
}

/** The size is of all tensors. The `Figures` are of those that are converted, as in convert's report. */
export interface FormatCost extends Figures {
  /** As the list names it. */
  readonly format: string;
  /** Without headers. */
  readonly byteLength: number;
  /** How many tensors it converts. */
  readonly converted: number;
  /** The norm of the errors over that of all floating values, converted or not, so that formats can be compared. */
  readonly overallError: number;
  /** Whether nothing beats it: neither another format nor the file as it is. */
  readonly best: boolean;
  /** The one with the highest relative error, if any has an error. */
  readonly worst?: { readonly name: string; readonly relativeError: number };
}

/** What each of several formats would cost some tensors. */
export interface Survey {
  /** Of the tensors as they are. */
  readonly byteLength: number;
  /** How many they have. */
  readonly values: number;
  /** In the order of the list. */
  readonly formats: readonly FormatCost[];
  /** In the file's order. */
  readonly tensors: readonly TensorCosts[];
}

function castLoss(values: Tensor, dtype: string): Loss {
  const loss = measureLoss(values, dtype, CLAMPING);
  // Clamping takes Inf too, which a dtype that has one need not lose.
  return loss.nonFiniteChanged > 0 ? { ...loss, nonFiniteChanged: measureLoss(values, dtype).nonFiniteChanged } : loss;
}

/** One tensor in one format. */
class Trial {
  /** Absent once it is known that the tensor would not be converted. */
  loss?: Loss;
  #refused?: string;
  #packedBytes = 0;
  #rows = 0;
  readonly candidate: Candidate;
  readonly #to: Pick<Cost, 'to'>;

  constructor(
    readonly entry: TensorEntry,
    listed: Candidate,
    readonly kept: Cost['kept'],
    target?: Target,
  ) {
    this.candidate = target ? { ...target, label: listed.label } : listed;
    this.#to = this.candidate.name === listed.name ? {} : { to: this.candidate.name };
    if (!kept) this.loss = totalLoss([]);
  }

  /** Gives the loss of these values alone. */
  add(values: Tensor): Loss | undefined {
    if (!this.loss) return undefined;
    const { candidate } = this;
    const part = candidate.scheme ? this.#quantize(values, candidate) : castLoss(values, candidate.name);
    this.loss = part && totalLoss([this.loss, part]);
    return part;
  }

  #quantize(rows: Tensor, { name, label, options }: Candidate & { options: object }): Loss | undefined {
    try {
      const packed = quantizeRows(label, rows, name, options, this.#rows);
      // What all rows share is stored once.
      this.#packedBytes += packed.byteLength - (this.#rows > 0 ? packed.slice(0, 0).byteLength : 0);
      this.#rows += rows.shape[0];
      return measureChange(rows, packed.to(FLOAT32.name));
    } catch (error) {
      if (!(error instanceof DemitensorError) || !['OVERFLOW', 'INVALID_ARGUMENT'].includes(error.code)) throw error;
      this.#refused = error.message.replace(`${label}: `, '');
      return undefined;
    }
  }

  get cost(): Cost {
    const { entry, candidate, kept, loss } = this;
    const format = candidate.label;
    if (!loss) return { format, byteLength: entry.byteLength, kept, refused: this.#refused };
    const byteLength = candidate.format ? byteLengthOf(candidate.format, product(entry.shape)) : this.#packedBytes;
    return { format, ...this.#to, byteLength, ...figuresOf(loss, !candidate.scheme) };
  }
}

function totalOf({ label, scheme }: Candidate, trials: readonly Trial[], norm: Norm): Omit<FormatCost, 'best'> {
  const losses = trials.flatMap(({ loss }) => loss ?? []);
  let worst: FormatCost['worst'];
  for (const { entry, cost } of trials) {
    const { relativeError = 0 } = cost;
    if (relativeError > (worst?.relativeError ?? 0)) worst = { name: entry.name, relativeError };
  }
  const byteLength = sum(trials.map(({ cost }) => cost.byteLength));
  const loss = totalLoss(losses);
  // The sums leave out values that became NaN, which would flatter the format.
  const overallError = loss.becameNonFinite > 0 ? Infinity : normRatio(loss.errorNorm, norm);
  return { format: label, byteLength, converted: losses.length, overallError, ...figuresOf(loss, !scheme), worst };
}

type Point = Pick<FormatCost, 'byteLength' | 'overallError'>;

function beats(a: Point, b: Point): boolean {
  const noWorse = a.byteLength <= b.byteLength && a.overallError <= b.overallError;
  return noWorse && (a.byteLength < b.byteLength || a.overallError < b.overallError);
}

export function isBest(cost: Point, all: readonly Point[], bytesNow: number): boolean {
  return cost.byteLength < bytesNow && cost.overallError < Infinity && !all.some((other) => beats(other, cost));
}

export async function survey(subjects: readonly Subject[], candidates: readonly Candidate[]): Promise<Survey> {
  const table: Trial[][] = [];
  const tensors: TensorCosts[] = [];
  let norm = totalNorm([]);
  for (const { entry, kept, targets, isScale, batches } of subjects) {
    const trials = candidates.map((candidate, at) => new Trial(entry, candidate, kept[at], targets?.[at]));
    const counter = new MagnitudeCounter();
    for await (const values of batches?.(trials.some(({ loss, candidate }) => loss && candidate.scheme)) ?? []) {
      counter.add(values);
      // A trial that kept every value finite has their norm already.
      const whole = trials.map((trial) => trial.add(values)).find((loss) => loss?.becameNonFinite === 0);
      if (!isScale) norm = totalNorm([norm, (whole ?? measureChange(values, values)).norm]);
    }
    table.push(trials);
    tensors.push({ ...entry, magnitudes: counter.magnitudes, costs: trials.map(({ cost }) => cost) });
  }
  const byteLength = sum(tensors.map((tensor) => tensor.byteLength));
  const totals = candidates.map((candidate, at) =>
    totalOf(
      candidate,
      table.map((trials) => trials[at]),
      norm,
    ),
  );
  return {
    byteLength,
    values: sum(tensors.map(({ shape }) => product(shape))),
    formats: totals.map((total) => ({ ...total, best: isBest(total, totals, byteLength) })),
    tensors,
  };
}
