import { show } from '../core/errors.js';
import { fileError } from './messages.js';

/** Refuses a layout of ours in any version but 1 to `known`. `what` is the subject of the message. */
export function checkVersion(file: string, what: string, found: unknown, known: number): void {
  if (Number.isInteger(found) && (found as number) >= 1 && (found as number) <= known) return;
  const advice = typeof found === 'number' && found > known ? '; upgrade demitensor' : '';
  const problem = `${what} has layout version ${show(found)}, and this demitensor reads version ${known}`;
  throw fileError('UNSUPPORTED_FORMAT', file, problem + advice);
}
