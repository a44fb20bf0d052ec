import type { SearchResult } from 'demitensor';

/** The results of one query, with their text. */
export function hitsOf(
  { indices, scores }: SearchResult,
  passages: string[],
): { id: number; score: number; text: string }[] {
  const values = scores.toFloat32Array();
  return Array.from(indices.toFloat64Array(), (id, rank) => ({ id, score: values[rank], text: passages[id] }));
}
