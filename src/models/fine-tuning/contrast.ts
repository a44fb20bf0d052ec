/** An embedder learns to pick each query's positive among those of its batch, as sentence-transformers' ranking loss has it. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { crossEntropy } from '../../nn/losses.js';
import { arange, tensor } from '../../tensor/creation.js';
import { linear } from '../../tensor/linear.js';
import type { Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';
import { encoderStages, type EncoderInputs } from '../architectures/encoder.js';
import { inputsOf } from '../batches.js';
import { framingsOf, loadEmbedding } from '../embedding.js';
import type { OpenEncoder } from '../encoding.js';
import { paddedLength, type Example, type Objective } from './objective.js';
import type { FinetuneOptions } from './options.js';

interface Part {
  /** The queries and the positives. */
  readonly sides: EncoderInputs[];
  /** `[queries, positives]` bools for those that are compared. */
  readonly rivals: Tensor;
}

const KEYS = ['query', 'positive'];
/** Cosines are multiplied by this to make logits. */
const SHARPNESS = 20;

/** Another pair with the same query or the same positive has no wrong answer to offer. */
function rivalsIn(examples: readonly Example[]): Tensor {
  const [queries, positives] = KEYS.map((_, side) => {
    const texts = examples.map((example) => example[side].join());
    return texts.map((text) => texts.indexOf(text));
  });
  const answers = new Set(queries.map((query, at) => query * examples.length + positives[at]));
  return tensor(
    queries.map((query, row) =>
      positives.map((positive, column) => row === column || !answers.has(query * examples.length + positive)),
    ),
  );
}

export function contrastObjective(open: OpenEncoder, options: FinetuneOptions): Objective<Part> {
  const { model, maxTokens } = open;
  const framings = ['query', 'document'].map(framingsOf(open, options.prefixes));
  return {
    usualBatchSize: 32,
    leastBatchSize: 2,
    termsIn: () => 1,
    examplesOf(record) {
      if (KEYS.some((key) => record.get(key) === undefined))
        throw record.fail(`needs "query" and "positive" for an embedder, and has values for ${show(record.keys)}`);
      const [query, positive] = KEYS.map((key, side) => framings[side].fitted(record.text(key)));
      const isCut = query.isCut || positive.isCut;
      if (isCut && options.truncate === false)
        throw record.fail(
          `has a text of more than ${maxTokens} tokens, and ${option('truncate', false)} forbids cutting it`,
          'TOO_LARGE',
        );
      return { examples: [[query.ids, positive.ids]], isCut };
    },
    partsOf(examples) {
      const sides = framings.map(({ skipped }, side) => {
        const sequences = examples.map((example) => ({ ids: [...example[side]] }));
        const tokens = paddedLength(Math.max(...sequences.map(({ ids }) => ids.length), 1));
        return inputsOf(model, sequences, [examples.length, tokens], skipped);
      });
      return [{ sides, rivals: rivalsIn(examples) }];
    },
    async load(device) {
      const { weights, head } = await loadEmbedding(open, { ...options, adapter: undefined, normalize: true }, device);
      return {
        weights,
        totalOf({ sides, rivals }, network) {
          const [queries, positives] = sides.map((inputs) =>
            head(network.modules, network.run(encoderStages(model), inputs), ...inputs),
          );
          const logits = where(rivals, linear(queries, positives).mul(SHARPNESS), -Infinity);
          return crossEntropy(logits, arange(rivals.shape[0], { dtype: 'int32' }), { reduction: 'sum' });
        },
      };
    },
  };
}
