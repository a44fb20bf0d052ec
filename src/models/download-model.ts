import { readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { contentsOf } from '../io/reading.js';
import { unlessMissing } from './files/folder.js';
import { locate, openUsualWeights } from './files/locate.js';
import { checkDownload, checkText, DOWNLOAD_OPTIONS, type DownloadOptions } from './options.js';
import { readSentenceModules } from './sentence-modules.js';

const BESIDE_WEIGHTS = [
  'config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'vocab.txt',
  'generation_config.json',
  'chat_template.jinja',
];

/**
 * Fetches all that loading a model of the Hugging Face hub needs into the cache, and gives the path of its folder there.
 * It is for building an image that will run offline, and for reading the files yourself.
 * @example
 * ```ts
 * const folder = await downloadModel('sentence-transformers/all-MiniLM-L6-v2');
 * const { tensors } = await load(folder);
 * ```
 */
export async function downloadModel(name: string, options?: DownloadOptions): Promise<string> {
  const operation = 'downloadModel';
  const own = readOptions(operation, options, DOWNLOAD_OPTIONS);
  checkDownload(operation, own);
  const location = await locate(operation, checkText(operation, 'the name', name), own);
  if (location.path === undefined)
    throw new DemitensorError('INVALID_ARGUMENT', `${operation}: it takes a name on the hub, and needs Node.js`);
  const { encoder, weighted } = await readSentenceModules(location);
  for (const file of location.isGguf ? [] : BESIDE_WEIGHTS)
    await (
      await encoder.folder!.open(file).catch(unlessMissing)
    )?.close!();
  // Reading the headers fetches each shard.
  for (const open of [encoder.openWeights, ...weighted.map((folder) => () => openUsualWeights(folder))])
    await (await contentsOf(operation, await open(), { signal: own.signal })).close();
  return location.path;
}
