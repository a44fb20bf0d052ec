/** The requests for one URL: their redirects, time-outs and retries. */
import { option } from '../../../core/audience.js';
import { DemitensorError, messageOf } from '../../../core/errors.js';
import { environment, nodeProcess } from '../../../core/host.js';
import { fileError } from '../../messages.js';
import { inBackground, unlessAborted } from '../../waiting.js';
import type { SourceOptions } from '../source.js';
import { Credentials } from './credentials.js';
import { isTransientStatus, LONGEST_WAIT, TransientError, waitAskedFor, withRetries } from './retrying.js';
import { mayHideCut, strictFetch } from './strict-fetch.js';

export const [OK, PARTIAL, UNSATISFIABLE] = [200, 206, 416];
const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;
const DEFAULT_TIMEOUT = 30_000;
/** From a server that has never answered, these mean a wrong address or certificate, which waiting does not mend. */
const UNREACHABLE = /^(ENOTFOUND|ECONNREFUSED)$|CERT|SIGNATURE|SSL|TLS/;

export interface Ask {
  readonly method?: 'HEAD';
  readonly range?: readonly [start: number, end: number];
}

/** It holds a connection until it has been read to its end or cancelled. */
export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  /** The next piece of the body, or nothing at its end. */
  next(): Promise<Uint8Array | undefined>;
  cancel(): void;
}

/** As a file's name is written, since the names of a model's other parts are made from it. */
function decodedPath({ pathname }: URL): string {
  try {
    return decodeURIComponent(pathname);
  } catch {
    return pathname;
  }
}

function proxyAdvice({ protocol }: URL): string {
  const name = protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  if (!(environment(name) || environment(name.toLowerCase())) || environment('NODE_USE_ENV_PROXY')) return '';
  return `; ${name} is set, which Node.js 22.21 and 24 or later obey with NODE_USE_ENV_PROXY=1`;
}

export class Client {
  /** Without the query, which may hold a token. */
  readonly name: string;
  readonly #url: URL;
  readonly #timeout: number;
  readonly #credentials: Credentials;
  #fetch: SourceOptions['fetch'];
  /** Where the URL last led. Asking there spares the origin, which may ration its requests. */
  #target: URL;
  #answered = false;
  #notBefore = 0;
  #closed = false;
  readonly #pending = new Set<AbortController>();

  constructor(url: URL, { timeout = DEFAULT_TIMEOUT, headers, fetch }: SourceOptions) {
    this.name = url.origin + decodedPath(url);
    this.#url = this.#target = url;
    this.#timeout = timeout;
    this.#credentials = new Credentials(url, headers);
    this.#fetch = fetch;
  }

  /** The reply's status is `OK`, `PARTIAL` or `UNSATISFIABLE`. */
  request(ask: Ask = {}): Promise<Reply> {
    return this.retrying(() => this.requestOnce(ask));
  }

