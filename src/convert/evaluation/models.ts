/** Compares two models by what they make of a text. */
import { option } from '../../core/audience.js';
import { pathOrUrlOf, withoutSecrets } from '../../io/bytes/disk.js';
import type { Source } from '../../io/bytes/source.js';
import { fileError } from '../../io/messages.js';
import { advancing } from '../../io/progress.js';
import { loadEmbedder } from '../../models/embedder.js';
import { locate } from '../../models/files/locate.js';
import { languageModelAt } from '../../models/language-model.js';
import { openModel, type OpenModel } from '../../models/opening.js';
import type { DownloadOptions } from '../../models/options.js';
import type { Shelf } from '../calibration/shelf.js';
import { downloadOptionsOf } from '../input.js';
import type { Judge, Quality, TextOptions } from './judge.js';
import { predictionJudge } from './predictions.js';
import { vectorJudge } from './vectors.js';

/** For comparing two models on a text. */
export interface ModelsOptions extends TextOptions, Omit<DownloadOptions, 'onProgress'> {}

/** What `compare` finds of two models on a text. `a` is the reference. */
export type ModelsReport = { readonly a: string; readonly b: string } & Quality;

export const nameOf = (source: Source): string => withoutSecrets(pathOrUrlOf(source) ?? 'the model');

/** A judge that holds models to this one, and all of this one but its weights. */
export async function judgeBy(
  source: Source,
  options: ModelsOptions,
  shelf?: Shelf,
  usualChunks?: number,
): Promise<[Judge, OpenModel]> {
  if (Symbol.asyncIterator in Object(source))
    throw fileError(
      'INVALID_ARGUMENT',
      'compare',
      `with ${option('text')} the first model is read twice, so it cannot be a stream`,
    );
  const loading = downloadOptionsOf(options);
  const open = await openModel('compare', await locate('compare', source, loading), undefined, loading);
  await open.file.close();
  if (open.architecture.family === 'encoder') return [vectorJudge(await loadEmbedder(source, loading), options), open];
  return [
    predictionJudge(
      await languageModelAt(source, loading, true),
      open.tokenizer,
      { ...options, chunks: options.chunks ?? usualChunks },
      shelf,
    ),
    open,
  ];
}

export async function compareModels(a: Source, b: Source, options: ModelsOptions): Promise<ModelsReport> {
  const [{ steps, judge }] = await judgeBy(a, options);
  // A revision is the first model's.
  const loading = { ...downloadOptionsOf(options), revision: undefined };
  return { a: nameOf(a), b: nameOf(b), ...(await judge(b, loading, advancing(options, 'evaluate', steps))) };
}
