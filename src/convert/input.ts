/** Opens what is converted or compared: any file that `open` takes, or a model by its name on the hub. */
import { nodeProcess } from '../core/host.js';
import { diskFor } from '../io/bytes/disk.js';
import type { Source } from '../io/bytes/source.js';
import { READABLE } from '../io/choosing.js';
import { checkOptions, namesOf, READER_OPTIONS, type OpenOptions } from '../io/options.js';
import { advancing, type TaskOptions } from '../io/progress.js';
import { contentsOf, openContents, type OpenContents, type Opening } from '../io/reading.js';
import { GGUF } from '../io/registry.js';
import { parseHubName } from '../models/files/hub.js';
import type { Location } from '../models/files/locate.js';
import { checkDownload, DOWNLOAD_OPTIONS, type DownloadOptions } from '../models/options.js';

/** How an input is found and read. */
export interface InputOptions extends OpenOptions, Pick<DownloadOptions, 'revision' | 'offline'>, TaskOptions {}

export const INPUT_OPTIONS = [...new Set([...namesOf(READER_OPTIONS), ...DOWNLOAD_OPTIONS])];

export interface Input extends OpenContents {
  /** The other files of a model that was given by its folder or its name on the hub. */
  readonly location?: Location;
  /** For a folder that is seen as GGUF: what its matrices become if no type is asked for. */
  readonly usualDtype?: string;
  /** For one that could not be seen so: why not. */
  readonly obstacle?: string;
}

export type InputOpening = Pick<Opening, 'textDtype' | 'jsonField' | 'shared' | 'columnOrder'>;

export const promisesFormat = (name: string): boolean => READABLE.some(({ extension }) => extension?.test(name));

export function downloadOptionsOf(options: InputOptions): DownloadOptions {
  const { revision, offline, timeout, headers, fetch, signal, onProgress } = options;
  const told: DownloadOptions['onProgress'] = (progress) => progress.stage === 'download' && onProgress?.(progress);
  return { revision, offline, timeout, headers, fetch, signal, onProgress: told };
}

export function checkInput(operation: string, options: InputOptions): void {
  checkOptions(operation, READER_OPTIONS, options);
  checkDownload(operation, options as DownloadOptions);
}

/** A mistyped path is not sent to the hub: a name there has an owner that is no folder here, and is not that of a file. */
async function isWholeModel(source: Source): Promise<boolean> {
  if (typeof source !== 'string' || !nodeProcess) return false;
  const { fs, paths } = diskFor(source);
  const exists = async (path: string): Promise<boolean> => (await fs.stat(path).catch(() => undefined)) !== undefined;
  if (await exists(source)) return exists(paths.join(source, 'config.json'));
  const name = parseHubName(source);
  const [owner, model] = source.split('/');
  return name !== undefined && model !== undefined && !promisesFormat(model) && !(await exists(owner));
}

export async function openInput(
  operation: string,
  source: Source,
  given: InputOptions,
  own: InputOpening = {},
): Promise<Input> {
  const options = checkOptions(operation, READER_OPTIONS, given);
  const opening = { ...own, options, signal: given.signal, onProgress: advancing(given, 'parse') };
  if (given.revision === undefined && !(await isWholeModel(source))) return openContents(operation, source, opening);
  const location = await (
    await import('../models/files/locate.js')
  ).locate(operation, source, downloadOptionsOf(given));
  return { ...(await contentsOf(operation, await location.openWeights(), opening)), location };
}

/** A model's folder as the GGUF file that it would become, if it can. Any other input stays as it is. */
export async function asGguf(input: Input): Promise<Input> {
  if (input.format === GGUF.name || !input.location?.folder) return input;
  return (await import('./llama/view.js')).viewAsGguf(input);
}
