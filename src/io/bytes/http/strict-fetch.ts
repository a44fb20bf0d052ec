/**
 * Where a server says that it will close the connection, Node's `fetch` takes any end of it for the end of the body:
 * also a reset, a missing last chunk or half a gzip stream. `node:http` tells these apart.
 */
import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { nodeProcess } from '../../../core/host.js';

export function mayHideCut({ type, headers }: Response): boolean {
  // Any other type of Response was made by a program, not by the network.
  if (!nodeProcess || type !== 'basic' || headers.has('content-length')) return false;
  const compressedToTheEnd = headers.has('content-encoding') && !headers.has('transfer-encoding');
  return compressedToTheEnd || /\bclose\b/i.test(headers.get('connection') ?? '');
}

function decoded(message: IncomingMessage): Readable {
  const encoding = message.headers['content-encoding']?.toLowerCase() ?? 'identity';
  if (encoding === 'identity') return message;
  const zlib = nodeProcess!.getBuiltinModule('node:zlib');
  const decoder = encoding === 'br' ? zlib.createBrotliDecompress() : zlib.createUnzip();
  // A failure reaches whoever reads the decoder.
  return nodeProcess!.getBuiltinModule('node:stream').pipeline(message, decoder, () => {});
}

/** A GET that follows no redirect. */
export async function strictFetch(url: string, { headers, signal }: RequestInit): Promise<Response> {
  const { get } = nodeProcess!.getBuiltinModule(url.startsWith('https:') ? 'node:https' : 'node:http');
  let failure: Error | undefined;
  const message = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { headers: { 'user-agent': 'node', ...(headers as Record<string, string>) }, signal: signal! };
    get(url, options, resolve).on('error', (error) => reject((failure = error)));
  });
  async function* body(): AsyncGenerator<Uint8Array> {
    yield* decoded(message);
    if (failure) throw failure;
  }
  return new Response(body() as unknown as BodyInit, {
    status: message.statusCode,
    statusText: message.statusMessage,
    headers: Object.entries(message.headers).map(([name, value]): [string, string] => [name, String(value)]),
  });
}
