/** Errors about files. Each is one line that starts with the file's name. */
import { DemitensorError, type ErrorCode } from '../core/errors.js';

const LONGEST_NAME = 200;
/** Controls, line separators, halves of surrogate pairs, and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Text that a terminal shows and does not obey. The escapes are JSON's. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function abridged(text: string): string {
  return text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME)}…` : text;
}

/** A name in a message. `show` would cut off the end, which is where tensors' names differ. */
export function quote(name: string): string {
  return JSON.stringify(abridged(name));
}

export function fileError(code: ErrorCode, file: string, problem: string, options?: ErrorOptions): DemitensorError {
  return new DemitensorError(code, printable(`${file}: ${problem}`), options);
}

export function lineError(
  file: string,
  line: number,
  problem: string,
  code: ErrorCode = 'INVALID_FILE',
): DemitensorError {
  return fileError(code, file, `line ${line}: ${problem}`);
}

export function tensorError(code: ErrorCode, file: string, tensor: string, problem: string): DemitensorError {
  return fileError(code, file, `tensor ${quote(tensor)} ${problem}`);
}

/** Makes an error of the library's one about a file's tensor. Without a code it keeps its own. */
export function blaming<T>(file: string, tensor: string, code: ErrorCode | undefined, step: () => T): T {
  try {
    return step();
  } catch (cause) {
    if (!(cause instanceof DemitensorError)) throw cause;
    // The message starts with the name of a function that the user did not call.
    const problem = cause.message.replace(/^\w+: /, '');
    throw fileError(code ?? cause.code, file, `tensor ${quote(tensor)}: ${problem}`, { cause });
  }
}
