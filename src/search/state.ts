/** An open index's parts, and the order of the calls on them: writes take turns, and reads wait for nothing. */
import { DemitensorError } from '../core/errors.js';
import type { TaskOptions } from '../io/progress.js';
import { inBackground } from '../io/waiting.js';
import { sizeOf, type Part } from './rows/segment.js';
import type { Settings } from './settings.js';
import type { Reader } from './storage/reader.js';
import type { Writer } from './storage/writer.js';
import type { Update } from './updating.js';

export type Change = (update: Update, parts: readonly Part[]) => Promise<readonly Part[]>;

export class State {
  readonly settings: Settings;
  /** An index in memory has neither, and a read-only one no writer. */
  readonly reader?: Reader;
  readonly writer?: Writer;
  size: number;
  #parts: readonly Part[];
  /** The reads under way, each with the parts that it began with. */
  readonly #reads = new Map<Promise<unknown>, readonly Part[]>();
  #lastTurn: Promise<unknown> = Promise.resolve();
  #closing?: Promise<void>;

  constructor(settings: Settings, parts: readonly Part[], reader?: Reader, writer?: Writer) {
    [this.settings, this.#parts, this.size, this.reader, this.writer] = [
      settings,
      parts,
      sizeOf(parts),
      reader,
      writer,
    ];
  }

  /** As the last write that has ended left them. */
  parts(operation: string): readonly Part[] {
    if (!this.#closing) return this.#parts;
    throw new DemitensorError('FILE_CLOSED', `${operation}: the index cannot be used after close()`);
  }

  /** The files of the parts stay open until the work has ended. */
  read<T>(operation: string, work: (parts: readonly Part[]) => Promise<T>): Promise<T> {
    const parts = this.parts(operation);
    const reading: Promise<T> = work(parts).finally(() => {
      this.#reads.delete(reading);
      if (parts !== this.#parts) void inBackground(this.#inTurn(() => this.#sweep()));
    });
    this.#reads.set(reading, parts);
    return reading;
  }

  /** Replaces the parts with what the change gives, if it does not fail. */
  write(operation: string, task: TaskOptions, change: Change): Promise<void> {
    this.parts(operation);
    return this.#inTurn(() => this.#apply(task, change));
  }

  /** If the last change fails, the index stays open. */
  close(task: TaskOptions, lastChange?: Change): Promise<void> {
    return (this.#closing ??= this.#inTurn(async () => {
      try {
        if (lastChange) await this.#apply(task, lastChange);
      } catch (error) {
        this.#closing = undefined;
        throw error;
      }
      await Promise.allSettled(this.#reads.keys());
      this.#parts = [];
      await this.#sweep().finally(() => this.writer?.close());
    }));
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#lastTurn.then(work);
    this.#lastTurn = turn.catch(() => {});
    return turn;
  }

  async #apply({ signal, onProgress }: TaskOptions, change: Change): Promise<void> {
    const { settings, writer } = this;
    try {
      signal?.throwIfAborted();
      this.#parts = await change(
        { settings, writer, signal, onProgress, sweep: (next) => this.#sweep(next) },
        this.#parts,
      );
      this.size = sizeOf(this.#parts);
    } finally {
      await this.#sweep();
    }
  }

  /** Only in a turn, since a write under way has files that no list of parts shows yet. */
  async #sweep(next: readonly Part[] = []): Promise<void> {
    if (!this.reader) return;
    const kept = [...this.#parts, ...next];
    await this.reader.closeUnused([...kept, ...[...this.#reads.values()].flat()]);
    // A file that is open can still be read once it has been removed.
    await this.writer?.removeUnused(kept);
  }
}
