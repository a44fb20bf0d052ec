/** Compares the values of two files. */
import { sum } from '../../core/numbers.js';
import { type StoredTensor, describeEntry } from '../../io/format.js';
import type { RowId } from '../../io/options.js';
import { advancing, type Advance } from '../../io/progress.js';
import { checkReadable, isReadable, type OpenContents } from '../../io/reading.js';
import { rowMajorStrides } from '../../kernels/view.js';
import { sameShape } from '../../ops/shapes.js';
import { differenceOf, inStep, type Tolerance } from '../../reports/differences.js';
import { figuresOf } from '../../reports/figures.js';
import { ValueReader } from '../../reports/values.js';
import { totalLoss, type Loss } from '../../tensor/statistics.js';
import { readingNotes } from '../pairs.js';
import { isMismatch, worstFirst, type FilesReport, type Finding } from './findings.js';
import type { FilesOptions } from './options.js';
import { pairTensors, type Pair } from './pairing.js';

type Verdict = Omit<Finding, 'name' | 'a' | 'b'>;

/** What headers alone show. */
function mismatchOf({ sides: [a, b] }: Pair): Verdict | undefined {
  if (!a || !b) return { status: a ? 'only-in-a' : 'only-in-b' };
  return sameShape(a.shape, b.shape) ? undefined : { status: 'shapes-differ' };
}

class Comparer {
  /** Equal tensors are left out, or a table of positions could drown the weights' error. */
  readonly losses: Loss[] = [];
  readonly #readers: ValueReader[];

  constructor(
    readonly files: readonly OpenContents[],
    readonly tolerance: Tolerance,
    readonly advance: Advance,
  ) {
    this.#readers = files.map(({ name }) => new ValueReader(name));
  }

  async verdictOn(sides: readonly StoredTensor[]): Promise<Verdict> {
    const [a, b] = sides;
    if (!isReadable(a) && a.dtype === b.dtype) return this.#compareBytes(sides);
    sides.forEach((stored, side) => checkReadable(this.files[side].name, stored));
    const [left, right] = sides.map((valued, side) => this.#readers[side].elementsOf(valued, this.advance));
    const { loss, differing, first } = await differenceOf(left, right, this.tolerance);
    const status = differing > 0 ? 'differs' : loss.largestError > 0 ? 'close' : 'equal';
    if (status !== 'equal') this.losses.push(loss);
    if (!first) return { status, differing, ...figuresOf(loss, false) };
    const index = rowMajorStrides(a.shape).map((stride, axis) => Math.floor(first.position / stride) % a.shape[axis]);
    return {
      status,
      differing,
      ...figuresOf(loss, false),
      first: { index, a: first.values[0].item(), b: first.values[1].item() },
    };
  }

  /** For a type whose values cannot be read. */
  async #compareBytes(sides: readonly StoredTensor[]): Promise<Verdict> {
    const [left, right] = sides.map((stored, side) => this.#readers[side].bytes.chunksOf(stored));
    for await (const [a, b] of inStep([left, right], ({ length }) => length)) {
      this.advance(2 * a.length);
      if (a.some((byte, at) => byte !== b[at])) return { status: 'bytes-differ' };
    }
    return { status: 'equal' };
  }
}

/** The first row whose ids differ, if both files have as many. A table has no way to tell 7 from "7". */
async function firstOtherId({ ids: a }: OpenContents, { ids: b }: OpenContents): Promise<FilesReport['ids']> {
  if (!a || a.count !== b?.count) return undefined;
  let done = 0;
  for await (const [left, right] of inStep<readonly RowId[]>([a.batches(), b.batches()], ({ length }) => length)) {
    const at = left.findIndex((id, row) => String(id) !== String(right[row]));
    if (at >= 0) return { row: done + at, a: left[at], b: right[at] };
    done += left.length;
  }
  return undefined;
}

export async function compareFiles(a: OpenContents, b: OpenContents, options: FilesOptions): Promise<FilesReport> {
  const { atol = 0, rtol = 0 } = options;
  const pairs = pairTensors([a, b], options.tensor);
  const read = pairs.filter((pair) => !mismatchOf(pair)).flatMap(({ sides }) => sides);
  const advance = advancing(options, 'compare', sum(read.map((side) => side!.byteLength)));
  const comparer = new Comparer([a, b], { atol, rtol }, advance);
  const tensors: Finding[] = [];
  for (const pair of pairs) {
    const [left, right] = pair.sides.map((side) => side && describeEntry(side));
    const verdict = mismatchOf(pair) ?? (await comparer.verdictOn(pair.sides as readonly StoredTensor[]));
    tensors.push({ name: pair.name, a: left, b: right, ...verdict });
  }
  const ids = await firstOtherId(a, b);
  const same = !ids && !tensors.some(isMismatch);
  const total = {
    differing: sum(tensors.map(({ differing = 0 }) => differing)),
    ...figuresOf(totalLoss(comparer.losses), false),
  };
  const notes = readingNotes([a, b]);
  return { a: a.name, b: b.name, atol, rtol, same, tensors: tensors.sort(worstFirst), ids, total, notes };
}
