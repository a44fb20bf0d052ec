/** Judges embedders by their vectors of some passages, and by each passage's neighbours among the others. */
import { option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { sum } from '../../core/numbers.js';
import { loadEmbedder, type Embedder } from '../../models/embedder.js';
import { search } from '../../tensor/search.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Judge, TextOptions } from './judge.js';

const USUAL_K = 10;
/** Each is searched for among all the passages. */
const MOST_QUERIES = 1000;

export function vectorJudge(reference: Embedder, { text, chunks, context, signal }: TextOptions): Judge {
  const refuse = (problem: string): Error => new DemitensorError('INVALID_ARGUMENT', `compare: ${problem}`);
  if (context !== undefined) throw refuse(`${option('context')} does nothing for an embedder`);
  // A repeated passage would tie with itself.
  const passages = [...new Set(text.split('\n').map((line) => line.trim()))].filter(Boolean).slice(0, chunks);
  if (passages.length < 3)
    throw refuse(
      `an embedder needs at least 3 different passages, one on each line, and the text has ${passages.length}`,
    );
  const [k, step] = [Math.min(USUAL_K, passages.length >> 1), Math.ceil(passages.length / MOST_QUERIES)];

  async function resultsOf(embedder: Embedder): Promise<{ vectors: Tensor; neighbours: number[][] }> {
    const vectors = (await embedder.embed(passages, { signal })).normalize();
    const found = search(vectors.slice(0, undefined, { step }), vectors, { k: k + 1 }).indices.toArray() as number[][];
    return { vectors, neighbours: found.map((rows, query) => rows.filter((row) => row !== query * step).slice(0, k)) };
  }
  let expected: Awaited<ReturnType<typeof resultsOf>> | undefined;
  return {
    steps: 1,
    async judge(source, loading, advance) {
      const embedder = await loadEmbedder(source, loading);
      if (embedder.dimensions !== reference.dimensions)
        throw refuse(`the models' vectors have ${reference.dimensions} and ${embedder.dimensions} dimensions`);
      const { vectors, neighbours } = (expected ??= await resultsOf(reference));
      const given = await resultsOf(embedder);
      const cosines = vectors.mul(given.vectors).sum({ axis: 1 });
      const shared = sum(
        neighbours.map((rows, query) => rows.filter((row) => given.neighbours[query].includes(row)).length),
      );
      advance(1);
      const [cosine, leastCosine] = [cosines.mean(), cosines.min()].map((each) => each.item() as number);
      return { cosine, leastCosine, recall: shared / (k * neighbours.length), k, passages: passages.length };
    },
  };
}
