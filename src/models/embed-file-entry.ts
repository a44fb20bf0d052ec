import type { Destination } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import type { EmbedFileOptions, EmbedFileReport } from './embed-file.js';
import type { Embedder } from './embedder.js';

/**
 * Embeds each text of a file, and writes the vectors with the texts' ids in any format that `save` writes. The file has a text
 * on each line, or is JSON Lines, CSV or TSV.
 * @example
 * ```ts
 * const texts = new Blob(['{"id": "a", "text": "A cat"}\n{"id": "b", "text": "A dog"}']);
 * await embedFile(embedder, texts, 'vectors.safetensors');
 * (await load('vectors.safetensors')).ids; // => ['a', 'b']
 * ```
 */
export async function embedFile(
  embedder: Embedder,
  source: Source,
  destination: Destination,
  options?: EmbedFileOptions,
): Promise<EmbedFileReport> {
  // A program that only runs models never loads the readers of text or the writers.
  return (await import('./embed-file.js')).embedFile(embedder, source, destination, options);
}
