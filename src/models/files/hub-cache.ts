/**
 * One revision of a model in the cache that Python's huggingface_hub keeps. There `refs/` has each branch's commit, `blobs/`
 * has each file's contents under their hash, `snapshots/COMMIT/` has links to those by name, and `.no_exist/COMMIT/` has the
 * names that the commit lacks. The hub's JavaScript client neither resumes nor checks a download, and keeps no `refs/`.
 */
import { DemitensorError } from '../../core/errors.js';
import { environment, nodeProcess } from '../../core/host.js';
import { diskFor, onDisk } from '../../io/bytes/disk.js';
import { Client, OK } from '../../io/bytes/http/client.js';
import { replaceFile } from '../../io/bytes/replace.js';
import { fileError } from '../../io/messages.js';
import type { DownloadOptions } from '../options.js';
import { download, exists } from './download.js';
import { unlessMissing } from './folder.js';
import { hubUrl, isOffline, type HubName } from './hub.js';

const COMMIT = /^[0-9a-f]{40}$/;
/** With a copy in the cache, a silent hub is not worth a longer wait. */
const REVALIDATION_MS = 10_000;

function cacheFolder(): string {
  const { paths } = diskFor('the cache');
  const home = nodeProcess!.getBuiltinModule('node:os').homedir();
  const set = (name: string): string | undefined => environment(name)?.replace(/^~(?=$|[/\\])/, home) || undefined;
  const usual = paths.join(set('XDG_CACHE_HOME') ?? paths.join(home, '.cache'), 'huggingface');
  return set('HF_HUB_CACHE') ?? set('HUGGINGFACE_HUB_CACHE') ?? paths.join(set('HF_HOME') ?? usual, 'hub');
}

/** What the hub says of a file. That of a large one is in the answer that redirects to it. */
async function askAbout(url: URL, options: DownloadOptions, once = false): Promise<{ commit: string; hash: string }> {
  let said: Headers | undefined;
  const client = new Client(url, {
    ...options,
    timeout: options.timeout ?? (once ? REVALIDATION_MS : undefined),
    async fetch(address, init) {
      const response = await (options.fetch ?? fetch)(address, init);
      const { status, headers } = response;
      if (headers.has('x-linked-etag') || (status === OK && headers.has('etag') && !said)) said = headers;
      return response;
    },
  });
  const stop = (): void => client.close();
  options.signal?.addEventListener('abort', stop);
  try {
    options.signal?.throwIfAborted();
    await (once ? client.requestOnce({ method: 'HEAD' }) : client.request({ method: 'HEAD' }));
  } finally {
    stop();
    options.signal?.removeEventListener('abort', stop);
    options.signal?.throwIfAborted();
  }
  const hash = (said?.get('x-linked-etag') ?? said?.get('etag') ?? '').replace(/^W\/|"/g, '');
  const commit = said?.get('x-repo-commit') ?? '';
  if (COMMIT.test(commit) && /^[\w-]{1,128}$/.test(hash)) return { commit, hash };
  throw fileError('IO_ERROR', client.name, 'the server gave no commit and hash, as the hub does; check HF_ENDPOINT');
}

async function writeWhole(path: string, text: string): Promise<void> {
  const { fs, paths } = diskFor(path);
  const partial = `${path}.${crypto.randomUUID()}`;
  await onDisk('write', path, async () => {
    await fs.mkdir(paths.dirname(path), { recursive: true });
    await fs.writeFile(partial, text);
    await replaceFile(partial, path);
  });
}

export class Snapshot {
  readonly folder: string;

  private constructor(
    private readonly repository: string,
    private readonly root: string,
    private readonly commit: string,
    private readonly isOffline: boolean,
    private readonly options: DownloadOptions,
  ) {
    this.folder = diskFor(root).paths.join(root, 'snapshots', commit);
  }

  /** Asks the hub which commit a branch or tag is at. If it does not answer, the last one that it named will do. */
  static async open(
    { repository, revision, file = 'config.json' }: HubName,
    options: DownloadOptions,
  ): Promise<Snapshot> {
    const { fs, paths } = diskFor(repository);
    const root = paths.join(cacheFolder(), ['models', ...repository.split('/')].join('--'));
    const at = (commit: string, offline: boolean): Snapshot => new Snapshot(repository, root, commit, offline, options);
    const ref = paths.join(root, 'refs', revision);
    const known = COMMIT.test(revision) ? revision : (await fs.readFile(ref, 'utf8').catch(() => '')).trim();
    const isCached = COMMIT.test(known) && (await exists(paths.join(at(known, true).folder, file)));
    if (isOffline(options)) {
      if (isCached) return at(known, true);
      throw fileError(
        'FILE_NOT_FOUND',
        repository,
        `is no file or folder here, and as a name on the hub, its revision ${revision} is not in the cache at ${cacheFolder()}, which is all that may be used offline`,
      );
    }
    if (known === revision) return at(known, false);
    try {
      const { commit } = await askAbout(hubUrl(repository, revision, file), options, isCached);
      if (commit !== known) await writeWhole(ref, commit);
      return at(commit, false);
    } catch (error) {
      if (isCached && !options.signal?.aborted) return at(known, true);
      if (!(error instanceof DemitensorError)) throw error;
      // The hub answers for a mistyped name as it does for a private one.
      if (error.code !== 'FILE_NOT_FOUND')
        throw fileError(
          error.code,
          repository,
          `is no file or folder here, and asking the hub failed: ${error.message}`,
          { cause: error },
        );
      const advice = file === 'config.json' ? '; for a GGUF model, name its file too, as in owner/model/file.gguf' : '';
      throw fileError(
        'FILE_NOT_FOUND',
        repository,
        `is no file or folder here, and the hub has no ${file} in ${revision} of a model of that name${advice}`,
        { cause: error },
      );
    }
  }

  /** The path of a file, which is downloaded first if need be. */
  async pathOf(name: string): Promise<string> {
    const { fs, paths } = diskFor(this.root);
    const [path, absent] = [paths.join(this.folder, name), paths.join(this.root, '.no_exist', this.commit, name)];
    if (await exists(path)) return path;
    const missing = fileError(
      'FILE_NOT_FOUND',
      this.repository,
      `has no ${name}${this.isOffline ? ' in the cache, and the hub cannot be asked' : ''}`,
    );
    if (this.isOffline || (await exists(absent))) throw missing;

    const url = hubUrl(this.repository, this.commit, name);
    const { hash } = (await askAbout(url, this.options).catch(unlessMissing)) ?? {};
    if (!hash) {
      // The note only saves a request, so a cache that is read-only can do without it.
      await writeWhole(absent, '').catch(() => {});
      throw missing;
    }
    const blob = paths.join(this.root, 'blobs', hash);
    const locks = paths.join(paths.dirname(this.root), '.locks', paths.basename(this.root), hash);
    await download({ url, name, hash, path: blob, locks }, this.options);
    await onDisk('write', path, async () => {
      await fs.mkdir(paths.dirname(path), { recursive: true });
      const fresh = `${path}.${crypto.randomUUID()}`;
      // Windows lets few users make symbolic links.
      await fs.symlink(paths.relative(paths.dirname(path), blob), fresh).catch(() => fs.copyFile(blob, fresh));
      await replaceFile(fresh, path);
    });
    return path;
  }
}
