import { tensor, type Tensor } from 'demitensor';
import { adamW, batches, cosineSchedule, crossEntropy, layers, Trainer } from 'demitensor/nn';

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
  readonly accuracy: number;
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

  const guesses = model.apply(unseen.images, trainer.context).argmax({ axis: 1 });
  return {
    weights: new Map(Array.from(trainer.params, ([name, value]) => [name, value.to('bfloat16')])),
    steps: STEPS,
    heldOut: guesses.size,
    accuracy: guesses.eq(unseen.digits).mean().item() as number,
  };
}
