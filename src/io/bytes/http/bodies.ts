/** The bytes of replies, held to the length that they should have. */
import type { ByteSource } from '../byte-source.js';
import { Spool } from '../spool.js';
import { OK, PARTIAL, type Client, type Reply } from './client.js';

/** A stretch of the file, from `position` up to `end`, that is read in order. */
export interface Body {
  readonly position: number;
  readonly end: number;
  /** Fills the start of `target`, and tells with how many bytes. */
  read(target: Uint8Array): Promise<number>;
  cancel(): void;
}

export interface Range {
  readonly start: number;
  readonly end: number;
  readonly total: number;
}

const CUT_SHORT = 'the server sent less than it announced';

const isCompressed = ({ headers }: Reply): boolean => (headers.get('content-encoding') ?? 'identity') !== 'identity';

/** Which bytes a partial reply holds, if it says so and they are the file's own. */
export function rangeOf(reply: Reply): Range | undefined {
  const match = /^bytes (\d{1,15})-(\d{1,15})\/(\d{1,15})$/i.exec(reply.headers.get('content-range') ?? '');
  if (!match || reply.status !== PARTIAL || isCompressed(reply)) return undefined;
  const [start, last, total] = match.slice(1).map(Number);
  return start <= last && last < total ? { start, end: last + 1, total } : undefined;
}

export function partialBody(client: Client, reply: Reply, { start, end }: Range): Body {
  let [position, unread]: [number, Uint8Array] = [start, new Uint8Array(0)];
  return {
    get position() {
      return position;
    },
    end,
    async read(target) {
      while (unread.length === 0) {
        const chunk = await reply.next();
        if (!chunk) throw client.transient(CUT_SHORT);
        unread = chunk;
      }
      if (unread.length > end - position) throw client.failure('the server sent more than it announced');
      const piece = unread.subarray(0, target.length);
      target.set(piece);
      unread = unread.subarray(piece.length);
      position += piece.length;
      // Only a reply that is read to its end leaves its connection for the next request.
      if (position === end) await reply.next().then(reply.cancel, reply.cancel);
      return piece.length;
    },
    cancel: reply.cancel,
  };
}

/** The same of a file that has been downloaded whole. */
export function spooledBody(whole: ByteSource, position: number, end: number): Body {
  return {
    get position() {
      return position;
    },
    end,
    async read(target) {
      const piece = target.subarray(0, end - position);
      await whole.readInto(piece, position);
      position += piece.length;
      return piece.length;
    },
    cancel() {},
  };
}

function lengthOf(reply: Reply): number | undefined {
  const length = reply.headers.get('content-length');
  return length === null || isCompressed(reply) ? undefined : Number(length);
}

/** Where only the connection's end marks that of the body, the answer to HEAD may still tell the size. */
async function leastLengthOf(client: Client, reply: Reply): Promise<number> {
  if (reply.headers.has('content-length') || reply.headers.has('transfer-encoding')) return lengthOf(reply) ?? 0;
  const head = await client.requestOnce({ method: 'HEAD' }).catch(() => undefined);
  head?.cancel();
  return (head && lengthOf(head)) ?? 0;
}

/** Without ranges there is no resuming, so each try starts anew. `check` sees each reply, and may refuse it. */
export function downloadWhole(
  client: Client,
  first: Reply | undefined,
  check?: (reply: Reply) => void,
): Promise<Spool> {
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const reply = first ?? (await client.request());
    first = undefined;
    let length = 0;
    try {
      if (reply.status !== OK)
        throw client.failure(`the server answered ${reply.status} when asked for the whole file`);
      check?.(reply);
      for (let chunk; (chunk = await reply.next()); length += chunk.length) yield chunk;
    } finally {
      reply.cancel();
    }
    if (length < (await leastLengthOf(client, reply))) throw client.transient(CUT_SHORT);
  }
  return client.retrying(() => Spool.of(client.name, chunks()));
}
