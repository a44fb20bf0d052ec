import { paced } from '../../../core/pacing.js';
import type { Group } from '../../../nn/group.js';
import type { Trainer } from '../../../nn/trainer.js';
import { mapNamed } from '../../../nn/variables.js';
import { tensor } from '../../../tensor/creation.js';
import { compile } from '../../../tensor/transforms.js';
import type { Net } from '../net.js';
import type { NetBatch } from '../node.js';
import type { Samples } from './data.js';

export interface Evaluation {
  /** Absent if the net has a loss in training only. */
  readonly loss?: number;
  /** The share of labels that got the top score, if the net classifies. */
  readonly accuracy?: number;
  /** Each top that is one number. */
  readonly outputs: ReadonlyMap<string, number>;
}

/** Gives means over all rows, or over one batch that the net makes up. The ranks of a group share the batches. */
export function evaluator(
  net: Net,
  trainer: Trainer<NetBatch>,
  group?: Group,
): (samples?: Samples, signal?: AbortSignal) => Promise<Evaluation> {
  const evaluate = compile((batch: NetBatch) => net.evaluate(batch, trainer.context));
  const size = net.batchSize.test;
  const { rank, size: ranks } = group ?? { rank: 0, size: 1 };
  return async (samples, signal) => {
    const rows = samples?.data.shape[0] ?? size;
    const batchFrom = async (start: number): Promise<NetBatch> => ({
      data: await samples?.data.slice(start, start + size),
      label: samples?.label?.slice(start, start + size),
    });
    let totals: number[] = [];
    let last!: ReturnType<typeof evaluate>;
    // A rank with no batch of its own takes one that counts for nothing, to learn what there is to add up.
    for (let start = rank * size; start < rows || !last; start += ranks * size) {
      const batch = await batchFrom(start < rows ? start : 0);
      last = await paced(signal, () => evaluate(batch));
      const share = start < rows ? (ranks * Math.min(size, rows - start)) / rows : 0;
      const values = [last.loss, last.accuracy, ...last.outputs.values()];
      totals = values.map((value, at) => (totals[at] ?? 0) + share * Number(value?.item() ?? 0));
    }
    const means = tensor(totals);
    group?.average([means]);
    // Digits past float32's are noise from the sums.
    const [loss, accuracy, ...others] = Array.from(means.toFloat32Array(), (mean) => Number(mean.toPrecision(6)));
    return {
      loss: last.loss && loss,
      accuracy: last.accuracy && accuracy,
      outputs: mapNamed(last.outputs, () => others.shift()!),
    };
  };
}
