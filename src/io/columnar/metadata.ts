/** In Parquet and Arrow, a table's metadata shares its keys with what other tools keep about the schema. */
import { show } from '../../core/errors.js';
import { withDistinctNames } from '../columns/types.js';
import type { WriteContext } from '../format.js';
import { textMetadata, type Metadata } from '../metadata.js';

/** These describe the columns as one writer stored them, and would be false of any other file. */
const SCHEMA_KEY = /^(ARROW:|pandas$|huggingface$|geo$|r$|org\.apache\.|com\.apache\.|parquet\.|writer\.|iceberg\.)/;

export const ownMetadata = (stored: Iterable<[key: string, value: string]>): Metadata =>
  Object.fromEntries([...stored].filter(([key]) => !SCHEMA_KEY.test(key)));

/** Other tools would parse the value of such a key, and we would not show it, so it is renamed. */
export function metadataToStore(file: string, { metadata, note }: WriteContext): [key: string, value: string][] {
  const entries = textMetadata(file, metadata);
  const reserved = entries.flatMap(([key]) => (SCHEMA_KEY.test(key) ? [{ key, name: `_${key}` }] : []));
  const renamed = new Map(withDistinctNames(reserved, Object.keys(metadata)).map(({ key, name }) => [key, name]));
  if (renamed.size > 0)
    note(`other tools reserve the metadata ${show([...renamed.keys()])}, which became ${show([...renamed.values()])}`);
  return entries.map(([key, value]) => [renamed.get(key) ?? key, value]);
}
