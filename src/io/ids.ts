/** The ids of a file's rows, and how they travel in a format that has only metadata for them. */
import { DemitensorError } from '../support/errors.js';
import type { Contents, RowId, RowIds } from './format.js';
import { isRecord } from './json.js';
import { fileError, printable } from './messages.js';
import type { Metadata } from './metadata.js';

/** Its value is JSON: `{ "name": "id", "ids": [...] }`. Another layout would get another key. */
const METADATA_KEY = 'demitensor.ids.v1';
/** Metadata is held in memory whole, and more than once. */
const MOST_METADATA_CHARACTERS = 1 << 23;

/** In the results of a batch API, `id` is the request's and `custom_id` is the user's. */
const ID_NAMES = [
  /^custom_id$/,
  /^_?ids?$/i,
  /^(doc|document)[ _-]?ids?$/i,
  /^keys?$/i,
  /[ _-]ids?$/i,
  /[a-z]I[dD]s?$/,
];

/** The key or column that most plainly says it holds ids. */
export function chooseIdName(names: readonly string[]): string | undefined {
  return ID_NAMES.map((pattern) => names.find((name) => pattern.test(name))).find((name) => name !== undefined);
}

/** The option `id` names nothing in the file. */
export class IdsNotFound extends DemitensorError {
  constructor(file: string, problem: string) {
    super('INVALID_ARGUMENT', printable(`${file}: ${problem}`));
  }
}

export function isRowId(value: unknown): value is RowId {
  return typeof value === 'string' || Number.isFinite(value);
}

export function listedIds(name: string, ids: readonly RowId[]): RowIds {
  return { name, count: ids.length, batches: () => [ids] };
}

export async function allIds(ids: RowIds): Promise<RowId[]> {
  const all: RowId[] = [];
  for await (const batch of ids.batches()) for (const id of batch) all.push(id);
  return all;
}

/** The metadata with the ids in it, unless they are too many. */
export async function metadataWithIds(metadata: Metadata, ids: RowIds): Promise<Metadata | undefined> {
  const parts: string[] = [];
  let length = 0;
  for await (const batch of ids.batches()) {
    if (batch.length > 0) parts.push(JSON.stringify(batch).slice(1, -1));
    if ((length += parts.at(-1)?.length ?? 0) > MOST_METADATA_CHARACTERS) return undefined;
  }
  return { ...metadata, [METADATA_KEY]: `{"name":${JSON.stringify(ids.name)},"ids":[${parts.join(',')}]}` };
}

/** Moves any ids out of the metadata. */
export function withIdsFromMetadata<T extends Contents>(file: string, contents: T): T {
  if (!Object.hasOwn(contents.metadata, METADATA_KEY)) return contents;
  const { [METADATA_KEY]: text, ...metadata } = contents.metadata;
  let value: unknown;
  try {
    if (typeof text === 'string' && text.length <= 2 * MOST_METADATA_CHARACTERS) value = JSON.parse(text);
  } catch {
    // The message below covers it.
  }
  if (!isRecord(value) || typeof value.name !== 'string' || !Array.isArray(value.ids) || !value.ids.every(isRowId)) {
    throw fileError('INVALID_FILE', file, `metadata "${METADATA_KEY}" is not a name and a list of ids`);
  }
  return { ...contents, metadata, ids: listedIds(value.name, value.ids) };
}
