/** A file on a web server, read by Range requests. A server that gives no ranges is read once, whole. */
import type { SourceOptions } from '../source.js';
import type { ByteSource } from '../byte-source.js';
import { downloadWhole, partialBody, rangeOf, type Body } from './bodies.js';
import { Client, OK } from './client.js';
import { RemoteFile } from './remote-file.js';
import { BLOCK_BYTES, Run } from './run.js';

type Bytes = Required<Pick<ByteSource, 'byteLength' | 'readInto' | 'close'>>;

/** Codes, their scales and ids are each read in order, by turns. */
const MOST_IDLE_RUNS = 4;

function rangedBytes(file: RemoteFile, first: Body): Bytes {
  /** The one used last comes first. */
  let runs = [new Run(file, 0, first)];
  return {
    byteLength: file.byteLength,
    async readInto(target, position) {
      if (target.length === 0) return;
      const run = runs.find((each) => each.continuesAt(position)) ?? new Run(file, position);
      const others = runs.filter((each) => each !== run);
      const stale = new Set(others.filter(({ busy }) => !busy).slice(MOST_IDLE_RUNS));
      for (const each of stale) each.release();
      runs = [run, ...others.filter((each) => !stale.has(each))];
      return run.readInto(target, position);
    },
    close() {
      const closing = file.close();
      for (const run of runs) run.release();
      return closing;
    },
  };
}

async function bytesAt(client: Client): Promise<Bytes> {
  const reply = await client.request({ range: [0, BLOCK_BYTES] });
  const range = rangeOf(reply);
  if (range?.start === 0) {
    return rangedBytes(new RemoteFile(client, range.total, reply), partialBody(client, reply, range));
  }
  if (reply.status !== OK) reply.cancel();
  return downloadWhole(client, reply.status === OK ? reply : undefined);
}

/** The query goes along, since it may hold a token or name a revision. */
function siblingOf(url: URL, name: string): URL {
  const path = name.toWellFormed().split('/').map(encodeURIComponent).join('/');
  return new URL(`./${path}${url.search}`, url);
}

export async function httpSource(url: URL, options: SourceOptions): Promise<ByteSource> {
  const client = new Client(url, options);
  const stop = (): void => client.close();
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', stop);
  const bytes = await bytesAt(client).finally(() => options.signal?.removeEventListener('abort', stop));
  return {
    name: client.name,
    byteLength: bytes.byteLength,
    readInto: (target, position) => bytes.readInto(target, position),
    openSibling: (name) => client.untilClosed((signal) => httpSource(siblingOf(url, name), { ...options, signal })),
    close() {
      client.close();
      return bytes.close();
    },
  };
}
