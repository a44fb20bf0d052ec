/** The layout of a checkpoint, which docs/training.md describes. */
import { show } from '../core/errors.js';
import type { Destination } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import { isRecord } from '../io/json.js';
import { fileError, quote, tensorError } from '../io/messages.js';
import { openContents, readTensor } from '../io/reading.js';
import { save } from '../io/save.js';
import { sameShape } from '../ops/shapes.js';
import type { Tensor } from '../tensor/tensor.js';

const KEY = 'demitensor.checkpoint';
const VERSION = 1;

/** All of a run that is not a tensor. */
export interface Progress {
  /** Batches taken, which is also the position in the data. */
  steps: number;
  updates: number;
  seed: number;
  /** Absent without loss scaling, so that a run that turns it on starts from its own initial scale. */
  lossScale?: number;
  /** Updates since the loss scale last changed. */
  stableUpdates: number;
}

const PROGRESS_FIELDS = ['steps', 'updates', 'seed', 'lossScale', 'stableUpdates'] as const;

export interface Checkpoint {
  readonly optimizer: string;
  readonly progress: Progress;
  readonly tensors: ReadonlyMap<string, Tensor>;
  readonly metadata: Readonly<Record<string, string>>;
}

export function slotName(parameter: string, slot: string): string {
  return `optimizer/${slot}/${parameter}`;
}

export function saveCheckpoint(
  destination: Destination,
  { optimizer, progress, tensors, metadata }: Checkpoint,
): Promise<void> {
  const record = JSON.stringify({ version: VERSION, optimizer, ...progress });
  return save(destination, tensors, { format: 'safetensors', metadata: { format: 'pt', ...metadata, [KEY]: record } });
}

function readRecord(file: string, text: unknown, optimizer: string): Progress {
  if (text === undefined)
    throw fileError(
      'INVALID_FILE',
      file,
      'is not a checkpoint; to start from its weights, load it and pass them as params',
    );
  let record: unknown;
  try {
    record = JSON.parse(text as string);
  } catch (cause) {
    throw fileError('INVALID_FILE', file, `its ${KEY} is not JSON`, { cause });
  }
  const fields = isRecord(record) ? record : {};
  if (fields.version !== VERSION)
    throw fileError(
      'UNSUPPORTED_FORMAT',
      file,
      `is a checkpoint of version ${show(fields.version)}, and this demitensor reads version ${VERSION}`,
    );
  if (fields.optimizer !== optimizer)
    throw fileError(
      'INVALID_FILE',
      file,
      `was trained with the optimiser ${show(fields.optimizer)}, not ${show(optimizer)}`,
    );
  const entries = PROGRESS_FIELDS.filter((name) => name !== 'lossScale' || name in fields).map((name) => {
    const value = fields[name];
    const valid =
      typeof value === 'number' &&
      (name === 'lossScale' ? value > 0 && value < Infinity : Number.isSafeInteger(value) && value >= 0);
    if (!valid) throw fileError('INVALID_FILE', file, `its ${KEY} has ${show(value)} for ${name}`);
    return [name, value];
  });
  return Object.fromEntries(entries) as Progress;
}

/** Reads a checkpoint that has just the names, dtypes and shapes of `like`. */
export async function loadCheckpoint(
  source: Source,
  like: Pick<Checkpoint, 'optimizer' | 'tensors'>,
): Promise<Checkpoint> {
  const file = await openContents('restore', source, { options: { separateScales: true }, shared: ['separateScales'] });
  try {
    const { [KEY]: record, ...metadata } = file.metadata;
    const progress = readRecord(file.name, record, like.optimizer);
    const tensors = new Map<string, Tensor>();
    for (const stored of file.tensors) {
      const own = like.tensors.get(stored.name);
      if (!own) throw tensorError('INVALID_FILE', file.name, stored.name, 'is no part of this model and optimiser');
      if (stored.dtype !== own.dtype || !sameShape(stored.shape, own.shape)) {
        const problem = `is ${stored.dtype} ${show(stored.shape)}, but this run has ${own.dtype} ${show(own.shape)}`;
        throw tensorError('INVALID_FILE', file.name, stored.name, problem);
      }
      tensors.set(stored.name, (await readTensor(file.name, stored, {})) as Tensor);
    }
    const missing = [...like.tensors.keys()].find((name) => !tensors.has(name));
    if (missing !== undefined) throw fileError('TENSOR_NOT_FOUND', file.name, `has no tensor ${quote(missing)}`);
    return { optimizer: like.optimizer, progress, tensors, metadata: metadata as Record<string, string> };
  } finally {
    await file.close();
  }
}
