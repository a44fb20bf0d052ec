/** What loading any model takes. */
import { checkChoice, checkFlag, invalidArgument, readOptions } from '../core/arguments.js';
import type { QuantizedDType } from '../formats/schemes.js';
import type { Gpu } from '../gpu/gpu.js';
import type { Source } from '../io/bytes/source.js';
import { checkOptions, READER_OPTIONS, type OpenOptions } from '../io/options.js';
import { checkTask, TASK_OPTIONS, type TaskOptions } from '../io/progress.js';
import { MODEL_DTYPES } from './dtypes.js';

/** For `downloadModel`. */
export interface DownloadOptions extends TaskOptions, Pick<OpenOptions, 'timeout' | 'headers' | 'fetch'> {
  /** For a name on the hub: a branch, a tag or a commit. `main` by default. */
  revision?: string;
  /** For a name on the hub: uses only what is in the cache. By default, as `HF_HUB_OFFLINE` says. */
  offline?: boolean;
}

/** For loading any model. */
export interface ModelOptions extends DownloadOptions {
  /** What the matrices are converted to as they are loaded. By default they stay as they are stored. */
  dtype?: 'float32' | 'float16' | 'bfloat16' | QuantizedDType;
  /**
   * As in `linear`, but `int8` is the default on the CPU. With `float32`, the inputs of products are not rounded to a `dtype`
   * of bfloat16 either.
   */
  activations?: 'int8' | 'float32';
  /** A LoRA adapter to run the model with: a folder of PEFT's, its name on the hub, or a GGUF file of llama.cpp's. */
  adapter?: Source;
  /** Runs the model on this device, from `openGpu`. */
  gpu?: Gpu;
}

export const DOWNLOAD_OPTIONS = [...TASK_OPTIONS, 'revision', 'offline', 'timeout', 'headers', 'fetch'] as const;
const MODEL_OPTIONS = [...DOWNLOAD_OPTIONS, 'dtype', 'activations', 'adapter', 'gpu'] as const;

export function checkText(operation: string, name: string, value: unknown): string {
  if (typeof value === 'string') return value;
  throw invalidArgument(operation, name, 'a string', value);
}

export function checkDownload(operation: string, options: DownloadOptions): void {
  const { revision = '', offline, timeout, headers, fetch } = options;
  checkTask(operation, options);
  checkText(operation, 'revision', revision);
  checkFlag(operation, 'offline', offline);
  checkOptions(operation, READER_OPTIONS, { timeout, headers, fetch });
}

/** `own` are the further options of one kind of model, which the caller checks. */
export function readModelOptions<T extends ModelOptions>(
  operation: string,
  given: T | undefined,
  own: readonly (keyof T & string)[],
): Partial<T> {
  const options = readOptions(operation, given, [...MODEL_OPTIONS, ...own]);
  const { dtype, activations, gpu } = options;
  checkDownload(operation, options);
  if (dtype !== undefined) checkChoice(operation, 'dtype', dtype, MODEL_DTYPES);
  if (activations !== undefined) checkChoice(operation, 'activations', activations, ['int8', 'float32']);
  if (gpu !== undefined && typeof gpu?.compile !== 'function')
    throw invalidArgument(operation, 'gpu', 'what openGpu gives', gpu);
  return options;
}
