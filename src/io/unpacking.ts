/** Any format may come gzipped. */
import type { ByteSource } from './bytes/byte-source.js';
import type { ReadContext } from './format.js';
import { GZIP_SIGNATURE, readHead } from './lookalikes.js';
import { looksLikeSafetensors } from './safetensors/layout.js';

export const GZIP_EXTENSION = /\.gz$/i;

/**
 * The source itself, or else what it unpacks to, which the caller closes too. Data that `isHeaderless` may start as gzip
 * does, so only its name counts.
 */
export async function unpacked(
  source: ByteSource,
  isHeaderless: boolean,
  watching: Pick<ReadContext, 'signal' | 'onProgress'>,
): Promise<ByteSource> {
  const isPromised = GZIP_EXTENSION.test(source.name);
  if (isHeaderless && !isPromised) return source;
  const start = String.fromCharCode(...(await readHead(source)));
  if (!start.startsWith(GZIP_SIGNATURE) || (!isPromised && looksLikeSafetensors(start))) return source;
  return (await import('./bytes/gzip.js')).gunzipped(source, watching);
}
