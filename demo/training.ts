import { linear, tensor, type Tensor } from 'demitensor';
import { adamW, batches, cosineSchedule, crossEntropy, layers, Trainer } from 'demitensor/nn';
import type { Weight } from './measures.js';

const STEPS = 1000;
/** One row in so many is held out. */
const FOLDS = 5;

interface Samples {
  readonly images: Tensor;
  readonly digits: Tensor;
}

export interface Trained {
  /** In bfloat16, and under the names that PyTorch would give them. */
  readonly weights: Map<string, Tensor>;
  readonly steps: number;
  readonly heldOut: number;
  /** The two layers' weights, in float32. */
  readonly matrices: readonly Tensor[];
  /** On the images that were held out, with these in their place. */
  accuracyOf(matrices: readonly Weight[]): number;
}

export function trainClassifier(rows: Tensor, labels: readonly number[]): Trained {
  const [seen, unseen] = [false, true].map((heldOut): Samples => {
    const chosen = [...labels.keys()].filter((row) => (row % FOLDS === 0) === heldOut);
    const indices = tensor(chosen, { dtype: 'int32' });
    return { images: rows.take(indices), digits: tensor(labels, { dtype: 'int32' }).take(indices) };
  });
  const model = layers.sequential([
    layers.linear('hidden', rows.shape[1], 128),
    (x) => x.relu(),
    layers.linear('output', 128, 10),
  ]);
  const trainer = new Trainer<Samples>({
    ...model.init({ seed: 1 }),
    loss: ({ images, digits }, context) => crossEntropy(model.apply(images, context), digits),
    optimizer: adamW({ rate: cosineSchedule({ rate: 0.02, steps: STEPS }) }),
    dtype: 'bfloat16',
    seed: 1,
  });
  const batchAt = batches(seen, { size: 64, seed: 1 });
  while (trainer.steps < STEPS) trainer.step(batchAt(trainer.steps));

  const { params } = trainer;
  const dense = (x: Tensor, name: string, weight: Weight): Tensor =>
    linear(x, weight, { bias: params.get(`${name}.bias`), dtype: 'float32' });
  return {
    weights: new Map(Array.from(trainer.params, ([name, value]) => [name, value.to('bfloat16')])),
    steps: STEPS,
    heldOut: unseen.digits.size,
    matrices: ['hidden', 'output'].map((name) => params.get(`${name}.weight`)!),
    accuracyOf([hidden, output]) {
      const guesses = dense(dense(unseen.images, 'hidden', hidden).relu(), 'output', output).argmax({ axis: 1 });
      return guesses.eq(unseen.digits).mean().item() as number;
    },
  };
}
