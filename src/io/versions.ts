import { show } from '../core/errors.js';
import { parseJsonObject } from './json.js';
import { fileError } from './messages.js';

/** Refuses a layout of ours in any version but 1 to `known`. `what` is the subject of the message. */
export function checkVersion(file: string, what: string, found: unknown, known: number): void {
  if (Number.isInteger(found) && (found as number) >= 1 && (found as number) <= known) return;
  const advice = typeof found === 'number' && found > known ? '; upgrade demitensor' : '';
  const problem = `${what} has layout version ${show(found)}, and this demitensor reads version ${known}`;
  throw fileError('UNSUPPORTED_FORMAT', file, problem + advice);
}

/** The JSON object under one of our keys of metadata, once its version is checked. */
export function versionedMetadata(
  file: string,
  metadata: Readonly<Record<string, string>>,
  key: string,
  known: number,
): Record<string, unknown> | undefined {
  if (!Object.hasOwn(metadata, key)) return undefined;
  const what = `metadata "${key}"`;
  const fields = parseJsonObject(new TextEncoder().encode(metadata[key]), file, what);
  checkVersion(file, what, fields.get('version'), known);
  return Object.fromEntries(fields);
}
