/** An index on disk: passages.txt, with one on each line, and vectors.safetensors. */
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { QuantizedTensor, search, type SearchResult, type Tensor } from 'demitensor';
import { load, save } from 'demitensor/io';

export const DEFAULT_FOLDER = '.cache/index';

/** Each passage's embedding at one bit to a value, and at one byte. */
export type Vectors = { bits: QuantizedTensor; bytes: QuantizedTensor };

export interface Index extends Vectors {
  passages: string[];
  /** What made the embeddings. Queries go through the same. */
  model: string;
  precision: string;
}

export async function readLines(path: string): Promise<string[]> {
  return (await readFile(path, 'utf8')).split(/\r?\n/).filter((line) => line.trim() !== '');
}

export async function saveIndex(folder: string, { bits, bytes, passages, model, precision }: Index): Promise<void> {
  await mkdir(folder, { recursive: true });
  await save(join(folder, 'vectors.safetensors'), { bits, bytes }, { metadata: { model, precision } });
  await writeFile(join(folder, 'passages.txt'), `${passages.join('\n')}\n`);
}

export async function loadIndex(folder: string): Promise<Index> {
  const { tensors, metadata } = await load(join(folder, 'vectors.safetensors'));
  const { bits, bytes } = Object.fromEntries(tensors);
  if (!(bits instanceof QuantizedTensor && bytes instanceof QuantizedTensor)) throw new Error(`${folder} is no index`);
  const passages = await readLines(join(folder, 'passages.txt'));
  return { bits, bytes, passages, model: String(metadata.model), precision: String(metadata.precision) };
}

/** The bits pick a shortlist by Hamming distance, and only its bytes are read to rank it. */
export function nearest(queries: Tensor, { bits, bytes }: Vectors, k: number): SearchResult {
  const shortlist = search(queries, bits, { k: 20 * k });
  return search(queries, bytes, { k, metric: 'cosine', candidates: shortlist.indices });
}