  async requestOnce(ask: Ask): Promise<Reply> {
    await this.#waitAsAsked();
    const known = this.#target;
    try {
      return await this.#follow(known, ask);
    } catch (error) {
      this.#target = this.#url;
      if (known === this.#url || error instanceof TransientError) throw error;
      // A signed target expires, and servers differ in the status that they then give.
      return this.#follow(this.#url, ask);
    }
  }

  retrying<T>(attempt: () => Promise<T>): Promise<T> {
    return this.untilClosed((signal) => withRetries(attempt, signal));
  }

  /** Runs a task with a signal that `close` fires. */
  async untilClosed<T>(task: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = this.#begin();
    return task(controller.signal).finally(() => this.#pending.delete(controller));
  }

  close(): void {
    this.#closed = true;
    for (const controller of this.#pending) controller.abort(this.#closedError());
  }

  failure(problem: string): Error {
    return fileError('IO_ERROR', this.name, `cannot read: ${problem}`);
  }

  transient(problem: string, cause?: unknown): Error {
    return new TransientError('IO_ERROR', this.failure(problem).message, { cause });
  }

  #closedError(): Error {
    return fileError('FILE_CLOSED', this.name, 'was closed');
  }

  #begin(): AbortController {
    if (this.#closed) throw this.#closedError();
    const controller = new AbortController();
    this.#pending.add(controller);
    return controller;
  }

  async #waitAsAsked(): Promise<void> {
    for (let wait: number; (wait = this.#notBefore - performance.now()) > 0;) {
      let timer: ReturnType<typeof setTimeout>;
      const pause = new Promise((resolve) => (timer = setTimeout(resolve, wait)));
      await this.untilClosed((signal) => unlessAborted(pause, signal)).finally(() => clearTimeout(timer));
    }
  }

  /** `fetch` would take headers of the caller's along to another origin, so redirects are followed here. */
  async #follow(start: URL, ask: Ask): Promise<Reply> {
    for (let [url, redirects] = [start, 0]; redirects <= MOST_REDIRECTS; redirects++) {
      const [response, reply] = await this.#send(url, ask);
      if (response.status === OK && !ask.method && !this.#fetch && mayHideCut(response)) {
        reply.cancel();
        this.#fetch = strictFetch;
        continue;
      }
      if ([OK, PARTIAL, UNSATISFIABLE].includes(response.status)) {
        this.#target = response.redirected ? new URL(response.url) : url;
        return reply;
      }
      reply.cancel();
      const location = REDIRECTS.includes(response.status) && response.headers.get('location');
      if (!location) throw this.#refusal(url, response);
      if (!URL.canParse(location, url.href) || !/^https?:$/.test((url = new URL(location, url)).protocol)) {
        throw this.failure('the server redirects to something other than an http(s) URL');
      }
    }
    throw this.failure(`the server redirects more than ${MOST_REDIRECTS} times`);
  }

  async #send(url: URL, { method, range }: Ask): Promise<[Response, Reply]> {
    if (url.username || url.password) {
      const problem = `a URL cannot hold a user name or password; give an Authorization header in ${option('headers')}`;
      throw fileError('INVALID_ARGUMENT', this.name, problem);
    }
    const headers = {
      ...this.#credentials.headersFor(url),
      'accept-encoding': 'identity',
      ...(range && { range: `bytes=${range[0]}-${range[1] - 1}` }),
    };
    // A browser does not show where a redirect leads.
    const redirect = !nodeProcess && this.#credentials.safeInBrowserRedirects ? 'follow' : 'manual';
    const request = this.#begin();
    const fetcher = this.#fetch ?? fetch;
    const response = await this.#patiently(request, () =>
      fetcher(url.href, { method, headers, redirect, signal: request.signal }),
    );
    this.#answered = true;
    const reader = response.body?.getReader();
    const next = async (): Promise<Uint8Array | undefined> =>
      reader && (await this.#patiently(request, () => reader.read())).value;
    const cancel = (): void => {
      if (reader) void inBackground(reader.cancel());
      this.#end(request);
    };
    return [response, { status: response.status, headers: response.headers, next, cancel }];
  }

  #end(request: AbortController): void {
    this.#pending.delete(request);
    request.abort();
  }

  /** The time-out is on silence, so a slow download may take as long as it needs. */
  async #patiently<T>(request: AbortController, work: () => Promise<T>): Promise<T> {
    const silence = (): void => request.abort(this.transient(`timed out after ${this.#timeout / 1000} s of silence`));
    const timer = setTimeout(silence, this.#timeout);
    try {
      return await unlessAborted(Promise.resolve(work()), request.signal);
    } catch (cause) {
      this.#end(request);
      throw request.signal.reason instanceof DemitensorError ? request.signal.reason : this.#networkError(cause);
    } finally {
      clearTimeout(timer);
    }
  }

  #networkError(error: unknown): Error {
    const inner = (error as Error | undefined)?.cause ?? error;
    const code = String((inner as NodeJS.ErrnoException | undefined)?.code ?? '');
    const said = code === 'ECONNRESET' ? 'the connection was cut' : messageOf(inner) || code || messageOf(error);
    const problem = this.#credentials.redacted(said) + (this.#answered || this.#fetch ? '' : proxyAdvice(this.#url));
    // A cause is printed with its error.
    const discreet = [error, inner].map(messageOf).every((text) => this.#credentials.redacted(text) === text);
    const cause = discreet ? error : undefined;
    if (this.#answered || !UNREACHABLE.test(code)) return this.transient(problem, cause);
    return fileError('IO_ERROR', this.name, `cannot read: ${problem}`, { cause });
  }

  #refusal(url: URL, { type, status, statusText, headers }: Response): Error {
    if (type === 'opaqueredirect') {
      return this.failure('it redirects, and a browser would pass the headers on; open the URL that it leads to');
    }
    const answer = `the server answered ${status} ${this.#credentials.redacted(statusText)}`.trim();
    if (status === 404 || status === 410) return fileError('FILE_NOT_FOUND', this.name, answer);
    if (status === 401 || status === 403) return this.failure(`${answer}; ${this.#credentials.advice(url)}`);
    if (!isTransientStatus(status)) return this.failure(answer);
    const wait = waitAskedFor(status, headers);
    if (wait > LONGEST_WAIT) return this.failure(`${answer}; it says to try again in ${Math.ceil(wait / 1000)} s`);
    this.#notBefore = Math.max(this.#notBefore, performance.now() + wait);
    return this.transient(answer);
  }
}
