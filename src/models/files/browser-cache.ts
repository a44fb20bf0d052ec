/** Keeps a page's downloads in the browser's Cache Storage. */
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { Client } from '../../io/bytes/http/client.js';
import { httpSource } from '../../io/bytes/http/source.js';
import { openSource, readBytes } from '../../io/bytes/source.js';
import { fileError } from '../../io/messages.js';
import { unlessAborted } from '../../io/waiting.js';
import type { DownloadOptions } from '../options.js';
import { PIECE_BYTES } from './download.js';
import { unlessMissing } from './folder.js';
import { isOffline } from './hub.js';

const CACHE = 'demitensor-models-1';
const VERSION = 'x-version';

/** What tells the server's file from other versions of it. */
async function versionOf(url: URL, options: DownloadOptions, once: boolean): Promise<string> {
  const client = new Client(url, options);
  const asking = once ? client.requestOnce({ method: 'HEAD' }) : client.request({ method: 'HEAD' });
  const { headers } = await unlessAborted(asking, options.signal).finally(() => client.close());
  return ['etag', 'last-modified', 'content-length'].map((name) => headers.get(name) ?? '').join();
}

async function fetchWhole(url: URL, file: string, options: DownloadOptions): Promise<Blob> {
  const source = await httpSource(url, options);
  const [parts, total]: [Blob[], number] = [[], source.byteLength];
  try {
    for (let done = 0; done < total;) {
      const piece = await unlessAborted(readBytes(source, done, Math.min(PIECE_BYTES, total - done)), options.signal);
      parts.push(new Blob([piece as Uint8Array<ArrayBuffer>]));
      done += piece.length;
      options.onProgress?.({ stage: 'download', file, done, total });
    }
    return new Blob(parts);
  } finally {
    await source.close?.();
  }
}

/** A page that is not served securely has no cache, and one may be full. The file is then fetched each time. */
export async function openThroughCache(url: URL, file: string, options: DownloadOptions): Promise<ByteSource> {
  // The query may hold a token, so it is not stored.
  const key = url.origin + url.pathname;
  const cache = await globalThis.caches?.open(CACHE).catch(() => undefined);
  const keep = (response: Response): unknown => cache?.put(key, response).catch(() => {});
  const kept = await cache?.match(key);
  const absent = fileError('FILE_NOT_FOUND', key, isOffline(options) ? 'is not in the cache' : 'there is no such file');
  let version = kept?.headers.get(VERSION) ?? undefined;
  if (!isOffline(options)) {
    try {
      version = await versionOf(url, options, kept !== undefined).catch(unlessMissing);
    } catch (error) {
      if (!kept || options.signal?.aborted) throw error;
    }
    if (version === undefined) await keep(new Response(null, { status: 404 }));
  }
  if (version === undefined) throw absent;
  const isCurrent = kept?.headers.get(VERSION) === version;
  const blob = isCurrent ? await kept.blob() : await fetchWhole(url, file, options);
  if (!isCurrent) await keep(new Response(blob, { headers: { [VERSION]: version } }));
  return openSource('load', new File([blob], key), {});
}
