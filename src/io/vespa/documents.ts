/** What the reader of JSON needs to take a feed, or Vespa's own output, as rows. Their hex would pass for base64. */
import { isPlainObject } from '../../core/arguments.js';
import { option } from '../../core/audience.js';
import { DemitensorError } from '../../core/errors.js';
import { fromJson } from '../../interop/vespa/json.js';

const saysType = (holder: unknown): holder is Record<string, unknown> =>
  isPlainObject(holder) && typeof holder.type === 'string' && /^tensor[<(]/.test(holder.type);

/** The key that holds the document id of an operation. */
export function operationKey(record: unknown): string | undefined {
  return isPlainObject(record)
    ? ['put', 'update'].find((key) => typeof record[key] === 'string' && record[key].startsWith('id:'))
    : undefined;
}

/** Whether a member is a part of what a feed writes around any vector, and so says nothing of the row. */
export function isVespaSyntax(holder: Record<string, unknown>, key: string): boolean {
  if (key === 'type') return saysType(holder);
  return key === 'create' && holder.create === true && operationKey(holder) === 'update';
}

/** `holder` is the object that has the vector at the end of `path`. */
export function isVespaField(path: readonly string[], holder: unknown): boolean {
  return saysType(holder) ? path.at(-1) === 'values' : path[0] === 'fields';
}

/** The vector, as nested numbers if it has a type, and otherwise as it is. */
export function vespaValues(
  holder: unknown,
  vector: unknown,
  type: string | undefined,
  fail: (problem: string) => Error,
): unknown {
  if (!saysType(holder)) {
    if (typeof vector !== 'string' || !/^[\da-f]+$/i.test(vector)) return vector;
    if (!type)
      throw fail(`has hex with no "type" beside it to say what its cells are; give one with ${option('vespaType')}`);
  }
  try {
    return fromJson(saysType(holder) ? holder : { type, values: vector }).values.toArray();
  } catch (error) {
    throw error instanceof DemitensorError ? fail(error.message.replace(/^fromJson: /, '')) : error;
  }
}
