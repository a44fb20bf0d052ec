/** The steps of a run, with its checkpoints and its held-out loss. */
import { nextTurn } from '../../core/host.js';
import { sum } from '../../core/numbers.js';
import { crc32 } from '../../io/bytes/crc32.js';
import { diskFor } from '../../io/bytes/disk.js';
import { batches } from '../../nn/batches.js';
import type { Context } from '../../nn/context.js';
import { LossCurve, type LossPoint } from '../../nn/curve.js';
import { checkAgreed, meansOver, readPlace } from '../../nn/group.js';
import { adamW } from '../../nn/optimizers.js';
import { CHECKPOINT } from '../../nn/run-folder.js';
import { linearSchedule } from '../../nn/schedules.js';
import { Trainer } from '../../nn/trainer.js';
import { mapNamed } from '../../nn/variables.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { compile } from '../../tensor/transforms.js';
import type { Adapter } from '../adapters/adapter.js';
import type { Hyperparameters } from '../architectures/architecture.js';
import type { Examples } from './examples.js';
import { adaptedNetwork } from './network.js';
import type { Example, Objective } from './objective.js';
import { FINETUNE, type FinetuneOptions, type FinetuneReport } from './options.js';
import { checkResumable, metadataOf } from './saving.js';

/** The indices of the examples. */
export type Split = Record<'training' | 'heldOut', Int32Array>;

interface Run extends Split, Awaited<ReturnType<Objective['load']>> {
  readonly model: Hyperparameters;
  readonly objective: Objective;
  readonly examples: Examples;
  readonly factors: Adapter['factors'];
  readonly folder: string;
  readonly resumes: boolean;
}

/** Each part's total is multiplied by its weight, so that the mean over parts and ranks is the mean of all their terms. */
type Batch = readonly { part: unknown; weight: Tensor }[];

const [USUAL_RATE, WARMUP_SHARE] = [3e-4, 0.05];
const [USUAL_PASSES, MOST_USUAL_STEPS] = [3, 500];
const [CHECKPOINTS, FEWEST_BETWEEN] = [5, 20];

function factorsIn(context: Context, { factors }: Run): Adapter['factors'] {
  return mapNamed(factors, ({ scale }, name) => ({
    a: context.param(`${name}.lora_a`),
    b: context.param(`${name}.lora_b`),
    scale,
  }));
}

function totalOf(part: unknown, context: Context, run: Run, recomputes?: boolean): Tensor {
  const factors = factorsIn(context, run);
  return run.totalOf(
    part,
    adaptedNetwork(run.model, run.weights, (name) => factors.get(name), recomputes),
  );
}

function trainerFor(
  run: Run,
  steps: number,
  { rate = USUAL_RATE, seed = 0, recompute, group }: FinetuneOptions,
): Trainer<Batch> {
  const params = [...run.factors].flatMap(([name, { a, b }]) => [
    [`${name}.lora_a`, a] as const,
    [`${name}.lora_b`, b] as const,
  ]);
  return new Trainer<Batch>({
    params: new Map(params),
    loss: ([{ part, weight }], context) => totalOf(part, context, run, recompute).mul(weight),
    microBatches: (parts) => parts.map((each) => [each]),
    optimizer: adamW({
      rate: linearSchedule({ rate, steps, warmup: Math.floor(WARMUP_SHARE * steps) }),
      weightDecay: 0,
    }),
    clipNorm: 1,
    seed,
    group,
  });
}

