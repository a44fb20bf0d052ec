import { show } from '../core/errors.js';
import { isPartName } from './gguf/split.js';
import { fileError } from './messages.js';

export function isIndexName(name: string): boolean {
  return /\.safetensors\.index(\..+)?\.json$/i.test(name);
}

/** The weights in a model's folder: its one index, or else its one safetensors file, or else its one GGUF model. */
export function chooseModelFile(folder: string, names: readonly string[]): string {
  const visible = names.filter((name) => !name.startsWith('.')).sort();
  const indexes = visible.filter(isIndexName);
  const files = visible.filter((name) => /\.safetensors$/i.test(name));
  const whole = files.filter((name) => !/-\d+-of-\d+\./.test(name));
  // Shards need not be named by the convention, so beside an index only the file that it is named after is a rival.
  const candidates = [
    ...indexes,
    ...whole.filter((name) => indexes.length === 0 || indexes.includes(`${name}.index.json`)),
  ];
  if (candidates.length === 0) {
    candidates.push(
      ...visible.filter((name) => /\.gguf$/i.test(name) && (!isPartName(name) || name.includes('-00001-of-'))),
    );
  }
  if (candidates.length === 1) return candidates[0];
  if (candidates.length > 1) {
    throw fileError('INVALID_ARGUMENT', folder, `is a folder with several models; name one of ${show(candidates)}`);
  }
  const problem =
    files.length > 0 ? 'shards but no model.safetensors.index.json' : 'no .safetensors file and no .gguf model';
  throw fileError('FILE_NOT_FOUND', folder, `is a folder with ${problem}`);
}
