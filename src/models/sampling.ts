/** Chooses the next token from its logits, as transformers does: by temperature, then top-k, then top-p. */
import { checkInteger, checkNumber, invalidArgument } from '../core/arguments.js';
import { option } from '../core/audience.js';
import { DemitensorError } from '../core/errors.js';
import { tensor } from '../tensor/creation.js';
import { rand } from '../tensor/random.js';

/** How `generate` chooses each token. */
export interface SamplingOptions {
  /** Divides the logits. With 0, the default, the likeliest token is taken, and no seed is needed. */
  temperature?: number;
  /** Draws only among so many of the likeliest tokens. */
  topK?: number;
  /** Draws only among the fewest likeliest tokens whose probabilities come to this much. */
  topP?: number;
  /** A whole number. The same one gives the same draws. */
  seed?: number;
}

export const SAMPLING_OPTIONS = ['temperature', 'topK', 'topP', 'seed'] as const;

/** `step` counts the tokens that have been drawn. */
export type Sampler = (logits: Float32Array, step: number) => number;

function likeliest(logits: Float32Array): number {
  let [best, sum] = [0, 0];
  for (let id = 0; id < logits.length; id++) {
    if (logits[id] > logits[best]) best = id;
    sum += logits[id];
  }
  if (sum < Infinity && logits[best] > -Infinity) return best;
  throw new DemitensorError('DIVERGED', "generate: the model's logits have NaN or Inf; its weights may be damaged");
}

/** The ids that may be drawn, where that is not all, and their weights. */
function candidatesOf(
  logits: Float32Array,
  temperature: number,
  topK: number,
  topP: number,
): [Int32Array | undefined, Float32Array] {
  const scores = tensor(logits).sub(logits[likeliest(logits)]).div(Math.max(temperature, 1e-30));
  const top = topK < logits.length ? scores.topk(topK) : undefined;
  const all = (top?.values ?? scores).softmax();
  if (topP === 1) return [top?.indices.data as Int32Array | undefined, all.data as Float32Array];
  // The tokens under this come to less than 1 - topP together, so only the others need sorting.
  const floor = Math.min((1 - topP) / all.size, all.max().item() as number);
  const sorted = all.topk(Number(all.ge(floor).sum().item()));
  const weights = sorted.values.data as Float32Array;
  let count = 0;
  for (let sum = 0; count < weights.length && (count === 0 || sum < topP); count++) sum += weights[count];
  return [(top?.indices.take(sorted.indices) ?? sorted.indices).data as Int32Array, weights.subarray(0, count)];
}

export function samplerOf(operation: string, options: SamplingOptions): Sampler {
  const temperature = checkNumber(operation, 'temperature', options.temperature ?? 0, 0);
  const topK = checkInteger(operation, 'topK', options.topK ?? Number.MAX_SAFE_INTEGER, 1);
  const topP = checkNumber(operation, 'topP', options.topP ?? 1, 0, 1);
  if (options.temperature === undefined && (options.topK ?? options.topP) !== undefined)
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `${operation}: ${option('topK')} and ${option('topP')} do nothing without ${option('temperature')}`,
    );
  if (temperature === 0) return likeliest;
  if (options.seed === undefined)
    throw invalidArgument(operation, option('seed'), 'a whole number, for a temperature over 0', undefined);
  const seed = checkInteger(operation, 'seed', options.seed, 0);
  return (logits, step) => {
    const [ids, weights] = candidatesOf(logits, temperature, topK, topP);
    let total = 0;
    for (let at = 0; at < weights.length; at++) total += weights[at];
    const drawn = total * (rand([], { seed, offset: step, dtype: 'float64' }).item() as number);
    let at = 0;
    for (let sum = weights[0]; sum <= drawn && at < weights.length - 1;) sum += weights[++at];
    return ids?.[at] ?? at;
  };
}
