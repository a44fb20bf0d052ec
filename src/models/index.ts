export type { Destination } from '../io/bytes/sink.js';
export type { Source } from '../io/bytes/source.js';
export type { Progress, TaskOptions } from '../io/progress.js';
export type { PassageOptions } from '../io/text/passages.js';
export type { LossPoint } from '../nn/curve.js';
export type { Group } from '../nn/group.js';
export type { TextsOptions } from './batches.js';
export { downloadModel } from './download-model.js';
export { embedFile } from './embed-file-entry.js';
export type { EmbedFileOptions, EmbedFileReport } from './embed-file.js';
export { loadEmbedder, type Embedder, type EmbedOptions } from './embedder.js';
export type { EmbedderOptions } from './embedding.js';
export type { EncoderOptions } from './encoding.js';
export { finetune } from './fine-tuning/finetune.js';
export type { FinetuneOptions, FinetuneReport, FinetuneStep } from './fine-tuning/options.js';
export {
  loadLanguageModel,
  type GeneratedToken,
  type GenerateOptions,
  type LanguageModel,
  type LanguageModelOptions,
} from './language-model.js';
export type { DownloadOptions, ModelOptions } from './options.js';
export type { Pooling } from './pooling.js';
export { loadReranker, type Reranker } from './reranker.js';
export type { SamplingOptions } from './sampling.js';
export type { ChatMessage } from './text/chat.js';
