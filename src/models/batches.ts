/** Runs an encoder over many texts. Those of like length share a batch, which leaves little padding. */
import { checkCallback, checkFlag } from '../core/arguments.js';
import { option } from '../core/audience.js';
import { DemitensorError } from '../core/errors.js';
import { nextTurn } from '../core/host.js';
import { roundUp } from '../core/numbers.js';
import { checkTask, TASK_OPTIONS, type TaskOptions } from '../io/progress.js';
import { tensor } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Hyperparameters } from './architectures/architecture.js';
import { positionsOf, type EncoderInputs } from './architectures/encoder.js';
import type { Network } from './network.js';
import type { Sequence } from './text/tokenizer.js';

/** For calls that encode texts. */
export interface TextsOptions extends TaskOptions {
  /** With false, a text that is too long is an error. By default it is cut, as sentence-transformers cuts it. */
  truncate?: boolean;
  /** Is told the place of each text that is cut, in order. */
  onTruncate?: (index: number) => void;
}

export const TEXTS_OPTIONS = [...TASK_OPTIONS, 'truncate', 'onTruncate'] as const;

export function checkTextsOptions(operation: string, options: TextsOptions): void {
  checkTask(operation, options);
  checkFlag(operation, 'truncate', options.truncate);
  checkCallback(operation, 'onTruncate', options.onTruncate);
}

/** A text or a pair, within the model's length. */
export interface Fitted extends Sequence {
  readonly isCut: boolean;
}

export interface Texts {
  readonly count: number;
  sequenceAt(index: number): Fitted;
  /** How many tokens at the start of each are left out of pooling. */
  readonly skipped?: number;
}

export interface Encoder {
  readonly model: Hyperparameters;
  readonly network: Network<EncoderInputs, 'result'>;
  readonly maxTokens: number;
  /** How many values the head gives for each text. */
  readonly columns: number;
}

/** A larger batch is no faster, since its values leave the cache. */
const BATCH_TOKENS = 1536;
/** So much padding costs about what one more batch does. */
const MOST_PADDING = 96;
/** So many texts are tokenised and sorted at a time. */
const WINDOW = 4096;
const LONGEST_WHOLE = 32;
const LONGEST_PAUSE_MS = 8;

/** Each shape is traced once, so sizes are rounded up to a few. */
const paddedLength = (tokens: number): number =>
  roundUp(tokens, tokens <= LONGEST_WHOLE ? 2 : tokens <= 64 ? 4 : tokens <= 256 ? 8 : 16);
const countStep = (texts: number): number => Math.max(2 ** (Math.floor(Math.log2(texts)) - 2), 1);

/** Takes the longest texts from the end of a sorted list, and gives them with the shape of their batch. */
function takeBatch<T extends Sequence>(sorted: T[]): [batch: T[], shape: number[]] {
  const longest = Math.max(sorted.at(-1)!.ids.length, 1);
  const tokens = paddedLength(longest);
  const most = Math.min(Math.floor(BATCH_TOKENS / tokens), sorted.length);
  let count = 1;
  for (let padding = 0; count < most; count++) {
    padding += tokens - paddedLength(sorted.at(-1 - count)!.ids.length);
    if (padding > MOST_PADDING) break;
  }
  if (count < sorted.length) count -= count % countStep(count);
  return [sorted.splice(-count), [roundUp(count, countStep(count)), tokens]];
}

export function inputsOf(
  model: Hyperparameters,
  batch: readonly Sequence[],
  [count, tokens]: readonly number[],
  skipped: number,
): EncoderInputs {
  const padded = (rowOf: (sequence: Sequence) => readonly number[]): Tensor => {
    const values = new Int32Array(count * tokens);
    batch.forEach((sequence, row) => values.set(rowOf(sequence), row * tokens));
    return tensor(values, { shape: [count, tokens] });
  };
  return [
    padded(({ ids }) => ids),
    padded(({ ids }) => positionsOf(model, ids)),
    padded(({ types = [] }) => (model.tokenTypes! > 1 && model.paddingId === undefined ? types : [])),
    tensor(Int32Array.from({ length: count }, (_, row) => batch[row]?.ids.length ?? 1)),
    tensor(Int32Array.of(skipped)),
  ];
}

/** A float32 row for each text, and how many tokens went into them all. */
export async function encodeAll(
  operation: string,
  encoder: Encoder,
  texts: Texts,
  options: TextsOptions,
): Promise<{ rows: Tensor; tokens: number }> {
  const { model, network, maxTokens, columns } = encoder;
  const { signal, onProgress, truncate = true, onTruncate } = options;
  const values = new Float32Array(texts.count * columns);
  let [done, tokensInAll] = [0, 0];
  for (let first = 0; first < texts.count; first += WINDOW) {
    const window: (Sequence & { index: number })[] = [];
    for (let index = first, since = performance.now(); index < Math.min(first + WINDOW, texts.count); index++) {
      const { isCut, ...sequence } = texts.sequenceAt(index);
      if (isCut && !truncate)
        throw new DemitensorError(
          'TOO_LARGE',
          `${operation}: text ${index} has more than the ${maxTokens} tokens that the model takes, and ${option('truncate', false)} forbids cutting it`,
        );
      if (isCut) onTruncate?.(index);
      window.push({ ...sequence, index });
      tokensInAll += sequence.ids.length;
      if (performance.now() - since < LONGEST_PAUSE_MS) continue;
      await nextTurn();
      signal?.throwIfAborted();
      since = performance.now();
    }
    window.sort((left, right) => left.ids.length - right.ids.length);
    while (window.length > 0) {
      const [batch, shape] = takeBatch(window);
      const inputs = inputsOf(model, batch, shape, texts.skipped ?? 0);
      const result = await network.run({
        inputs,
        head: 'result',
        isWhole: shape[0] === 1 && shape[1] <= LONGEST_WHOLE,
        signal,
      });
      batch.forEach(({ index }, row) =>
        values.set(result.subarray(row * columns, (row + 1) * columns), index * columns),
      );
      onProgress?.({ stage: 'texts', done: (done += batch.length), total: texts.count });
    }
  }
  signal?.throwIfAborted();
  return { rows: tensor(values, { shape: [texts.count, columns] }), tokens: tokensInAll };
}
