/** What `finetune` takes, and what it gives. */
import { checkCallback, checkFlag, checkInteger, checkNumber, invalidArgument } from '../../core/arguments.js';
import { option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import type { Source } from '../../io/bytes/source.js';
import type { LossPoint } from '../../nn/curve.js';
import { readPlace, type Group } from '../../nn/group.js';
import type { EmbedderOptions } from '../embedding.js';
import { readModelOptions, type ModelOptions } from '../options.js';

/** For `finetune`. */
export interface FinetuneOptions extends Omit<ModelOptions, 'gpu'>, Pick<EmbedderOptions, 'prefixes'> {
  /** An adapter to go on training, in place of a new one. */
  adapter?: Source;
  /** By default, three passes over the data. Past 500 steps that is cut short, but not to under one pass. */
  steps?: number;
  /** The examples that each process takes at a step: 8 by default, or 32 pairs. */
  batchSize?: number;
  /** The highest learning rate. 3e-4 by default. */
  rate?: number;
  /** The rank of the factors. 16 by default. */
  rank?: number;
  /** Their product is multiplied by `alpha / rank`. Twice the rank by default. */
  alpha?: number;
  /** The most tokens of an example. By default 2,048 or the model's context, or for an embedder its own limit. */
  maxTokens?: number;
  /** Whether to cut a conversation or a pair that is longer. By default a conversation is an error, and a pair is cut as `embed` cuts it. */
  truncate?: boolean;
  /** Records to measure the held-out loss on. By default a twentieth of the examples is kept from training, and 64 at most. */
  test?: Source;
  /** Whether each layer runs again in the backward pass, which saves memory and changes no bit. By default, where it saves much. */
  recompute?: boolean;
  /** For the first factors and the order of the data. 0 by default. */
  seed?: number;
  /** Steps between checkpoints, at each of which the held-out loss is measured. By default a fifth of all, and 20 at least. */
  checkpointEvery?: number;
  /** Goes on from the folder's checkpoint, if there is one, with that run's options in place of any that are not given. */
  resume?: boolean;
  /** Starts again, and replaces the folder's files. */
  force?: boolean;
  /** The processes that share each step, from `openMpi`. */
  group?: Group;
  /** Is told of the start, and of each step. */
  onStep?: (step: FinetuneStep) => void;
}

/** Where a run of `finetune` is. */
export interface FinetuneStep {
  /** How many steps are done. */
  readonly step: number;
  /** How many there will be. */
  readonly steps: number;
  /** The loss on that step's batch. It is absent at the start. */
  readonly loss?: number;
  /** That step's learning rate. */
  readonly rate?: number;
  /** Present at the start, at each checkpoint and at the end, if any example is held out. */
  readonly heldOutLoss?: number;
}

/** What `finetune` gives. */
export interface FinetuneReport {
  /** How many examples were trained on. A long text is several. */
  readonly examples: number;
  /** How many were only measured. */
  readonly heldOut: number;
  /** How many records were cut. */
  readonly truncated: number;
  /** How many values the adapter has. */
  readonly parameters: number;
  /** The examples of a step, over all processes. */
  readonly batchSize: number;
  /** How many steps are done. */
  readonly steps: number;
  /** The step that this call started from. */
  readonly resumedAt: number;
  /** The time that its steps took. */
  readonly seconds: number;
  /** The training loss of its steps, in up to 64 spans. */
  readonly curve: readonly LossPoint[];
  /** The held-out loss, each time that it was measured. */
  readonly tests: readonly LossPoint[];
  /** The paths that were written. */
  readonly files: readonly string[];
}

export const FINETUNE = 'finetune';
const MOST = { steps: 2 ** 31, batchSize: 4096, rank: 1024, maxTokens: 2 ** 31, checkpointEvery: 2 ** 31 };
const COUNTS = Object.keys(MOST) as (keyof typeof MOST)[];
const SWITCHES = ['truncate', 'recompute', 'resume', 'force'] as const;

export function readFinetuneOptions(given: FinetuneOptions | undefined): FinetuneOptions {
  const known = [...COUNTS, ...SWITCHES, 'rate', 'alpha', 'prefixes', 'test', 'seed', 'group', 'onStep'] as const;
  const options = readModelOptions<FinetuneOptions & ModelOptions>(FINETUNE, given, known);
  if (options.gpu) throw invalidArgument(FINETUNE, 'gpu', 'absent, since training runs on the CPU', options.gpu);
  for (const name of COUNTS) checkInteger(FINETUNE, name, options[name] ?? 1, 1, MOST[name]);
  for (const name of SWITCHES) checkFlag(FINETUNE, name, options[name]);
  for (const name of ['rate', 'alpha'] as const) checkNumber(FINETUNE, name, options[name] ?? 1, Number.MIN_VALUE, 1e6);
  checkInteger(FINETUNE, 'seed', options.seed ?? 0, 0);
  checkCallback(FINETUNE, 'onStep', options.onStep);
  readPlace(FINETUNE, options.group);
  const clash = (first: keyof FinetuneOptions, second: keyof FinetuneOptions): void => {
    if (options[first] && options[second])
      throw new DemitensorError('INVALID_ARGUMENT', `${FINETUNE}: ${option(first)} contradicts ${option(second)}`);
  };
  clash('resume', 'force');
  for (const name of ['rank', 'alpha'] as const) clash(name, 'adapter');
  return options;
}
