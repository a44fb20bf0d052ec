/** One version of a file on a server. Whatever shows that the server has another is an error. */
import type { Spool } from '../spool.js';
import { downloadWhole, partialBody, rangeOf, spooledBody, type Body } from './bodies.js';
import { OK, UNSATISFIABLE, type Client, type Reply } from './client.js';

const SAMPLE_BYTES = 1 << 10;

/** A server that compresses a whole file marks the same tag as weak. */
const validatorOf = ({ headers }: Reply): string | null =>
  headers.get('etag')?.replace(/^W\//, '') ?? headers.get('last-modified');

export class RemoteFile {
  readonly client: Client;
  readonly byteLength: number;
  readonly #validator: string | null;
  /** Of a server that gives no validator: the bytes that came last, which it must send again before any others. */
  #sample?: { start: number; bytes: Uint8Array };
  /** Of a server that has stopped giving ranges. */
  #whole?: Promise<Spool>;

  constructor(client: Client, byteLength: number, first: Reply) {
    this.client = client;
    this.byteLength = byteLength;
    this.#validator = validatorOf(first);
  }

  /** A server may give less than it was asked for, so the body can end early. */
  async open(start: number, end: number): Promise<Body> {
    if (!this.#sample) return this.#request(start, end);
    const { start: from, bytes } = this.#sample;
    const to = from + bytes.length;
    const body = await this.#request(from, to === start ? end : to);
    const again = new Uint8Array(Math.min(to, body.end) - from);
    try {
      for (let done = 0; done < again.length;) done += await body.read(again.subarray(done));
      if (again.some((byte, at) => byte !== bytes[at])) throw this.#changed();
    } catch (error) {
      body.cancel();
      throw error;
    }
    if (to === start && body.end > start) return body;
    body.cancel();
    return this.#request(start, end);
  }

  /** Is told of the bytes that have been read. */
  saw(bytes: Uint8Array, position: number): void {
    if (this.#validator !== null || bytes.length === 0) return;
    const last = new Uint8Array(bytes.subarray(-SAMPLE_BYTES));
    this.#sample = { start: position + bytes.length - last.length, bytes: last };
  }

  async close(): Promise<void> {
    this.client.close();
    await (await this.#whole?.catch(() => undefined))?.close();
  }

  async #request(start: number, end: number): Promise<Body> {
    if (!this.#whole) {
      const reply = await this.client.request({ range: [start, end] });
      if (reply.status !== OK) return this.#partialBody(reply, start);
      if (this.#whole) reply.cancel();
      this.#whole ??= downloadWhole(this.client, reply, (each) => this.#check(each));
    }
    const whole = await this.#whole;
    if (whole.byteLength !== this.byteLength) throw this.#changed();
    return spooledBody(whole, start, end);
  }

  #partialBody(reply: Reply, start: number): Body {
    try {
      this.#check(reply);
      const range = rangeOf(reply);
      if (range?.start !== start) throw this.client.failure('the server sent another range than was asked for');
      if (range.total !== this.byteLength) throw this.#changed();
      return partialBody(this.client, reply, range);
    } catch (error) {
      reply.cancel();
      throw error;
    }
  }

  #check(reply: Reply): void {
    if (reply.status === UNSATISFIABLE || validatorOf(reply) !== this.#validator) throw this.#changed();
  }

  #changed(): Error {
    return this.client.failure('it changed on the server after it was opened; open it again');
  }
}
