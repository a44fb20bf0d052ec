/** The ids of a file's rows, and how they travel in a format that has only metadata for them. */
import { DemitensorError } from '../support/errors.js';
import type { Contents, Entry, RowId, RowIds } from './format.js';
import { isRecord } from './json.js';
import { fileError, printable, quote } from './messages.js';
import type { Metadata } from './metadata.js';
import { checkVersion } from './versions.js';

const VERSION = 1;
/** Its value is JSON: `{ "name": "id", "ids": [...] }`. */
const METADATA_KEY = `demitensor.ids.v${VERSION}`;
export const IDS_KEY = /^demitensor\.ids\.v(\d+)$/;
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

/** Whether some tensor has a row for each. */
export function nameRows({ count }: RowIds, tensors: readonly Entry[]): boolean {
  return tensors.some(({ shape }) => shape[0] === count);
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
  for (const key of Object.keys(contents.metadata)) {
    const version = IDS_KEY.exec(key)?.[1];
    if (version) checkVersion(file, `metadata ${quote(key)}`, Number(version), VERSION);
  }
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
  const ids = listedIds(value.name, value.ids);
  if (nameRows(ids, contents.tensors)) return { ...contents, metadata, ids };
  // Other tools copy metadata, whatever they do to the tensors.
  const note = `its ${ids.count} ids were left out, since no tensor has so many rows`;
  return { ...contents, metadata, notes: [...(contents.notes ?? []), note] };
}
