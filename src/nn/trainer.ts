import { readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { clamp } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import type { Destination } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import { quote } from '../io/messages.js';
import { currentInterpreter } from '../ops/apply.js';
import { eager } from '../ops/eager.js';
import { tensor, zeros } from '../tensor/creation.js';
import { as } from '../tensor/reductions.js';
import { valueIn, type Tensor } from '../tensor/tensor.js';
import { compile } from '../tensor/transforms.js';
import { gradientsOf } from './backward.js';
import { loadCheckpoint, saveCheckpoint, slotName, type Checkpoint, type Progress } from './checkpoint.js';
import { Context, type ContextOptions } from './context.js';
import { atRoot, broadcastJson, type Averaging } from './group.js';
import { inMicroBatches, type Outcome } from './micro-batches.js';
import { seedFrom } from './seeds.js';
import { rowGradient, rowUpdater } from './sparse.js';
import {
  LARGEST_LOSS_SCALE,
  readSettings,
  type Multipliers,
  type Settings,
  type TrainerOptions,
} from './trainer-options.js';
import { updater } from './update.js';
import { mapNamed } from './variables.js';

/** What `trainer.step` gives. */
export interface StepResult {
  /** Before the update. In a group it is the mean of all ranks. */
  loss: number;
  /** The joint L2 norm of the gradients, before clipping. */
  gradientNorm: number;
  /** The learning rate of this step. */
  rate: number;
  /** Whether the gradients overflowed, so that nothing changed but the loss scale. */
  skipped: boolean;
}

/** The loss scale is undone first, since squares of scaled gradients could overflow. */
function normOf(gradients: readonly Tensor[], scale: Tensor): Tensor {
  const factor = tensor(1).div(scale);
  const squares = gradients.map((gradient) => {
    const values = as(gradient, FLOAT32).mul(factor);
    return values.mul(values).sum();
  });
  return squares.reduce((sum, square) => sum.add(square), tensor(0)).sqrt();
}

/**
 * Holds a model's variables and an optimiser's state, and takes compiled steps that update them in place.
 * @example
 * ```ts
 * const model = layers.linear('line', 1, 1);
 * const trainer = new Trainer({
 *   ...model.init({ seed: 1 }),
 *   loss: (x: Tensor, context) => meanSquaredError(model.apply(x, context), x.mul(3)),
 *   optimizer: sgd({ rate: 0.25 }),
 *   dtype: 'bfloat16',
 *   seed: 1,
 * });
 * while (trainer.steps < 50) trainer.step(tensor([[1], [-1]]));
 * model.apply(tensor([2]), trainer.context).round().item(); // => 6
 * await trainer.save('checkpoint.safetensors');
 * ```
 */
export class Trainer<Batch = unknown> {
  /** The live parameters, which each step overwrites. */
  readonly params: ReadonlyMap<string, Tensor>;
  /** The live state, such as running statistics. */
  readonly state: ReadonlyMap<string, Tensor>;
  readonly #settings: Omit<Settings<Batch>, 'params' | 'state'>;
  /** Everything that a checkpoint holds, by its name there. */
  readonly #tensors = new Map<string, Tensor>();
  /** The parameters that are not sparse, and those that are. Their updaters are in that order. */
  readonly #dense = new Map<string, Tensor>();
  readonly #sparse = new Map<string, Tensor>();
  readonly #updaters: { name: string; multipliers: Required<Multipliers>; update: ReturnType<typeof rowUpdater> }[];
  /** Each step's gradients take the memory of the last one's. */
  readonly #differentiate = compile<[Batch, Outcome['newState'], boolean, Tensor[]], Outcome>(
    (batch, carried, reports) => this.#outcomeOf(batch, carried, reports),
    { donate: [3] },
  );
  readonly #differentiateAll: (batch: Batch) => Outcome;
  #gradients?: Tensor[];
  /** It has the gradients in reverse, which is about the order that the backward pass makes them in. */
  #averaging?: Averaging;
  readonly #normOf = compile((gradients: Tensor[]) => normOf(gradients, this.#scale));
  /** The compiled functions capture them, and each step writes them in place. */
  readonly #seed = zeros([], { dtype: 'int64' });
  readonly #scale = zeros([]);
  #progress: Progress;
  #busyWith?: string;

  constructor(options: TrainerOptions<Batch>) {
    const { params, state, ...settings } = readSettings(options);
    const { optimizer, storedDtype, group, seed, lossScale, sparse } = (this.#settings = settings);
    this.params = mapNamed(params, (value, name) => this.#keep(name, value.to(storedDtype)));
    this.state = mapNamed(state, (value, name) => this.#keep(name, value.to(value.dtype)));
    // Float16 has too little range for a mean of squares.
    const dtype = storedDtype === 'bfloat16' ? storedDtype : 'float32';
    const updaters = mapNamed(this.params, (value, name) => {
      const slots = optimizer.slots.map((slot) => this.#keep(slotName(name, slot), zeros(value.shape, { dtype })));
      (sparse.has(name) ? this.#sparse : this.#dense).set(name, value);
      const update = (sparse.has(name) ? rowUpdater : updater)(optimizer, [value, ...slots]);
      return { name, multipliers: settings.multipliers(name), update };
    });
    this.#updaters = [...this.#dense.keys(), ...this.#sparse.keys()].map((name) => updaters.get(name)!);
    this.#differentiateAll = inMicroBatches(settings.microBatches, (batch, part, carried) => {
      const seed = seedFrom(this.seed, this.steps);
      this.#seed.data[0] = BigInt(part ? seedFrom(seed, part) : seed);
      this.#gradients ??= Array.from(this.#dense.values(), ({ shape, dtype }) => zeros(shape, { dtype }));
      return this.#differentiate(batch, carried, part === undefined && this.#averaging !== undefined, this.#gradients);
    });
    group?.broadcast([...this.params.values(), ...this.state.values()]);
    this.#progress = broadcastJson(group, {
      steps: 0,
      updates: 0,
      seed,
      lossScale: lossScale?.initial,
      stableUpdates: 0,
    });
  }

  /** How many batches it has taken, skipped ones included. */
  get steps(): number {
    return this.#progress.steps;
  }

  /** That of the run, which `restore` replaces. */
  get seed(): number {
    return this.#progress.seed;
  }

  /** 1 without loss scaling. */
  get lossScale(): number {
    const { lossScale } = this.#settings;
    return lossScale ? (this.#progress.lossScale ?? lossScale.initial) : 1;
  }

  /** For evaluating the model in the trainer's precision. It sees later updates, also from inside `compile`. */
  get context(): Context {
    return this.#contextOf(this.params, { seed: this.seed });
  }

  /**
   * Updates the variables from one batch. It throws `DIVERGED`, and changes nothing, if the gradients are not finite
   * and no loss scale can be lowered.
   */
  step(batch: Batch): StepResult {
    this.#checkIdle('step');
    if (currentInterpreter() !== eager)
      throw new DemitensorError(
        'TRACED_VALUE',
        'step: it compiles the loss itself; call it outside compile and valueAndGrad',
      );
    const { optimizer, group, gradientDtype, clipNorm } = this.#settings;
    const { steps: step, seed } = this.#progress;
    const [rate, scale] = [optimizer.rate(step), this.lossScale];
    this.#scale.data[0] = scale;
    this.#averaging = group?.startAverage?.(Array.from(this.#dense.values(), ({ size }) => size).reverse(), {
      dtype: gradientDtype,
    });
    const outcome = this.#differentiateAll(batch);
    if (this.#averaging) this.#averaging.finish(outcome.gradients.toReversed());
    else group?.average(outcome.gradients, { dtype: gradientDtype });
    const sparse = Array.from(this.#sparse.values(), ({ shape }, at) => rowGradient(shape, outcome.rows[at], group));
    for (const { gradient } of sparse) group?.average([gradient], { dtype: gradientDtype });
    const [{ newState }, gradients] = [outcome, [...outcome.gradients, ...sparse.map(({ gradient }) => gradient)]];
    group?.average([outcome.loss, ...newState.values()].filter((value) => valueIn(value)!.format.kind === 'float'));
    const [loss, gradientNorm] = [outcome.loss, this.#normOf(gradients)].map(({ data }) => data[0] as number);
    const skipped = !Number.isFinite(gradientNorm + loss);
    if (skipped && scale <= 1)
      throw new DemitensorError(
        'DIVERGED',
        `step: at step ${step} the loss is ${loss} and the gradients' norm is ${gradientNorm}; lower the rate, or check the data`,
      );

    if (!skipped) {
      const updates = ++this.#progress.updates;
      const factor = Math.min(clipNorm / gradientNorm, 1) / scale;
      for (const [name, value] of newState) this.state.get(name)!.fill(value);
      this.#updaters.forEach(({ name, multipliers, update }, at) => {
        const scalars = optimizer.scalars({
          step,
          updates,
          rate: rate * multipliers.rate,
          decayMultiplier: multipliers.weightDecay,
        });
        update(
          { gradient: gradients[at], factor, scalars, seed: () => seedFrom(seed, step, name) },
          sparse[at - this.#dense.size]?.rows,
        );
      });
    }
    this.#adjustLossScale(skipped);
    this.#progress.steps++;
    return { loss, gradientNorm, rate, skipped };
  }

  /** Writes a safetensors file, whole or not at all, from which `restore` goes on with the same bits. In a group, rank 0 writes it. */
  async save(destination: Destination, options?: { metadata?: Readonly<Record<string, string>> }): Promise<void> {
    const { metadata = {} } = readOptions('save', options, ['metadata']);
    await this.#atRoot('save', () =>
      saveCheckpoint(destination, { ...this.#contents, progress: this.#progress, metadata }),
    );
  }

  /** Goes on from a checkpoint of the same model and optimiser, and gives its metadata. In a group, rank 0 reads it. */
  async restore(source: Source): Promise<{ metadata: Record<string, string> }> {
    const { group } = this.#settings;
    const { tensors, ...rest } = (await this.#atRoot('restore', () => loadCheckpoint(source, this.#contents))) ?? {};
    for (const [name, value] of tensors ?? []) this.#tensors.get(name)!.fill(value);
    group?.broadcast([...this.#tensors.values()]);
    const { progress, metadata } = broadcastJson(group, rest as Checkpoint);
    this.#progress = progress;
    return { metadata: { ...metadata } };
  }

  get #contents(): Pick<Checkpoint, 'optimizer' | 'tensors'> {
    return { optimizer: this.#settings.optimizer.name, tensors: this.#tensors };
  }

  #keep(name: string, value: Tensor): Tensor {
    if (this.#tensors.has(name))
      throw new DemitensorError(
        'INVALID_ARGUMENT',
        `Trainer: two tensors would be saved as ${quote(name)}; rename one`,
      );
    this.#tensors.set(name, value);
    return value;
  }

  #contextOf(params: ReadonlyMap<string, Tensor>, options: Partial<ContextOptions>): Context {
    const { precision, frozen } = this.#settings;
    return new Context({ ...precision, params: new Map([...frozen, ...params]), state: this.state, ...options });
  }

  #outcomeOf(batch: Batch, carried: Outcome['newState'], reports: boolean): Outcome {
    const [seed, scale] = [this.#seed, this.#scale];
    const { group, lossScale, loss: lossOf } = this.#settings;
    let seen!: Pick<Outcome, 'loss' | 'newState'>;
    const scaledLoss = (params: ReadonlyMap<string, Tensor>): Tensor => {
      const context = this.#contextOf(params, {
        state: new Map([...this.state, ...carried]),
        seed,
        training: true,
        group,
      });
      const own = lossOf(batch, context);
      if (valueIn(own)?.format.kind !== 'float' || own.size !== 1) {
        const given = valueIn(own) ? `${own.dtype} of shape ${show(own.shape)}` : show(own);
        throw new DemitensorError('INVALID_ARGUMENT', `Trainer: loss must give one floating value, not ${given}`);
      }
      seen = { loss: own.to('float32'), newState: context.newState };
      return lossScale ? seen.loss.mul(scale) : seen.loss;
    };
    const send = (at: number, gradient: Tensor): void => this.#averaging!.add(this.#dense.size - 1 - at, gradient);
    const gradients = gradientsOf(this.#dense, this.#sparse, scaledLoss, reports ? send : undefined);
    return { ...seen, ...gradients };
  }

  #adjustLossScale(overflowed: boolean): void {
    const [progress, { lossScale }] = [this.#progress, this.#settings];
    if (!lossScale || (!overflowed && ++progress.stableUpdates < lossScale.growthInterval)) return;
    progress.lossScale = clamp(this.lossScale * (overflowed ? 0.5 : 2), 1, LARGEST_LOSS_SCALE);
    progress.stableUpdates = 0;
  }

  /** A step in the middle of a save would tear the checkpoint. */
  #checkIdle(operation: string): void {
    if (this.#busyWith)
      throw new DemitensorError('INVALID_ARGUMENT', `${operation}: ${this.#busyWith} has not finished; await it first`);
  }

  async #atRoot<T>(operation: string, task: () => Promise<T>): Promise<T | undefined> {
    this.#checkIdle(operation);
    this.#busyWith = operation;
    try {
      return await atRoot(this.#settings.group, task);
    } finally {
      this.#busyWith = undefined;
    }
  }
}
