/** What `train` takes, and what it gives. */
import {
  checkCallback,
  checkChoice,
  checkFlag,
  checkInteger,
  invalidArgument,
  readOptions,
} from '../../../core/arguments.js';
import { option } from '../../../core/audience.js';
import { DemitensorError } from '../../../core/errors.js';
import type { Source } from '../../../io/bytes/source.js';
import { checkGlobs } from '../../../io/globs.js';
import { checkTask, TASK_OPTIONS, type TaskOptions } from '../../../io/progress.js';
import { checkText } from '../../../models/options.js';
import { readPrecision, type TrainingDType } from '../../../nn/context.js';
import type { LossPoint } from '../../../nn/curve.js';
import { GRADIENT_DTYPES, readPlace, type GradientDType, type Group } from '../../../nn/group.js';
import type { StepResult } from '../../../nn/trainer.js';

/** For `train`. */
export interface TrainOptions extends TaskOptions {
  /** The file of samples and labels to train on. A net with DummyData needs none. */
  train?: Source;
  /** The one to measure loss and accuracy on. */
  test?: Source;
  /** The samples' tensor or key, or how their columns' names start. `data` by default. */
  field?: string;
  /** The labels' tensor, key or column. `label` by default. */
  label?: string;
  /** Whether a table has a row of column names. */
  header?: boolean;
  /** For flat rows that are images: their shape, in the order of the file. */
  sampleShape?: readonly number[];
  /** A file whose tensors the variables of the same names start from. */
  weights?: Source;
  /** The step to stop at, in place of the solver's. The schedule stays. */
  steps?: number;
  /** The rows that each process takes at once, in place of the net's. */
  batchSize?: number;
  /** For weights, order and dropout. By default the solver's, or else 0. */
  seed?: number;
  /** The folder for `checkpoint.safetensors` and `model.safetensors`. Without it nothing is saved. */
  out?: string | URL;
  /** Steps between checkpoints, in place of the solver's. */
  checkpointEvery?: number;
  /** Goes on from the folder's checkpoint, if there is one. */
  resume?: boolean;
  /** Starts again, and replaces the folder's files. */
  force?: boolean;
  /** In place of the files' `data_type`. */
  dtype?: TrainingDType;
  /** If false, the weights are kept in `dtype` too, and rounded stochastically. */
  masterWeights?: boolean;
  /** If false, the loss is not scaled in float16. */
  lossScale?: boolean;
  /** Trains for weights in this scheme or dtype. */
  fakeQuantize?: string;
  /** Leaves the weights that match these globs out of `fakeQuantize`. */
  keep?: string | readonly string[];
  /** The processes that share each step, from `openMpi`. */
  group?: Group;
  /** What gradients travel between them as. `float32` by default. */
  gradientDtype?: GradientDType;
  /** Is told of the start, and of each step. */
  onStep?: (step: TrainStep) => void;
}

/** Where a run of `train` is. Only after a step does it have that step's results. */
export interface TrainStep extends Partial<StepResult> {
  /** How many steps are done. */
  readonly step: number;
  /** How many there will be. */
  readonly steps: number;
  /** Present at the solver's interval for tests. */
  readonly test?: TrainReport['tests'][number];
  /** At the start: those of the report. */
  readonly warnings?: readonly string[];
  /** At the start: the solver's steps between lines of progress, if it states them. */
  readonly displayInterval?: number;
}

