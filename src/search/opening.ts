/** From a place and options to an open index. */
import { checkFlag, invalidArgument } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { isInstance } from '../core/realms.js';
import { diskFor, pathIn, WEB_ADDRESS, withoutSecrets } from '../io/bytes/disk.js';
import { checkOptions, READER_OPTIONS } from '../io/options.js';
import { readTaskOptions, type OpenIndexOptions } from './options.js';
import { checkModel, SETTING_NAMES } from './settings.js';
import { State } from './state.js';
import { Reader } from './storage/reader.js';

const OPERATION = 'VectorIndex.open';

function readPlace(place: unknown): string | URL {
  if (isInstance(place, URL) && WEB_ADDRESS.test(place.href)) return new URL(place);
  const path = pathIn(OPERATION, place);
  if (path === undefined) throw invalidArgument(OPERATION, 'the place', "a folder's path or URL", place);
  if (WEB_ADDRESS.test(path))
    throw invalidArgument(OPERATION, 'a string', 'a path (pass new URL(…) for a server)', withoutSecrets(path));
  // The working directory may change while the index is open.
  return diskFor(path).paths.resolve(path);
}

export async function openState(given: unknown, asked: OpenIndexOptions | undefined): Promise<State> {
  const options = readTaskOptions(OPERATION, asked, [...SETTING_NAMES, 'readOnly', 'timeout', 'headers', 'fetch']);
  const { timeout, headers, fetch } = options;
  const place = readPlace(given);
  const isRemote = typeof place !== 'string';
  const readOnly = checkFlag(OPERATION, 'readOnly', options.readOnly ?? isRemote);
  if (isRemote && !readOnly)
    throw new DemitensorError('READ_ONLY', `${OPERATION}: an index on a server can only be read; leave readOnly out`);
  checkModel(OPERATION, options.model);
  const reader = new Reader(place, checkOptions(OPERATION, READER_OPTIONS, { timeout, headers, fetch }));
  try {
    if (readOnly) {
      const { manifest, parts } = await reader.load(options);
      return new State(manifest.settings, parts, reader);
    }
    const { writer, parts } = await (await import('./storage/writer.js')).Writer.open(reader, options);
    return new State(writer.settings, parts, reader, writer);
  } catch (error) {
    await reader.closeUnused([]);
    throw error;
  }
}
