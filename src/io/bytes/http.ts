/** A file on a web server, read by Range requests. A server that gives no ranges is read once, whole. */
import { DemitensorError, messageOf } from '../../support/errors.js';
import { fileError } from '../messages.js';
import type { ByteSource, SourceOptions } from './source.js';
import { Spool } from './spool.js';

const DEFAULT_TIMEOUT = 30_000;
/** Headers are read in small steps, so no request asks for less than this. */
const BLOCK_BYTES = 1 << 16;
const [OK, PARTIAL, UNSATISFIABLE] = [200, 206, 416];

interface Reply {
  readonly status: number;
  readonly headers: Headers;
  readonly body: AsyncIterable<Uint8Array>;
}

/** Which bytes a partial reply holds, if it says so and they are the file's own. */
function rangeOf({ headers }: Reply): { start: number; length: number; total: number } | undefined {
  const match = /^bytes (\d{1,15})-(\d{1,15})\/(\d{1,15})$/i.exec(headers.get('content-range') ?? '');
  if (!match || (headers.get('content-encoding') ?? 'identity') !== 'identity') return undefined;
  const [start, last, total] = match.slice(1).map(Number);
  return start <= last && last < total ? { start, length: last + 1 - start, total } : undefined;
}

/** A server that compresses a whole file marks the same tag as weak. */
const versionOf = ({ headers }: Reply): string | null =>
  headers.get('etag')?.replace(/^W\//, '') ?? headers.get('last-modified');

/** As a file's name is written, since the names of a model's other parts are made from it. */
function decodedPath({ pathname }: URL): string {
  try {
    return decodeURIComponent(pathname);
  } catch {
    return pathname;
  }
}

class HttpSource implements ByteSource {
  /** Without the query, which may hold a token. */
  readonly name: string;
  byteLength = 0;
  readonly #url: URL;
  readonly #timeout: number;
  readonly #requests = new Set<AbortController>();
  #version: string | null = null;
  #block = { start: 0, bytes: new Uint8Array(0) };
  #whole?: Promise<Spool>;

  constructor(url: URL, timeout = DEFAULT_TIMEOUT) {
    this.name = url.origin + decodedPath(url);
    this.#url = url;
    this.#timeout = timeout;
  }

  async start(): Promise<void> {
    if (this.#url.username || this.#url.password) {
      throw fileError('INVALID_ARGUMENT', this.name, 'a URL cannot hold a user name or password');
    }
    const learned = await this.#request([0, BLOCK_BYTES], async (reply) => {
      const range = reply.status === PARTIAL ? rangeOf(reply) : undefined;
      if (reply.status === OK) return this.#keepWhole(reply);
      if (range?.start !== 0) return undefined;
      [this.byteLength, this.#version] = [range.total, versionOf(reply)];
      const bytes = new Uint8Array(Math.min(BLOCK_BYTES, range.length));
      this.#block = { start: 0, bytes: bytes.subarray(0, await this.#fill(bytes, reply)) };
      return this;
    });
    this.byteLength = (learned ?? (await this.#request(undefined, (reply) => this.#keepWhole(reply)))).byteLength;
  }

  async readInto(target: Uint8Array, position: number): Promise<void> {
    if (this.#whole || target.length >= BLOCK_BYTES || target.length === 0) return this.#download(target, position);
    let block = this.#block;
    if (position < block.start || position + target.length > block.start + block.bytes.length) {
      block = { start: position, bytes: new Uint8Array(Math.min(BLOCK_BYTES, this.byteLength - position)) };
      await this.#download(block.bytes, position);
      this.#block = block;
    }
    target.set(block.bytes.subarray(position - block.start, position - block.start + target.length));
  }

  openSibling(name: string): Promise<ByteSource> {
    const path = name.toWellFormed().split('/').map(encodeURIComponent).join('/');
    return httpSource(new URL(`./${path}`, this.#url), { timeout: this.#timeout });
  }

  async close(): Promise<void> {
    for (const request of this.#requests) request.abort(fileError('FILE_CLOSED', this.name, 'was closed'));
    await (await this.#whole?.catch(() => undefined))?.close();
  }

  /** A server may give less than it was asked for, or stop giving ranges. */
  async #download(target: Uint8Array, position: number): Promise<void> {
    for (let done = 0; done < target.length;) {
      if (this.#whole) {
        const whole = await this.#whole;
        if (whole.byteLength !== this.byteLength) throw this.#changed();
        return whole.readInto(target, position);
      }
      done += await this.#request([position + done, position + target.length], async (reply) => {
        if (reply.status === UNSATISFIABLE || versionOf(reply) !== this.#version) throw this.#changed();
        if (reply.status === OK) return this.#keepWhole(reply).then(() => 0);
        const range = rangeOf(reply);
        if (range?.start !== position + done) throw this.#failure('the server sent another range than was asked for');
        if (range.total !== this.byteLength) throw this.#changed();
        return this.#fill(target.subarray(done, done + range.length), reply);
      });
    }
  }

  async #keepWhole({ status, body }: Reply): Promise<Spool> {
    if (status !== OK) throw this.#failure(`the server answered ${status} when asked for the whole file`);
    return (this.#whole ??= Spool.of(this.name, body));
  }

  async #fill(target: Uint8Array, { body }: Reply): Promise<number> {
    let done = 0;
    for await (const chunk of body) {
      if (done + chunk.length > target.length) throw this.#failure('the server sent more than was asked for');
      target.set(chunk, done);
      done += chunk.length;
    }
    if (done < target.length) throw this.#failure('the server sent less than it announced');
    return done;
  }

  /** The time-out is on silence, so a slow download may take as long as it needs. */
  async #request<T>(range: [start: number, end: number] | undefined, use: (reply: Reply) => Promise<T>): Promise<T> {
    const request = new AbortController();
    const patiently = async <Result>(work: Promise<Result>): Promise<Result> => {
      const silence = (): void => request.abort(this.#failure(`timed out after ${this.#timeout / 1000} s of silence`));
      const timer = setTimeout(silence, this.#timeout);
      try {
        return await work;
      } catch (cause) {
        if (request.signal.reason instanceof DemitensorError) throw request.signal.reason;
        throw this.#failure(messageOf((cause as Error).cause ?? cause) || messageOf(cause), cause);
      } finally {
        clearTimeout(timer);
      }
    };
    async function* bodyOf({ body }: Response): AsyncGenerator<Uint8Array> {
      for (const reader = body?.getReader(); reader;) {
        const { done, value } = await patiently(reader.read());
        if (done) return;
        yield value;
      }
    }
    this.#requests.add(request);
    try {
      const headers = range && { range: `bytes=${range[0]}-${range[1] - 1}` };
      const response = await patiently(fetch(this.#url, { headers, signal: request.signal }));
      const { status } = response;
      if (![OK, PARTIAL, UNSATISFIABLE].includes(status)) {
        const answer = `the server answered ${status} ${response.statusText}`.trim();
        throw status === 404 || status === 410 ? fileError('FILE_NOT_FOUND', this.name, answer) : this.#failure(answer);
      }
      return await use({ status, headers: response.headers, body: bodyOf(response) });
    } finally {
      this.#requests.delete(request);
      // Frees the connection if the body was left unread.
      request.abort();
    }
  }

  #failure(problem: string, cause?: unknown): Error {
    return fileError('IO_ERROR', this.name, `cannot read: ${problem}`, { cause });
  }

  #changed(): Error {
    return this.#failure('it changed on the server after it was opened');
  }
}

export async function httpSource(url: URL, { timeout, signal }: SourceOptions): Promise<ByteSource> {
  const source = new HttpSource(url, timeout);
  const stop = (): void => void source.close();
  signal?.addEventListener('abort', stop);
  try {
    await source.start();
    return source;
  } finally {
    signal?.removeEventListener('abort', stop);
  }
}
