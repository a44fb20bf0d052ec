/** The embedding model that the examples share. */
import { loadEmbedder, type Embedder, type EmbedderOptions } from 'demitensor/models';

export const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';

/** `model` is a folder or a name on the hub, and `precision` a dtype or a scheme, which `loadEmbedder` checks. */
export function loadModel(model: string, precision: string): Promise<Embedder> {
  return loadEmbedder(model, { dtype: precision as EmbedderOptions['dtype'], normalize: true });
}
