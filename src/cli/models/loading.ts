import type { ModelOptions } from '../../models/options.js';
import { withProgress } from '../progress.js';

export type ModelFlags = Pick<ModelOptions, 'dtype' | 'activations' | 'adapter' | 'revision' | 'offline'>;

/** Shows a bar while files are downloaded. */
export function loading<T>(
  { dtype, activations, adapter, revision, offline }: ModelFlags,
  load: (options: ModelOptions) => Promise<T>,
): Promise<T> {
  return withProgress('Downloading', undefined, (advance) => {
    const files = new Map<string | undefined, number>();
    let bytes = 0;
    const onProgress: ModelOptions['onProgress'] = ({ stage, file, done, total }) => {
      if (stage !== 'download') return;
      if (!files.has(file)) bytes += total;
      advance(done - (files.get(file) ?? 0), bytes);
      files.set(file, done);
    };
    return load({ dtype, activations, adapter, revision, offline, onProgress });
  });
}
