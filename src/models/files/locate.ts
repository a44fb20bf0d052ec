/** Works out what a model's source is: a folder, a file, a URL, bytes, or a name on the hub. */
import { invalidArgument } from '../../core/arguments.js';
import { nodeProcess } from '../../core/host.js';
import { isInstance } from '../../core/realms.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { diskFor, pathIn, WEB_ADDRESS, withoutSecrets } from '../../io/bytes/disk.js';
import { openSource, type Source } from '../../io/bytes/source.js';
import { chooseModelFile } from '../../io/folders.js';
import { isWebPage, readHead } from '../../io/lookalikes.js';
import { fileError } from '../../io/messages.js';
import type { DownloadOptions } from '../options.js';
import { Folder, unlessMissing } from './folder.js';
import { hubUrl, parseHubName, urlPath, WEIGHTS_FILE, type HubName } from './hub.js';

export interface Location {
  /** Absent for bytes, which can only be GGUF. */
  readonly folder?: Folder;
  /** Where that is on disk. */
  readonly path?: string;
  /** Whether the weights are GGUF, which needs no other file. */
  readonly isGguf: boolean;
  openWeights(): Promise<ByteSource>;
}

const USUAL_WEIGHTS = ['model.safetensors', 'model.safetensors.index.json'];

export async function openUsualWeights(folder: Folder): Promise<ByteSource> {
  for (const name of USUAL_WEIGHTS) {
    const source = await folder.open(name).catch(unlessMissing);
    if (source) return source;
  }
  const problem = `has no ${USUAL_WEIGHTS.join(' or ')}; weights in PyTorch's pickles are not read, since loading one runs code`;
  throw fileError('FILE_NOT_FOUND', folder.name, problem);
}

function inFolder(folder: Folder, file: string | undefined, path?: string): Location {
  const isGguf = file !== undefined && !/\.(safetensors|json)$/i.test(file);
  return { folder, path, isGguf, openWeights: () => (file ? folder.open(file) : openUsualWeights(folder)) };
}

async function openUrl(url: URL, name: string, options: DownloadOptions): Promise<ByteSource> {
  const source = nodeProcess
    ? await openSource('load', url, options)
    : await (await import('./browser-cache.js')).openThroughCache(url, name, options);
  // Vite and other hosts of apps answer with the app's page for any file that they lack.
  if (!isWebPage(await readHead(source))) return source;
  await source.close?.();
  throw fileError('FILE_NOT_FOUND', source.name, 'there is no such file; the server answered with a web page');
}

function atUrl(url: URL, options: DownloadOptions): Location {
  const last = url.pathname.slice(url.pathname.lastIndexOf('/') + 1);
  const file = WEIGHTS_FILE.test(last) ? last : undefined;
  const base = url.origin + (file ? url.pathname.slice(0, -file.length) : url.pathname).replace(/\/+$/, '');
  // The query goes along, since it may hold a token or name a revision.
  const urlOf = (name: string): URL => (name === file ? url : new URL(`${base}/${urlPath(name)}${url.search}`));
  return inFolder(new Folder(base, (name) => openUrl(urlOf(name), name, options)), file);
}

async function onHub(name: HubName, options: DownloadOptions): Promise<Location> {
  const { repository, revision, file } = name;
  if (!nodeProcess)
    return inFolder(
      new Folder(`${repository} on the hub`, (each) => openUrl(hubUrl(repository, revision, each), each, options)),
      file,
    );
  const snapshot = await (await import('./hub-cache.js')).Snapshot.open(name, options);
  const folder = new Folder(repository, async (each) => openSource('load', await snapshot.pathOf(each), {}));
  return inFolder(folder, file, snapshot.folder);
}

/** Absent if nothing is at the path. */
async function onDisk(given: string): Promise<Location | undefined> {
  const { fs, paths } = diskFor(given);
  const kind = await fs.stat(given).catch(() => undefined);
  if (!kind) return undefined;
  const path = kind.isDirectory() ? given : paths.dirname(given);
  const folder = new Folder(path.replace(/(?<=.)[/\\]+$/, ''), (name) =>
    openSource('load', paths.join(path, name), {}),
  );
  if (!kind.isDirectory())
    return { ...inFolder(folder, paths.basename(given), path), openWeights: () => openSource('load', given, {}) };
  const names = await fs.readdir(path);
  // A folder of sentence-transformers may keep its model one level down.
  const isUsual = [...USUAL_WEIGHTS, 'modules.json', 'pytorch_model.bin', 'adapter_config.json'].some((name) =>
    names.includes(name),
  );
  return inFolder(folder, isUsual ? undefined : chooseModelFile(path, names), path);
}

export async function locate(operation: string, source: Source, options: DownloadOptions): Promise<Location> {
  const isText = typeof source === 'string';
  const hubName = isText ? parseHubName(source, options.revision) : undefined;
  const isAddress = isText && (WEB_ADDRESS.test(source) || (!nodeProcess && !hubName));
  if (isAddress && !URL.canParse(source, globalThis.location?.href))
    throw fileError('INVALID_ARGUMENT', withoutSecrets(source), 'is not a valid URL');
  const place = isAddress ? new URL(source, globalThis.location?.href) : source;
  const isUrl = isInstance(place, URL) && /^https?:$/.test(place.protocol);
  const path = isUrl || !nodeProcess ? undefined : pathIn(operation, place);
  const local = path === undefined ? undefined : await onDisk(path);
  if (hubName && !local) return onHub(hubName, options);

  if (options.revision !== undefined)
    throw invalidArgument(operation, 'revision', 'absent unless the model is a name on the hub', options.revision);
  if (isUrl) return atUrl(place, options);
  if (local) return local;
  if (path !== undefined) throw fileError('FILE_NOT_FOUND', path, 'there is no such file or folder');
  return { isGguf: true, openWeights: () => openSource(operation, source, options) };
}
