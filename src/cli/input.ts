import { openInput as open, type InputOpening } from '../convert/input.js';
import { WEB_ADDRESS, withoutSecrets } from '../io/bytes/disk.js';
import { fileError } from '../io/messages.js';
import { checkOptions, READER_OPTIONS, type ReaderOptions } from '../io/options.js';
import type { OpenContents } from '../io/reading.js';
import { withStages } from './progress.js';
import type { Source } from '../io/bytes/source.js';

/** The name of standard input, or of standard output. */
export const STANDARD = '-';

export function sourceOf(argument: string): Source {
  if (argument === STANDARD) {
    if (process.stdin.isTTY)
      throw fileError('INVALID_ARGUMENT', 'standard input', 'is a terminal; pipe a file into it');
    return process.stdin;
  }
  if (!WEB_ADDRESS.test(argument)) return argument;
  if (!URL.canParse(argument)) throw fileError('INVALID_ARGUMENT', withoutSecrets(argument), 'is not a valid URL');
  return new URL(argument);
}

/** The options among a command's flags that say how files are read. */
export const readerFlagsOf = (command: string, flags: ReaderOptions): ReaderOptions =>
  checkOptions(command, READER_OPTIONS, flags);

/** Opens a command's argument. Text is parsed here, under a bar. */
export function openInput(
  command: string,
  argument: string,
  flags: ReaderOptions,
  opening?: InputOpening,
): Promise<OpenContents> {
  return withStages((onProgress) =>
    open(command, sourceOf(argument), { ...readerFlagsOf(command, flags), onProgress }, opening),
  );
}
