/** A language model learns each token from those before it. */
import { checkInteger, invalidArgument } from '../../core/arguments.js';
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { termsInSlices } from '../../nn/linear-loss.js';
import { crossEntropy } from '../../nn/losses.js';
import { tensor, zeros } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { decoderStages, logitsOf } from '../architectures/decoder.js';
import { loadModelWeights } from '../network.js';
import type { OpenModel } from '../opening.js';
import { chatRenderer } from '../text/chat.js';
import { paddedLength, type DataRecord, type Example, type Objective } from './objective.js';
import { FINETUNE, type FinetuneOptions } from './options.js';
import { markReplies, type Marked } from './replies.js';

type Part = Record<'ids' | 'labels', Tensor>;

const IGNORED = -1;
const USUAL_MOST_TOKENS = 2048;
/** More at once are no faster, and take more memory. */
const PART_TOKENS = 1024;

const termsIn = ([, labels]: Example): number => labels.filter((label) => label !== IGNORED).length;

function exampleOf({ ids, learnt }: Marked, maxTokens: number): Example {
  const own = ids.slice(0, maxTokens + 1);
  const labels = own.map((id, at) => (learnt.some(([start, end]) => at >= start && at < end) ? id : IGNORED));
  return [own.slice(0, -1), labels.slice(1)];
}

/** Of equal length, so that none is left with little context. Each starts with the last token of the one before. */
function windowsOf(ids: readonly number[], maxTokens: number): Example[] {
  const count = Math.ceil((ids.length - 1) / maxTokens);
  const startOf = (at: number): number => Math.floor((at * (ids.length - 1)) / count);
  return times(count, (at) => [
    ids.slice(startOf(at), startOf(at + 1)),
    ids.slice(startOf(at) + 1, startOf(at + 1) + 1),
  ]);
}

/** Examples of like length run together, which leaves little padding. */
function partsOf(examples: readonly Example[]): Part[] {
  const [left, parts] = [examples.toSorted(([a], [b]) => b.length - a.length), [] as Part[]];
  while (left.length > 0) {
    const tokens = paddedLength(left[0][0].length);
    const own = left.splice(0, 2 ** Math.max(Math.floor(Math.log2(Math.min(PART_TOKENS / tokens, left.length))), 0));
    const padded = (side: number, filler: number): Tensor => {
      const values = new Int32Array(own.length * tokens).fill(filler);
      own.forEach((example, row) => values.set(example[side], row * tokens));
      return tensor(values, { shape: [own.length, tokens] });
    };
    parts.push({ ids: padded(0, 0), labels: padded(1, IGNORED) });
  }
  return parts;
}

export async function nextTokenObjective(open: OpenModel, options: FinetuneOptions): Promise<Objective<Part>> {
  const { model, tokenizer, chat, endIds } = open;
  if (options.prefixes) throw invalidArgument(FINETUNE, 'prefixes', 'absent for a language model', options.prefixes);
  const usual = Math.min(USUAL_MOST_TOKENS, model.positions);
  const maxTokens = checkInteger(FINETUNE, 'maxTokens', options.maxTokens ?? usual, 1, model.positions);
  const render = await chatRenderer(FINETUNE, chat);
  const end = tokenizer.idOf(chat.tokens.eos_token ?? '') ?? endIds.slice(0, 1);

  function fromMessages(record: DataRecord): ReturnType<Objective['examplesOf']> {
    const marked = markReplies(record, render, (text) => tokenizer.idsOf(tokenizer.split(text, maxTokens + 1)));
    const isCut = marked.some(({ ids }) => ids.length > maxTokens + 1);
    const examples = marked.map((each) => exampleOf(each, maxTokens)).filter((each) => termsIn(each) > 0);
    if (isCut && !options.truncate) {
      const raise = maxTokens < model.positions ? `raise ${option('maxTokens')}, or ` : '';
      throw record.fail(
        `has more than ${maxTokens} tokens; ${raise}cut such conversations with ${option('truncate')}`,
        'TOO_LARGE',
      );
    }
    if (examples.length === 0) throw record.fail(`has no token of a reply in its first ${maxTokens}`);
    return { examples, isCut };
  }

  return {
    usualBatchSize: 8,
    leastBatchSize: 1,
    termsIn,
    partsOf,
    examplesOf(record) {
      if (record.get('messages') !== undefined) return fromMessages(record);
      if (record.get('text') === undefined)
        throw record.fail(`needs "text" or "messages" for a language model, and has values for ${show(record.keys)}`);
      const examples = windowsOf(tokenizer.frame(tokenizer.split(record.text('text'))).ids.concat(end), maxTokens);
      if (examples.length === 0) throw record.fail('has only one token, and so none to learn');
      return { examples, isCut: false };
    },
    load: async (device) => ({
      weights: await loadModelWeights(open, { ...options, adapter: undefined }, false, device),
      totalOf({ ids, labels }, network) {
        const start = zeros([], { dtype: 'int32' });
        const rows = network.run(decoderStages(model), [ids, start, start]).reshape([ids.size, model.width]);
        return termsInSlices(rows, labels.reshape([-1]), model.vocabulary, (x, targets) =>
          crossEntropy(logitsOf(model, network.modules, x), targets, { reduction: 'none', ignoreLabel: IGNORED }),
        ).sum();
      },
    }),
  };
}
