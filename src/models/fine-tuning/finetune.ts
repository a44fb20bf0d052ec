import type { Source } from '../../io/bytes/source.js';
import { readFinetuneOptions, type FinetuneOptions, type FinetuneReport } from './options.js';

/**
 * Trains a LoRA adapter for a model, whose own weights stay frozen and packed, and writes it to the folder `out`. `data` is JSON
 * Lines: `text` or `messages` for a language model, and `query` and `positive` for an embedder. If `signal` stops it, it saves
 * a checkpoint of any steps that it took before it rejects.
 * @example
 * ```ts
 * const data = new Blob(['{"text": "The tide rose."}\n{"text": "The tide fell."}\n']);
 * await finetune('HuggingFaceTB/SmolLM2-135M-Instruct', data, 'tides', { dtype: 'q4_0', steps: 2 });
 * const model = await loadLanguageModel('HuggingFaceTB/SmolLM2-135M-Instruct', { dtype: 'q4_0', adapter: 'tides' });
 * ```
 */
export async function finetune(
  model: Source,
  data: Source,
  out: string | URL,
  options?: FinetuneOptions,
): Promise<FinetuneReport> {
  const own = readFinetuneOptions(options);
  // A program that only runs models never loads the trainer.
  return (await import('./setup.js')).finetuneInto(model, data, out, own);
}
