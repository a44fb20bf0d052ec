import { WEB_ADDRESS, withoutSecrets } from '../io/bytes/disk.js';
import { openSource, readBytes, type Source } from '../io/bytes/source.js';
import { decodeUtf8 } from '../io/json.js';
import { fileError } from '../io/messages.js';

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

const MOST_TEXT_BYTES = 1 << 28;

/** A text for a model to read, with the same line ends wherever it was saved. */
export async function readText(argument: string): Promise<string> {
  const chooseFile = (folder: string): never => {
    throw fileError('IO_ERROR', folder, 'is a folder, not a file of text');
  };
  const source = await openSource('read', sourceOf(argument), { chooseFile });
  try {
    if (source.byteLength > MOST_TEXT_BYTES)
      throw fileError('TOO_LARGE', source.name, `has more than the limit of ${MOST_TEXT_BYTES} bytes`);
    return decodeUtf8(await readBytes(source, 0, source.byteLength), source.name, 'it').replace(/\r\n?/g, '\n');
  } finally {
    await source.close?.();
  }
}
