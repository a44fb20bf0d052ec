/** What the examples share. */
import { loadEmbedder } from 'demitensor/models';
import { VectorIndex, type Hit } from 'demitensor/search';

export const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';
export const DEFAULT_FOLDER = '.cache/index';

export interface Passage {
  text: string;
}

/** Opens an index with the model that made it, and gives the way to find a query's ten best passages. */
export async function openSearch(folder: string): Promise<(query: string) => Promise<Hit<Passage>[]>> {
  const index = await VectorIndex.open<Passage>(folder, { readOnly: true });
  const { embed } = await loadEmbedder(index.model!);
  return async (query) => index.search(await embed(query, { kind: 'query' }), { k: 10 });
}
