/** Judges language models as `llama-perplexity` does: on separate chunks of a text, by the second half of each. */
import { checkInteger } from '../../core/arguments.js';
import { advise, option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { sum, times } from '../../core/numbers.js';
import { fileError } from '../../io/messages.js';
import { languageModelAt, type LanguageModel } from '../../models/language-model.js';
import type { Tokenizer } from '../../models/text/tokenizer.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { compile } from '../../tensor/transforms.js';
import type { Shelf, Shelved } from '../calibration/shelf.js';
import type { Judge, TextOptions } from './judge.js';

const USUAL_CONTEXT = 512;
const COMPARED_CHARACTERS = 4096;

/** For each token: the divergence, each side's log-probability of what came next, and whether their likeliest agree. */
const score = compile((referenceLogits: Tensor, logits: Tensor, next: Tensor): Tensor[] => {
  const [expected, given] = [referenceLogits.logSoftmax(), logits.logSoftmax()];
  return [
    expected.exp().mul(expected.sub(given)).sum({ axis: 1 }),
    ...[expected, given].map((logs) => logs.gather(next, { axis: 1 })),
    referenceLogits
      .argmax({ axis: 1 })
      .eq(logits.argmax({ axis: 1 }))
      .to('float32'),
  ];
});

function chunksOf(tokenizer: Tokenizer, { text, chunks = Infinity }: TextOptions, context: number): number[][] {
  const { ids } = tokenizer.frame(tokenizer.split(text.replace(/\n$/, ''), chunks * context));
  if (ids.length < context) {
    const hint = /\s/.test(text)
      ? ''
      : advise({ program: '; text is the text itself, not the name of a file', command: '' });
    throw new DemitensorError(
      'INVALID_ARGUMENT',
      `compare: the text has ${ids.length} tokens, and needs the ${context} of one chunk; give more, or lower ${option('context')}${hint}`,
    );
  }
  const [opening] = tokenizer.frame([]).ids;
  return times(Math.min(Math.floor(ids.length / context), chunks), (chunk) => {
    const own = ids.slice(chunk * context, (chunk + 1) * context);
    return own.with(0, opening ?? own[0]);
  });
}

/** With a shelf, the reference's logits are kept for the next model. */
export function predictionJudge(
  reference: LanguageModel,
  tokenizer: Tokenizer,
  options: TextOptions,
  shelf?: Shelf,
): Judge {
  const { signal, text } = options;
  const context = checkInteger(
    'compare',
    option('context'),
    options.context ?? Math.min(USUAL_CONTEXT, reference.contextLength),
    4,
    reference.contextLength,
  );
  const [chunks, first, kept] = [chunksOf(tokenizer, options, context), context >> 1, [] as Shelved<Tensor>[]];
  const scoredBy = async (model: LanguageModel, ids: number[]): Promise<Tensor> =>
    (await model.logits(ids, { signal })).slice(first, -1);
  return {
    steps: chunks.length,
    async judge(source, loading, advance) {
      const model = await languageModelAt(source, loading, true);
      const [ours, theirs] = [reference, model].map(
        (each) => `${each.vocabularySize} ${each.tokenize(text.slice(0, COMPARED_CHARACTERS))}`,
      );
      if (ours !== theirs)
        throw fileError(
          'INVALID_ARGUMENT',
          'compare',
          'the two models have different vocabularies or tokenizers, so their predictions cannot be compared',
        );
      const columns: number[][] = [[], [], [], []];
      for (const [at, ids] of chunks.entries()) {
        const expected = await (kept[at]?.() ?? scoredBy(reference, ids));
        if (shelf) kept[at] ??= await shelf.keep(expected);
        const next = tensor(Int32Array.from(ids.slice(first + 1))).reshape([-1, 1]);
        score(expected, await scoredBy(model, ids), next).forEach((each, column) =>
          (each.data as Float32Array).forEach((value) => columns[column].push(value)),
        );
        advance(1);
      }
      const tokens = columns[0].length;
      const [kl, expectedLog, givenLog, sameTop] = columns.map((each) => sum(each) / tokens);
      const klError = Math.sqrt(sum(columns[0].map((each) => (each - kl) ** 2)) / tokens / Math.max(tokens - 1, 1));
      return {
        kl,
        klError,
        perplexity: Math.exp(-givenLog),
        referencePerplexity: Math.exp(-expectedLog),
        sameTop,
        tokens,
      };
    },
  };
}
