/**
 * Quantises a model a layer at a time. The tokens pass through the original and through what has been quantised so far, and each
 * matrix is rounded to give the original's outputs from the inputs that it will really get.
 */
import { paced } from '../../core/pacing.js';
import type { StoredTensor } from '../../io/format.js';
import { tensorError } from '../../io/messages.js';
import { advancing, type TaskOptions } from '../../io/progress.js';
import type { Weight } from '../../models/architectures/layers.js';
import type { SchemeTarget } from '../../reports/planning/target.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import { measureChange, type Loss } from '../../tensor/statistics.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Corpus } from './corpus.js';
import type { LayeredModel, Matrix } from './layered.js';
import { Passages } from './passages.js';
import { Rounder, type Method } from './rounding.js';
import type { Shelf, Shelved } from './shelf.js';

export interface Rounded {
  readonly codes: Shelved<QuantizedTensor>;
  readonly loss: Loss;
  readonly method: Method;
}

export interface Calibrated {
  readonly rounded: ReadonlyMap<StoredTensor, Rounded>;
  /** The mean square of each matrix's inputs, by its name. */
  readonly importance: Map<string, Float32Array>;
}

/** From the order that a matrix runs in to that of its file. */
function asStored({ entry }: Matrix, rounded: QuantizedTensor): QuantizedTensor {
  if (!entry.rowOrder) return rounded;
  const places = new Int32Array(rounded.shape[0]);
  entry.rowOrder().forEach((row, place) => (places[row] = place));
  return rounded.take(Array.from(places));
}

/** `targets` has the matrices to round. What they become waits on the shelf. */
export async function calibrate(
  layered: LayeredModel,
  corpus: Corpus,
  targets: ReadonlyMap<StoredTensor, SchemeTarget>,
  shelf: Shelf,
  options: TaskOptions,
): Promise<Calibrated> {
  const {
    device,
    signal,
    open: { file },
  } = layered;
  const result = { rounded: new Map<StoredTensor, Rounded>(), importance: new Map<string, Float32Array>() };
  const advance = advancing(options, 'calibrate', layered.blocks.flatMap((block) => layered.matrices(block)).length);
  const passages = await Passages.of(layered, corpus);

  async function round(matrix: Matrix, original: Weight, rounder: Rounder): Promise<Weight> {
    const [{ stored, entry }, weight] = [matrix, (original as Tensor).to('float32')];
    const { rounded, method } = await rounder.round(weight, targets.get(stored)!, entry.use === 'table');
    const loss = await paced(signal, () => measureChange(weight, rounded.to('float32')));
    result.rounded.set(stored, { codes: await shelf.keep(asStored(matrix, rounded)), loss, method });
    return device.settle(rounded);
  }

  for (const block of layered.blocks) {
    const [weights, matrices, isHead] = [
      { ...(await layered.read(block)) },
      layered.matrices(block),
      block === undefined,
    ];
    const importances = await passages.enter(weights, isHead);
    for (const turn of new Set(matrices.map((each) => each.turn).sort())) {
      const own = matrices.filter((each) => each.turn === turn);
      if (!importances[turn].isFinite().all().item())
        throw tensorError(
          'DIVERGED',
          file.name,
          own[0].stored.name,
          'gets NaN or Inf as input; the weights before it may be damaged',
        );
      let rounder: Rounder | undefined;
      for (const matrix of own) {
        const { stored, entry } = matrix;
        result.importance.set(stored.name, importances[turn].data as Float32Array);
        if (targets.has(stored)) {
          rounder ??= new Rounder(
            { ...(await passages.observe(weights, isHead, turn)), importance: importances[turn] },
            signal,
          );
          weights[entry.name] = await round(matrix, weights[entry.name], rounder);
        }
        advance(1);
      }
    }
    if (!isHead) await passages.leave(weights);
  }
  return result;
}
