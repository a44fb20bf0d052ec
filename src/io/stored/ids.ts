/** How ids travel in a format that has no place of its own for them. docs/files.md has both layouts. */
import { INT8 } from '../../formats/dtypes.js';
import type { Contents, OutgoingTensor, RowIds, StoredTensor } from '../format.js';
import type { RowId } from '../options.js';
import { isRowId, listedIds, nameRows } from '../ids.js';
import { attempt, isRecord } from '../json.js';
import { fileError, quote } from '../messages.js';
import type { Metadata } from '../metadata.js';
import { checkVersion } from '../versions.js';

const VERSION = 2;
export const IDS_KEY = /^demitensor\.ids\.v(\d+)$/;
/** Its value is JSON: `{ "name": "id", "ids": [...] }`. */
const LISTED_KEY = 'demitensor.ids.v1';
/** Its value is JSON, `{ "name": "id", "count": 3 }`, and the tensor of the same name has the ids as JSON Lines. */
const TENSOR_KEY = 'demitensor.ids.v2';
/** Metadata is held in memory whole, and more than once. */
const MOST_LISTED_CHARACTERS = 1 << 23;
const CHUNK_BYTES = 1 << 20;
const IDS_TO_A_CHUNK = 1 << 14;

async function* linesOf(ids: RowIds): AsyncGenerator<string> {
  for await (const batch of ids.batches()) {
    for (let at = 0; at < batch.length; at += IDS_TO_A_CHUNK)
      yield batch
        .slice(at, at + IDS_TO_A_CHUNK)
        .map((id) => `${JSON.stringify(id)}\n`)
        .join('');
  }
}

const asList = (lines: string): string => `[${lines.slice(0, -1).replaceAll('\n', ',')}]`;

/** What to add to a file. Ids that fit go into the metadata, so that other tools see no further tensor. */
export async function storedIds(ids: RowIds): Promise<{ metadata: Metadata; tensors: OutgoingTensor[] }> {
  const [encoder, name] = [new TextEncoder(), JSON.stringify(ids.name)];
  let [listed, byteLength] = ['', 0];
  for await (const lines of linesOf(ids)) {
    if (listed.length <= MOST_LISTED_CHARACTERS) listed += lines;
    byteLength += encoder.encode(lines).length;
  }
  if (listed.length <= MOST_LISTED_CHARACTERS)
    return { metadata: { [LISTED_KEY]: `{"name":${name},"ids":${asList(listed)}}` }, tensors: [] };
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for await (const lines of linesOf(ids)) yield encoder.encode(lines);
  }
  // GGUF has no unsigned bytes.
  const tensor = { name: TENSOR_KEY, dtype: INT8.name, shape: [byteLength], byteLength, chunks };
  return { metadata: { [TENSOR_KEY]: `{"name":${name},"count":${ids.count}}` }, tensors: [tensor] };
}

function parsed(text: unknown): unknown {
  try {
    return JSON.parse(text as string);
  } catch {
    return undefined;
  }
}

const isIdList = (value: unknown): value is RowId[] => Array.isArray(value) && value.every(isRowId);

function idsInTensor(file: string, stored: StoredTensor, name: string, count: number): RowIds {
  const damaged = (): Error => fileError('INVALID_FILE', file, `tensor "${TENSOR_KEY}" is not ${count} lines of ids`);
  async function* batches(): AsyncGenerator<RowId[]> {
    const decoder = new TextDecoder('utf-8', { fatal: true });
    let [rest, done] = ['', 0];
    for (let offset = 0; offset < stored.byteLength; offset += CHUNK_BYTES) {
      const bytes = new Uint8Array(Math.min(CHUNK_BYTES, stored.byteLength - offset));
      await stored.readInto(bytes, offset);
      const text = attempt(file, `tensor "${TENSOR_KEY}" is not UTF-8 text`, () =>
        decoder.decode(bytes, { stream: true }),
      );
      const end = text.lastIndexOf('\n') + 1;
      if (end > 0) {
        const batch = parsed(asList(rest + text.slice(0, end)));
        if (!isIdList(batch) || (done += batch.length) > count) throw damaged();
        yield batch;
      }
      rest = (end > 0 ? '' : rest) + text.slice(end);
    }
    if (done < count || rest !== '') throw damaged();
  }
  return { name, count, batches };
}

/** Takes any ids out of the metadata and the tensors. */
export function withStoredIds(file: string, contents: Contents): Contents {
  const keys = Object.keys(contents.metadata).filter((key) => IDS_KEY.test(key));
  for (const key of keys) checkVersion(file, `metadata ${quote(key)}`, Number(IDS_KEY.exec(key)![1]), VERSION);
  const key = [TENSOR_KEY, LISTED_KEY].find((each) => keys.includes(each));
  if (!key) return contents;
  const { [key]: text, ...metadata } = contents.metadata;
  const value = typeof text === 'string' && text.length <= 2 * MOST_LISTED_CHARACTERS ? parsed(text) : undefined;
  const fields = isRecord(value) ? value : {};
  if (
    typeof fields.name !== 'string' ||
    !(key === LISTED_KEY ? isIdList(fields.ids) : Number.isSafeInteger(fields.count))
  )
    throw fileError(
      'INVALID_FILE',
      file,
      `metadata "${key}" is not a name and ${key === LISTED_KEY ? 'a list' : 'a count'} of ids`,
    );

  // Other tools copy metadata, whatever they do to the tensors.
  const leftOut = (note: string): Contents => ({ ...contents, metadata, notes: [...(contents.notes ?? []), note] });
  const stored = contents.tensors.find(({ name }) => name === key);
  if (key === TENSOR_KEY && !stored) return leftOut(`its ids are gone, with the tensor "${key}"`);
  const ids =
    key === LISTED_KEY
      ? listedIds(fields.name, fields.ids as RowId[])
      : idsInTensor(file, stored!, fields.name, fields.count as number);
  const tensors = contents.tensors.filter((each) => each !== stored);
  if (nameRows(ids, tensors)) return { ...contents, tensors, metadata, ids };
  return leftOut(`its ${ids.count} ids were left out, since no tensor has so many rows`);
}