export async function train(
  run: Run,
  options: FinetuneOptions,
): Promise<Omit<FinetuneReport, 'files'> & { trained: Adapter['factors']; checkpoint: string }> {
  const { objective, examples, training, heldOut, factors } = run;
  const { group, signal, onStep } = options;
  const { rank, size: ranks } = readPlace(FINETUNE, group);
  const size = Math.min(options.batchSize ?? objective.usualBatchSize, training.length);
  const perPass = training.length / (size * ranks);
  const steps = options.steps ?? Math.ceil(Math.max(Math.min(USUAL_PASSES * perPass, MOST_USUAL_STEPS), perPass));
  const interval = options.checkpointEvery ?? Math.max(Math.ceil(steps / CHECKPOINTS), FEWEST_BETWEEN);
  const settings = {
    model: crc32((run.weights.layers.at(-1)!['ffn_down.weight'] as Tensor).toBytes()),
    data: crc32(new Uint8Array(heldOut.buffer), examples.checksum),
    batchSize: size * ranks,
    scale: [...factors.values()][0].scale,
  };
  checkAgreed(group, `${steps} steps with ${JSON.stringify({ ...settings, interval })}`);

  const trainer = trainerFor(run, steps, options);
  const checkpoint = diskFor(run.folder).paths.join(run.folder, CHECKPOINT);
  if (run.resumes) checkResumable(checkpoint, (await trainer.restore(checkpoint)).metadata, settings);
  const keep = (): Promise<void> => trainer.save(checkpoint, { metadata: metadataOf(settings, options) });
  const read = (indices: Int32Array): Promise<Example[]> => Promise.all(Array.from(indices, (at) => examples.at(at)));
  const indicesAt = batches(tensor(training), { size: size * ranks, seed: trainer.seed });

  async function batchAt(step: number): Promise<Batch> {
    const all = await read(indicesAt(step).data as Int32Array);
    const parts = objective.partsOf(all.slice(rank * size, (rank + 1) * size));
    const weight = tensor((parts.length * ranks) / sum(all.map(objective.termsIn)));
    return parts.map((part) => ({ part, weight }));
  }

  const tests: LossPoint[] = [];
  const evaluate = compile((part: unknown) => totalOf(part, trainer.context, run));
  async function heldOutLoss(): Promise<number | undefined> {
    if (heldOut.length === 0) return undefined;
    let [total, terms] = [0, 0];
    for (let first = rank * size; first < heldOut.length; first += size * ranks) {
      const own = await read(heldOut.subarray(first, first + size));
      total += sum(objective.partsOf(own).map((part) => evaluate(part).item() as number));
      terms += sum(own.map(objective.termsIn));
      await nextTurn();
    }
    [total, terms] = meansOver(group, [total, terms]);
    tests.push({ step: trainer.steps, loss: total / terms });
    return total / terms;
  }

  const resumedAt = trainer.steps;
  const curve = new LossCurve(resumedAt, steps);
  let milliseconds = 0;
  const first = await heldOutLoss();
  onStep?.({ step: resumedAt, steps, heldOutLoss: first });
  while (trainer.steps < steps) {
    await nextTurn();
    // Ranks hear a signal at different times, and must stop at the same step.
    if (meansOver(group, [Number(signal?.aborted ?? false)])[0] > 0) {
      // With no step taken, it would only replace an earlier run's checkpoint.
      if (trainer.steps > resumedAt) await keep();
      throw signal?.reason ?? new DOMException('another process was stopped', 'AbortError');
    }
    const start = performance.now();
    const { loss, rate } = trainer.step(await batchAt(trainer.steps));
    milliseconds += performance.now() - start;
    curve.add(trainer.steps, loss);
    const isDue = trainer.steps % interval === 0 || trainer.steps === steps;
    if (isDue) await keep();
    const measured = isDue ? await heldOutLoss() : undefined;
    onStep?.({ step: trainer.steps, steps, loss, rate, heldOutLoss: measured });
  }
  return {
    examples: training.length,
    heldOut: heldOut.length,
    truncated: examples.truncated,
    parameters: sum(Array.from(trainer.params.values(), (each) => each.size)),
    batchSize: size * ranks,
    steps: trainer.steps,
    resumedAt,
    seconds: milliseconds / 1000,
    curve: curve.points,
    tests,
    trained: factorsIn(trainer.context, run),
    checkpoint,
  };
}
