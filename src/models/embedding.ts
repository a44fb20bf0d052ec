/** What goes before an encoder and after it, to make it an embedder. */
import { checkChoice, checkFlag, checkInteger, readOptions } from '../core/arguments.js';
import { concat } from '../tensor/joining.js';
import type { EncoderInputs } from './architectures/encoder.js';
import type { Fitted } from './batches.js';
import type { Device } from './device.js';
import type { EncoderOptions, OpenEncoder } from './encoding.js';
import { loadModelWeights, type Head, type LoadedWeights } from './network.js';
import { checkText } from './options.js';
import { pooled, POOLINGS, type Pooling } from './pooling.js';
import { GGUF_POOLINGS, NORMALIZE } from './sentence-modules.js';

/** For `loadEmbedder`. By default, each is what the model's sentence-transformers files say. */
export interface EmbedderOptions extends EncoderOptions {
  /** What goes before each kind of text, such as `{ query: 'query: ', document: 'passage: ' }` for e5. */
  prefixes?: Readonly<Record<string, string>>;
  /** Keeps only the first so many values of each vector, for a Matryoshka model. A vector that is normalised is normalised again. */
  dimensions?: number;
  /** How a text's tokens become one vector: `mean` for a model that does not say. */
  pooling?: Pooling;
  /** Whether each vector is scaled to a length of 1. */
  normalize?: boolean;
}

const LOAD = 'loadEmbedder';
const DOCUMENT_KINDS = ['document', 'passage', 'corpus'];

/** Gives the prefix for a kind of text. */
function prefixesOf(
  { sentence: { general } }: OpenEncoder,
  given: EmbedderOptions['prefixes'],
): (kind?: string) => string {
  const prompts = general.group('prompts');
  const own = Object.keys(prompts.values).map((kind) => [kind, prompts.text(kind, '')] as const);
  const asked = Object.entries(readOptions(LOAD, given, Object.keys(given ?? {})));
  const sets = [new Map(asked.map(([kind, prefix]) => [kind, checkText(LOAD, 'each prefix', prefix)])), new Map(own)];
  const kinds = [...new Set(['query', 'document', 'passage', ...sets.flatMap((set) => [...set.keys()])])];
  const find = (kind: string): string | undefined => {
    const names = DOCUMENT_KINDS.includes(kind) ? [kind, ...DOCUMENT_KINDS] : [kind];
    return sets.flatMap((set) => names.flatMap((name) => set.get(name) ?? []))[0];
  };
  const usual = find(general.text('default_prompt_name', '')) ?? '';
  return (kind) => (kind === undefined ? usual : (find(checkChoice('embed', 'kind', kind, kinds)) ?? usual));
}

/** How texts of one kind become the model's input. */
export interface Framing {
  /** How many tokens at the start of each are left out of pooling. */
  readonly skipped: number;
  fitted(text: string): Fitted;
}

export function framingsOf(open: OpenEncoder, prefixes: EmbedderOptions['prefixes']): (kind?: string) => Framing {
  const { tokenizer, sentence, maxTokens } = open;
  const [prefixOf, room] = [prefixesOf(open, prefixes), maxTokens - tokenizer.frame([]).ids.length];
  return (kind) => {
    const prefix = prefixOf(kind);
    return {
      skipped:
        prefix && sentence.pooling?.includesPrompt === false
          ? tokenizer.frame(tokenizer.split(prefix)).ids.length - 1
          : 0,
      fitted(text) {
        const tokens = tokenizer.split(prefix + text, room);
        return { ...tokenizer.frame(tokens.slice(0, room)), isCut: tokens.length > room };
      },
    };
  };
}

/** What follows the encoder's layers, with all the weights. */
export async function loadEmbedding(
  open: OpenEncoder,
  options: EmbedderOptions,
  device?: Device,
): Promise<{ weights: LoadedWeights; head: Head<EncoderInputs>; columns: number }> {
  const { sentence, model, isGguf, settings } = open;
  const usual = isGguf ? GGUF_POOLINGS[settings.choice('pooling_type', [0, 1, 2, 3])] : 'mean';
  const modes =
    options.pooling === undefined
      ? (sentence.pooling?.modes ?? [usual])
      : [checkChoice(LOAD, 'pooling', options.pooling, POOLINGS)];
  // A GGUF file does not say, and llama.cpp normalises.
  const normalizes = checkFlag(LOAD, 'normalize', options.normalize ?? (isGguf || sentence.steps.at(-1) === NORMALIZE));
  const steps = sentence.steps.at(-1) === NORMALIZE ? sentence.steps.slice(0, -1) : sentence.steps;

  const loaded = await loadModelWeights(open, options, false, device);
  let [shared, width] = [loaded.shared, modes.length * model.width];
  for (const step of steps) {
    const own = await step.load(width, loaded.device, options);
    [shared, width] = [{ ...shared, ...own.weights }, own.width];
  }
  const columns = checkInteger(
    LOAD,
    'dimensions',
    options.dimensions ?? Math.min(sentence.general.count('truncate_dim', width), width),
    1,
    width,
  );
  const head: Head<EncoderInputs> = (modules, x, _ids, _positions, _types, lengths, skipped) => {
    const parts = pooled(modes, x, lengths, skipped);
    const whole = steps.reduce(
      (y, step) => step.apply(modules, y),
      parts.length > 1 ? concat(parts, { axis: 1 }) : parts[0],
    );
    const kept = whole.slice(0, columns, { axis: 1 });
    return normalizes ? kept.normalize() : kept.contiguous();
  };
  return { weights: { ...loaded, shared }, head, columns };
}
