/** Parquet has no durations or time zones. Arrow's writers state them in the metadata, as a schema of their own. */
import type * as arrow from '@uwdata/flechette/src/index.js';
import { outlineOf } from '../arrow/messages.js';
import { arrowField, schemaOf, streamOf } from '../arrow/types.js';
import { Spool } from '../bytes/spool.js';
import { base64Of } from '../columns/plain.js';
import type { ColumnType, Field } from '../columns/types.js';

const KEY = 'ARROW:schema';

/** By their names. Parquet's own types stand if the schema is absent, or of a version of Arrow that is not read. */
export async function arrowFieldsIn(metadata: readonly [string, string][]): Promise<Map<string, arrow.Field>> {
  const text = metadata.find(([key]) => key === KEY)?.[1];
  if (text === undefined) return new Map();
  const spool = new Spool(KEY);
  try {
    await spool.append(Uint8Array.from(atob(text), (char) => char.charCodeAt(0)));
    return new Map((await outlineOf(spool)).schema.fields.map((field) => [field.name, field]));
  } catch {
    return new Map();
  } finally {
    await spool.close();
  }
}

function needsSchema(type: ColumnType): boolean {
  if (type.kind === 'list') return needsSchema(type.item);
  if (type.kind === 'struct') return type.fields.some((field) => needsSchema(field.type));
  return type.kind === 'duration' || (type.kind === 'timestamp' && (type.timezone ?? 'UTC') !== 'UTC');
}

/** The entry of the metadata, if any field needs it. Arrow's readers then take the other entries from it. */
export function arrowSchemaEntries(
  fields: readonly Field[],
  metadata: readonly [string, string][],
): [string, string][] {
  if (!fields.some(({ type }) => needsSchema(type))) return [];
  return [[KEY, base64Of(streamOf(schemaOf(fields.map(arrowField), metadata), []))]];
}
