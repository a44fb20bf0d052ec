/** Tells the models, or files of data, among what was dropped. */
import { openSource } from '../../src/io/bytes/source.js';
import { isIndexName } from '../../src/io/folders.js';
import { FORMATS } from '../../src/io/registry.js';
import { readIndex } from '../../src/io/safetensors/shards.js';
import { SHARD_NUMBERS } from '../../src/reports/coverage.js';

/** What lies beside a model's weights, in a format that could also hold vectors. */
const COMPANION = /(config|token|vocab|merges|modules|state|results|template|license|requirements)[^.]*\.(json|txt)$/i;

/** Each model's files, by its name. The first file is its index, if it has one, or else its first shard. */
export async function modelsAmong(files: readonly File[]): Promise<Map<string, File[]>> {
  const visible = files.filter(({ name }) => !name.startsWith('.')).sort((a, b) => (a.name < b.name ? -1 : 1));
  const indexes = visible.filter(({ name }) => isIndexName(name));
  const listed = await Promise.all(indexes.map(async (index) => readIndex(await openSource('open', index, {}))));
  const rest = visible.filter(({ name }) => !isIndexName(name) && !listed.some((shards) => shards.has(name)));
  const readable = rest.filter(
    ({ name }) => FORMATS.some(({ extension }) => extension?.test(name)) && !COMPANION.test(name),
  );
  const candidates = indexes.length + readable.length > 0 ? readable : rest;

  const models = new Map(indexes.map((index) => [index.name, [index]]));
  for (const file of files.length === 1 && indexes.length === 0 ? files : candidates) {
    const name = file.name.replace(SHARD_NUMBERS, '-*-of-$2');
    if (!models.has(name)) models.set(name, []);
    models.get(name)!.push(file);
  }
  return models;
}