/** What `train` did, as the command's `--json` gives it. */
export interface TrainReport {
  /** The net's name. */
  readonly net: string;
  /** All that the nodes compute in. */
  readonly dtype: string;
  /** How many values were trained. */
  readonly parameters: number;
  /** The samples of a step, over all processes. */
  readonly batchSize: number;
  /** How many processes there were. */
  readonly ranks: number;
  /** At the end. */
  readonly lossScale: number;
  /** The data that `loss`, `accuracy` and `outputs` are of. */
  readonly evaluatedOn: 'test' | 'train' | 'dummy';
  /** What was ignored or assumed. The wording may change. */
  readonly warnings: readonly string[];
  /** How many steps are done. */
  readonly iterations: number;
  /** The step that this call started from. */
  readonly resumedAt: number;
  /** How many of its steps overflowed, and changed nothing. */
  readonly skipped: number;
  /** The time that its steps took. */
  readonly seconds: number;
  /** The last of their losses that was finite. */
  readonly trainLoss: number | null;
  /** Null if the net has a loss in training only. */
  readonly loss: number | null;
  /** The share of labels that got the top score, if the net classifies. */
  readonly accuracy: number | null;
  /** Each top that is one number. */
  readonly outputs: Readonly<Record<string, number>>;
  /** The training loss of its steps, in up to 64 spans. */
  readonly curve: readonly LossPoint[];
  /** Each test on the way. */
  readonly tests: readonly { readonly step: number; readonly loss?: number; readonly accuracy?: number }[];
  /** With `out`: the path of the checkpoint. */
  readonly checkpoint?: string;
  /** With `out`: the path of the parameters and running statistics. */
  readonly model?: string;
}

export const TRAIN = 'train';
const LEAST = { steps: 0, seed: 0, batchSize: 1, checkpointEvery: 1 };
const COUNTS = Object.keys(LEAST) as (keyof typeof LEAST)[];
const SWITCHES = ['header', 'resume', 'force', 'masterWeights', 'lossScale'] as const;
const NAMES = ['field', 'label', 'fakeQuantize'] as const;
const OTHERS = [
  'train',
  'test',
  'weights',
  'out',
  'sampleShape',
  'dtype',
  'keep',
  'group',
  'gradientDtype',
  'onStep',
] as const;

function refuse(options: TrainOptions, names: readonly (keyof TrainOptions)[], circumstance: string): void {
  const idle = names.find((name) => options[name] !== undefined);
  if (idle) throw new DemitensorError('INVALID_ARGUMENT', `${option(idle)} does nothing ${circumstance}`);
}

export function checkTogether(options: TrainOptions): void {
  const { out, train, test, resume, force, fakeQuantize, checkpointEvery } = options;
  const ofFolder = { checkpointEvery, resume: resume || undefined, force: force || undefined };
  if (out === undefined) refuse(ofFolder, ['checkpointEvery', 'resume', 'force'], `without ${option('out')}`);
  if ((train ?? test) === undefined)
    refuse(options, ['field', 'label', 'sampleShape', 'header'], `without ${option('train')} or ${option('test')}`);
  if (resume && force) refuse(options, ['force'], `with ${option('resume')}`);
  if (!fakeQuantize) refuse(options, ['keep'], `without ${option('fakeQuantize')}`);
}

export function readTrainOptions(given: TrainOptions | undefined): TrainOptions {
  const options = readOptions(TRAIN, given, [...OTHERS, ...COUNTS, ...SWITCHES, ...NAMES, ...TASK_OPTIONS]);
  const { sampleShape = [1], dtype, fakeQuantize: weights, group, gradientDtype = 'float32' } = options;
  checkTask(TRAIN, options);
  checkCallback(TRAIN, 'onStep', options.onStep);
  for (const name of COUNTS) if (options[name] !== undefined) checkInteger(TRAIN, name, options[name], LEAST[name]);
  for (const name of SWITCHES) checkFlag(TRAIN, name, options[name]);
  for (const name of NAMES) if (options[name] !== undefined) checkText(TRAIN, name, options[name]);
  if (!Array.isArray(sampleShape) || sampleShape.length === 0)
    throw invalidArgument(TRAIN, 'sampleShape', 'a list of sizes', sampleShape);
  for (const size of sampleShape) checkInteger(TRAIN, 'each of sampleShape', size, 1);
  checkGlobs(TRAIN, options);
  readPrecision(TRAIN, { dtype, fakeQuantize: { weights } });
  readPlace(TRAIN, group);
  checkChoice(TRAIN, 'gradientDtype', gradientDtype, GRADIENT_DTYPES);
  checkTogether(options);
  if (!group) refuse(options, ['gradientDtype'], `without ${option('group')}`);
  return options;
}
