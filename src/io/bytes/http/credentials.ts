/** Which secrets go to which origin, and how they are kept out of messages. */
import { option } from '../../../core/audience.js';
import { environment } from '../../../core/host.js';
import { fileError } from '../../messages.js';

/** A shorter value is no secret, and hiding it would garble the message. */
const SHORTEST_SECRET = 6;

export const hubEndpoint = (): string => environment('HF_ENDPOINT') || 'https://huggingface.co';

function isOnHub({ origin }: URL): boolean {
  const endpoint = hubEndpoint();
  return URL.canParse(endpoint) && new URL(endpoint).origin === origin;
}

const hubToken = (): string => environment('HF_TOKEN')?.trim() ?? '';

export class Credentials {
  readonly #url: URL;
  readonly #given: Headers;

  constructor(url: URL, given?: HeadersInit) {
    this.#url = url;
    this.#given = new Headers(given);
  }

  /** A browser drops Authorization at a redirect to another origin, and would pass any other header on. */
  get safeInBrowserRedirects(): boolean {
    let safe = true;
    this.#given.forEach((_value, name) => (safe &&= name === 'authorization'));
    return safe;
  }

  /** `target` is the file's URL, or one that it redirects to. */
  headersFor(target: URL): Record<string, string> {
    const headers: Record<string, string> = {};
    if (target.origin === this.#url.origin) this.#given.forEach((value, name) => (headers[name] = value));
    if (!isOnHub(target) || !hubToken() || 'authorization' in headers) return headers;
    if (/[^!-~]/.test(hubToken())) {
      throw fileError('INVALID_ARGUMENT', 'HF_TOKEN', 'holds a space or another character that no token has');
    }
    return { ...headers, authorization: `Bearer ${hubToken()}` };
  }

  /** The way on, where `target` has refused access. */
  advice(target: URL): string {
    const ours = target.origin === this.#url.origin;
    if (isOnHub(target) && !(ours && this.#given.has('authorization'))) {
      return hubToken()
        ? "check that HF_TOKEN is valid, and that its account has accepted the model's terms"
        : 'for a gated or private model, set HF_TOKEN to an access token';
    }
    if (ours) return `check the credentials, which go in the URL's query or in ${option('headers')}`;
    return `the URL redirects to ${target.origin}, which is sent no credentials`;
  }

  /** For words of a server's or of a `fetch` function's, which may repeat the request. */
  redacted(text: string): string {
    const secrets = [hubToken(), ...this.#url.searchParams.values()];
    this.#given.forEach((value) => secrets.push(...value.split(/[\s;]+/)));
    return secrets
      .filter(({ length }) => length >= SHORTEST_SECRET)
      .reduce((rest, secret) => rest.replaceAll(secret, '…'), text.replace(/\?\S+/g, ''));
  }
}
