/** What follows a model's last layer in llama.cpp: pooling, or a classifier. */
import { show } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import { fileError } from '../../io/messages.js';
import type { Metadata } from '../../io/metadata.js';
import { longestText } from '../../models/architectures/encoder.js';
import type { Description } from '../../models/architectures/registry.js';
import { GGUF_POOLINGS, GGUF_RANKING, NORMALIZE, type SentenceModules } from '../../models/sentence-modules.js';
import type { Settings } from '../../models/settings.js';

export interface Head {
  /** Without the architecture's name in front. */
  readonly keys: Metadata;
  /** What the user must do for llama.cpp to give the model's own results. */
  readonly notes: readonly string[];
}

/** Whether the model classifies whole texts. A head for another task would be lost, and is refused. */
export function isClassifier(config: Settings, { architecture: { classifier } }: Description): boolean {
  const names = Array.from(config.list<unknown>('architectures', [])).join();
  const classifies = names.includes('ForSequenceClassification');
  if (/For(TokenClassification|QuestionAnswering|MultipleChoice)/.test(names) || (classifies && !classifier))
    throw config.unsupported('architectures', 'llama.cpp has no such head');
  if (classifies && classifier!.activation !== 'tanh')
    throw config.unsupported('architectures', `llama.cpp's classifier has tanh in place of ${classifier!.activation}`);
  return classifies;
}

export function classifierHead(config: Settings, { model }: Description, labels: number): Head {
  const names = config.group('id2label');
  return {
    // llama.cpp counts the outputs by their labels.
    keys: {
      pooling_type: GGUF_RANKING,
      'classifier.output_labels': times(labels, (id) => names.text(`${id}`, `LABEL_${id}`)),
    },
    notes:
      (model.tokenTypes ?? 1) > 1
        ? [
            "llama.cpp gives both texts of a pair the first token type, so its scores for pairs differ from the model's; loadReranker's do not",
          ]
        : [],
  };
}

export function poolingHead(
  { pooling, steps, weighted, reading, general }: SentenceModules,
  { model }: Description,
): Head {
  if (!pooling) return { keys: {}, notes: [] };
  const lacking = (file: string, what: string): Error =>
    fileError('UNSUPPORTED_MODEL', file, `llama.cpp would give other vectors, since it has no ${what}`);
  const type = GGUF_POOLINGS.lastIndexOf(pooling.modes[0]);
  if (weighted.length > 0) throw lacking(weighted[0].name, 'module with weights after the pooling');
  if (type < 0 || pooling.modes.length > 1) throw lacking(general.file, `pooling by ${pooling.modes.join(' and ')}`);
  if (general.count('truncate_dim', model.width) < model.width) throw general.unsupported('truncate_dim');
  const prompts = Object.entries(general.group('prompts').values).filter(([, prompt]) => prompt);
  if (prompts.length > 0 && !pooling.includesPrompt) throw lacking(general.file, 'pooling that skips a prompt');
  const most = reading.count('max_seq_length', longestText(model));
  const notes = [
    ...prompts.map(
      ([kind, prompt]) => `GGUF holds no prompts: put ${show(prompt)} before each text of the kind ${show(kind)}`,
    ),
    ...(steps.includes(NORMALIZE)
      ? []
      : ["this model's vectors are not normalised, and llama.cpp's are unless it is given --embd-normalize -1"]),
    ...(most < longestText(model)
      ? [`sentence-transformers cuts texts at ${most} tokens for this model, and llama.cpp does not`]
      : []),
  ];
  return { keys: { pooling_type: type }, notes };
}
