/** The data as tokens. It is read once, which finds any fault before training starts, and kept in a temporary file. */
import { show } from '../../core/errors.js';
import { nextTurn } from '../../core/host.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { crc32 } from '../../io/bytes/crc32.js';
import { openSource, readBytes, type Source } from '../../io/bytes/source.js';
import { Spool } from '../../io/bytes/spool.js';
import { isRecord, scanJson } from '../../io/json.js';
import { checkNotLookalike, readHead } from '../../io/lookalikes.js';
import { fileError, lineError, quote } from '../../io/messages.js';
import { linesOf, type Passage } from '../../io/text/passages.js';
import { TextWindow } from '../../io/text/window.js';
import { unpacked } from '../../io/unpacking.js';
import type { DataRecord, Example, Objective } from './objective.js';
import { FINETUNE, type FinetuneOptions } from './options.js';

function recordOf(file: string, { text: json, line }: Passage): DataRecord {
  const fail: DataRecord['fail'] = (problem, code) => lineError(file, line, problem, code);
  let values: unknown;
  scanJson(json, file, `line ${line}`);
  try {
    values = JSON.parse(json);
  } catch {
    // It is refused below, with all else that is no object.
  }
  if (!isRecord(values))
    throw fail('is not a JSON object; JSON Lines has a whole one on each line, and no list around them');
  const keys = Object.keys(values).filter((key) => values[key] !== null);
  const get = (key: string): unknown =>
    values[keys.includes(key) ? key : (keys.find((each) => each.toLowerCase() === key) ?? key)] ?? undefined;
  const text = (key: string): string => {
    const value = get(key);
    if (typeof value === 'string' && value.trim() !== '') return value;
    throw fail(`${quote(key)} must be a text that is not blank, not ${show(value)}`);
  };
  return { keys, get, text, fail };
}

export class Examples {
  /** How many records were cut. */
  truncated = 0;
  /** Of all the tokens, by which a resumed run knows its data again. */
  checksum = 0;
  /** Each example is the length of its first list and then both lists, as int32. */
  readonly #tokens = new Spool('the tokens');
  readonly #starts = [0];

  get count(): number {
    return this.#starts.length - 1;
  }

  async add(data: Source, objective: Objective, options: FinetuneOptions): Promise<void> {
    const given = await openSource(FINETUNE, data, options);
    let source: ByteSource | undefined;
    try {
      await this.#addAll((source = await unpacked(given, false, { signal: options.signal })), objective, options);
    } finally {
      for (const each of new Set([source, given])) await each?.close?.();
    }
  }

  async at(index: number): Promise<Example> {
    const [start, end] = this.#starts.slice(index, index + 2);
    const [length, ...ids] = new Int32Array((await readBytes(this.#tokens, start, end - start)).buffer);
    return [ids.slice(0, length), ids.slice(length)];
  }

  close(): Promise<void> {
    return this.#tokens.close();
  }

  async #addAll(source: ByteSource, objective: Objective, { signal, onProgress }: FinetuneOptions): Promise<void> {
    checkNotLookalike(await readHead(source), source.name);
    let done = 0;
    const advance = (bytes: number): void =>
      onProgress?.({ stage: 'parse', file: source.name, done: (done += bytes), total: source.byteLength });
    const [window, before] = [new TextWindow(source, { signal, onProgress: advance }), this.count];
    for await (const lines of linesOf(window)) {
      const words: number[][] = [];
      for (const line of lines) {
        const { examples, isCut } = objective.examplesOf(recordOf(source.name, line));
        this.truncated += Number(isCut);
        for (const [first, second] of examples) {
          words.push([first.length, ...first, ...second]);
          this.#starts.push(this.#starts.at(-1)! + Int32Array.BYTES_PER_ELEMENT * words.at(-1)!.length);
        }
      }
      const bytes = new Uint8Array(Int32Array.from(words.flat()).buffer);
      this.checksum = crc32(bytes, this.checksum);
      await this.#tokens.append(bytes);
      await nextTurn();
      signal?.throwIfAborted();
    }
    if (this.count === before) throw fileError('INVALID_FILE', source.name, 'has no records');
  }
}
