import { WEB_ADDRESS, withoutSecrets } from '../io/bytes/disk.js';
import { fileError } from '../io/messages.js';
import { checkOptions, READER_OPTIONS, type ReaderOptions } from '../io/options.js';
import { openContents, type Opening, type OpenContents } from '../io/reading.js';
import { withProgress } from './progress.js';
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

/** Opens a command's argument, with those of its flags that `addReaderFlags` added. Text is parsed here, under a bar. */
export function openInput(
  command: string,
  argument: string,
  flags: ReaderOptions,
  opening: Pick<Opening, 'textDtype' | 'jsonField' | 'shared' | 'columnOrder'> = {},
): Promise<OpenContents> {
  const options = checkOptions(command, READER_OPTIONS, flags);
  return withProgress('Parsing', undefined, (advance) =>
    openContents(command, sourceOf(argument), { ...opening, options, onProgress: advance }),
  );
}
