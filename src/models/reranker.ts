/** Scores passages for a query with a cross-encoder, which reads the two together. */
import { readOptions } from '../core/arguments.js';
import type { Source } from '../io/bytes/source.js';
import type { Tensor } from '../tensor/tensor.js';
import { encoderStages, type EncoderInputs } from './architectures/encoder.js';
import { ACTIVATIONS } from './architectures/layers.js';
import {
  checkTextsOptions,
  encodeAll,
  TEXTS_OPTIONS,
  type Encoder,
  type Fitted,
  type TextsOptions,
} from './batches.js';
import { readTexts, withEncoder, type EncoderOptions, type OpenEncoder } from './encoding.js';
import { loadModelWeights, networkOf, type Head } from './network.js';
import { checkText, readModelOptions } from './options.js';

/** A cross-encoder, from `loadReranker`. */
export interface Reranker {
  /** The most tokens of a query and a passage together that it reads. */
  readonly maxTokens: number;
  /**
   * The model's logit for each passage, in float32: the higher, the better it answers the query. A model with several
   * labels gives `[passages, labels]`.
   * @example
   * ```ts
   * const scores = await reranker.score('Which birds cannot fly?', ['Penguins swim.', 'Stocks fell today.']);
   * scores.topk(1).indices.shape; // => [1]
   * ```
   */
  score(query: string, passages: readonly string[], options?: TextsOptions): Promise<Tensor>;
}

/** How many tokens each of a pair keeps. The longer loses them first, and then has the odd one. */
function sharesOf(first: number, second: number, room: number): [number, number] {
  const shorter = Math.min(first, second, Math.floor(room / 2));
  return first > second ? [room - shorter, shorter] : [shorter, room - shorter];
}

function rerankerOf(encoder: Encoder, { tokenizer }: Pick<OpenEncoder, 'tokenizer'>): Reranker {
  const { maxTokens, columns } = encoder;
  const room = maxTokens - tokenizer.frame([], []).ids.length;
  return {
    maxTokens,
    async score(query, passages, asked) {
      const options = readOptions('score', asked, TEXTS_OPTIONS);
      checkTextsOptions('score', options);
      const [first, texts] = [
        tokenizer.split(checkText('score', 'the query', query)),
        readTexts('score', 'passages', passages),
      ];
      const sequenceAt = (index: number): Fitted => {
        const second = tokenizer.split(texts[index], Math.max(room, first.length));
        const isCut = first.length + second.length > room;
        const [own, other] = isCut ? sharesOf(first.length, second.length, room) : [room, room];
        return { ...tokenizer.frame(first.slice(0, own), second.slice(0, other)), isCut };
      };
      const { rows } = await encodeAll('score', encoder, { count: texts.length, sequenceAt }, options);
      return columns === 1 ? rows.reshape([texts.length]) : rows;
    },
  };
}

/**
 * Loads a cross-encoder: an encoder with a head for classifying sequences. It takes the sources that `loadEmbedder` does.
 * @example
 * ```ts
 * const reranker = await loadReranker('cross-encoder/ms-marco-MiniLM-L6-v2');
 * const scores = await reranker.score('Which birds cannot fly?', ['Penguins swim.', 'Stocks fell today.']);
 * ```
 */
export async function loadReranker(source: Source, options?: EncoderOptions): Promise<Reranker> {
  const own = readModelOptions('loadReranker', options, ['maxTokens']);
  return withEncoder('loadReranker', source, own, async (open) => {
    const { architecture, model, maxTokens, tokenizer, sentence } = open;
    if (sentence.general.has('default_prompt_name')) throw sentence.general.unsupported('default_prompt_name');
    const loaded = await loadModelWeights(open, own, true);
    const activate = ACTIVATIONS[architecture.classifier!.activation];
    const result: Head<EncoderInputs> = (modules, x) =>
      modules.dense('cls.output', activate(modules.dense('cls', x.slice(0, 1, { axis: 1 }))));
    const [columns] = loaded.shared['cls.output.weight'].shape;
    const network = networkOf(loaded, encoderStages(model), { result });
    return rerankerOf({ model, maxTokens, columns, network }, { tokenizer });
  });
}
