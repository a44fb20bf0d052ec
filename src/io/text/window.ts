import type { ByteSource } from '../bytes/byte-source.js';
import { BufferRing } from '../chunks.js';
import type { ReadContext } from '../format.js';
import { fileError, lineError } from '../messages.js';
import { inBackground } from '../waiting.js';

/** Of a line, a CSV row or a JSON record. */
export const MOST_RECORD_CHARACTERS = 1 << 24;
const READ_BYTES = 1 << 21;
/** Short strings are quick to make and to free. */
const DECODE_BYTES = 1 << 15;

type Reading = Pick<ReadContext, 'signal' | 'onProgress'>;

export function countLines(text: string, end = text.length): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0 && at < end; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

async function* decoded(source: ByteSource, { signal, onProgress }: Reading): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  const decode = (bytes?: Uint8Array): string => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch (cause) {
      throw fileError('INVALID_FILE', source.name, 'is not UTF-8 text; if it is text, save it as UTF-8', { cause });
    }
  };
  const buffers = new BufferRing(2);
  const read = (start: number): Promise<Uint8Array> => {
    const bytes = buffers.next(Math.min(READ_BYTES, source.byteLength - start));
    return inBackground(source.readInto(bytes, start).then(() => bytes));
  };
  for (let start = 0, reading = read(0); start < source.byteLength;) {
    const bytes = await reading;
    signal?.throwIfAborted();
    if ((start += bytes.length) < source.byteLength) reading = read(start);
    for (let at = 0; at < bytes.length; at += DECODE_BYTES) yield decode(bytes.subarray(at, at + DECODE_BYTES));
    onProgress?.(bytes.length, source.byteLength);
  }
  yield decode();
}

/** The part of a text file that is being read, without a byte-order mark, and with `\n` for every kind of line end. */
export class TextWindow {
  readonly file: string;
  text = '';
  /** Whether `text` reaches the end of the file. */
  done = false;
  #firstLine = 1;
  #afterReturn = false;
  /** How each line of `text` ends in the file, if that is kept. */
  readonly #lineEnds?: string[];
  readonly #chunks: AsyncGenerator<string>;

  constructor(source: ByteSource, context: Reading, { keepsLineEnds = false } = {}) {
    this.#lineEnds = keepsLineEnds ? [] : undefined;
    this.file = source.name;
    this.#chunks = decoded(source, context);
  }

  lineAt(position: number): number {
    return this.#firstLine + countLines(this.text, position);
  }

  /** It needs `keepsLineEnds`. */
  readonly endOfLine = (line: number): string => this.#lineEnds![line - this.#firstLine];

  /** Drops the text before `start`, and at least doubles the rest, so that scanning it again takes linear time. */
  async advance(start: number): Promise<void> {
    const kept = this.text.slice(start);
    if (kept.length > MOST_RECORD_CHARACTERS) {
      const problem = `starts a record of more than the limit of ${MOST_RECORD_CHARACTERS} characters`;
      throw lineError(this.file, this.lineAt(start), `${problem}, or a quote or bracket is not closed`, 'TOO_LARGE');
    }
    const dropped = countLines(this.text, start);
    this.#firstLine += dropped;
    this.#lineEnds?.splice(0, dropped);
    const parts = [kept];
    const wanted = Math.min(kept.length, MOST_RECORD_CHARACTERS - kept.length);
    for (let added = 0; added <= wanted && !this.done;) {
      const { done = false, value = '' } = await this.#chunks.next();
      const endsPair = this.#afterReturn && value[0] === '\n';
      if (endsPair && this.#lineEnds?.length) this.#lineEnds[this.#lineEnds.length - 1] = '\r\n';
      const chunk: string = endsPair ? value.slice(1) : value;
      [this.done, this.#afterReturn] = [done, value.endsWith('\r')];
      parts.push(this.#withPlainEnds(chunk));
      added += chunk.length;
    }
    this.text = parts.join('');
  }

  #withPlainEnds(chunk: string): string {
    const ends = this.#lineEnds;
    if (!ends) return chunk.includes('\r') ? chunk.replace(/\r\n?/g, '\n') : chunk;
    if (chunk.includes('\r')) return chunk.replace(/\r\n?|\n/g, (end) => (ends.push(end), '\n'));
    for (let count = countLines(chunk); count > 0; count--) ends.push('\n');
    return chunk;
  }
}
