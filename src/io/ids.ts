/** The ids of a file's rows. */
import { DemitensorError } from '../core/errors.js';
import type { Entry, RowIds } from './format.js';
import type { RowId } from './options.js';
import { printable } from './messages.js';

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
export function nameRows({ count }: Pick<RowIds, 'count'>, tensors: readonly Entry[]): boolean {
  return tensors.some(({ shape }) => shape[0] === count);
}

export async function allIds(ids: RowIds): Promise<RowId[]> {
  const all: RowId[] = [];
  for await (const batch of ids.batches()) for (const id of batch) all.push(id);
  return all;
}
