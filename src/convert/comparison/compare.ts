import { isPlainObject } from '../../core/arguments.js';
import type { Source } from '../../io/bytes/source.js';
import type { ModelFormatsOptions } from '../evaluation/formats.js';
import type { ModelFormatsReport } from '../evaluation/judge.js';
import type { ModelsOptions, ModelsReport } from '../evaluation/models.js';
import { openInput } from '../input.js';
import { closeAll, openPair } from '../pairs.js';
import { writingFrom } from '../replacing.js';
import { compareFiles } from './files.js';
import type { FilesReport } from './findings.js';
import { compareFormats, type FormatsReport } from './formats.js';
import { readComparison, type ComparisonOptions, type FilesOptions, type FormatsOptions } from './options.js';

/**
 * With two files, finds how their tensors differ. With one, finds the size and the error that each format would give it.
 * With a `text`, the files are models, and are judged by what they make of it.
 * @example
 * ```ts
 * await save('a.safetensors', { weight: randn([64, 64], { seed: 1 }) });
 * await convert('a.safetensors', 'b.safetensors', { to: 'bfloat16' });
 * (await compare('a.safetensors', 'b.safetensors', { rtol: 0.004 })).same; // => true
 * (await compare('a.safetensors', { to: ['f16', 'q4_0'] })).formats[0].byteLength; // => 64 * 64 * 2
 * ```
 */
export function compare(a: Source, b: Source, options: ModelsOptions): Promise<ModelsReport>;
/** How the tensors of two files differ. */
export function compare(a: Source, b: Source, options?: FilesOptions): Promise<FilesReport>;
/** The size and the loss on a text that each format would give a model. */
export function compare(model: Source, options: ModelFormatsOptions): Promise<ModelFormatsReport>;
/** The size and the error in the weights that each format would give a file. */
export function compare(file: Source, options?: FormatsOptions): Promise<FormatsReport>;
export async function compare(
  a: Source,
  second?: Source | ComparisonOptions,
  third?: ComparisonOptions,
): Promise<object> {
  if (second === undefined || isPlainObject(second)) {
    const options = readComparison(second ?? third, false);
    const file = await openInput('compare', a, options);
    const { text } = options;
    return writingFrom(file, options.signal, async (): Promise<object> => {
      if (text === undefined) return compareFormats(file, options);
      return (await import('../evaluation/formats.js')).compareModelFormats(a, file, { ...options, text });
    });
  }
  const options = readComparison(third, true);
  const { text } = options;
  if (text !== undefined)
    return (await import('../evaluation/models.js')).compareModels(a, second as Source, { ...options, text });
  const files = await openPair('compare', [a, second as Source], options);
  return compareFiles(...files, options).finally(() => closeAll(files));
}
