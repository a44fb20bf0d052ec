/** Reads that follow each other in a file. They share requests, which grow longer as the run does. */
import type { Body } from './bodies.js';
import type { RemoteFile } from './remote-file.js';
import { TransientError } from './retrying.js';

/** Headers are read in small steps, so no request asks for less than this. */
export const BLOCK_BYTES = 1 << 16;
/** Readers step back a little, so this much of what has been read is kept. */
const KEPT_BYTES = 2 * BLOCK_BYTES;
/** A longer gap between two reads costs more to download than a request does. */
const LONGEST_GAP = 1 << 22;
/** A request asks for so many times what the run has read. The connection holds back what is not read yet. */
const GROWTH = 8;
/** A download that brought this much before it broke off resumes at once, and uses up no retry. */
const LEAST_PROGRESS = 1 << 12;
/** A reply that nobody reads gives up its connection, of which a browser has only six for each server. */
const IDLE_MILLISECONDS = 5000;

export class Run {
  readonly #file: RemoteFile;
  readonly #start: number;
  /** Where the reads that have been taken on end. */
  #claimed: number;
  #waiting = 0;
  #queue: Promise<unknown> = Promise.resolve();
  #position: number;
  /** The bytes just before `#position`. */
  #kept = new Uint8Array(0);
  #body?: Body;
  #idleTimer?: ReturnType<typeof setTimeout>;

  constructor(file: RemoteFile, start: number, body?: Body) {
    this.#file = file;
    this.#start = this.#claimed = this.#position = start;
    this.#body = body;
  }

  get busy(): boolean {
    return this.#waiting > 0;
  }

  continuesAt(position: number): boolean {
    const gap = Math.min(Math.max((this.#claimed - this.#start) / 4, BLOCK_BYTES), LONGEST_GAP);
    return position >= Math.max(this.#start, this.#claimed - BLOCK_BYTES) && position <= this.#claimed + gap;
  }

  readInto(target: Uint8Array, position: number): Promise<void> {
    clearTimeout(this.#idleTimer);
    this.#claimed = Math.max(this.#claimed, position + target.length);
    this.#waiting++;
    const reading = this.#queue
      .then(() => this.#read(target, position))
      .finally(() => {
        if (--this.#waiting > 0 || !this.#body) return;
        this.#idleTimer = setTimeout(() => this.release(), IDLE_MILLISECONDS);
        (this.#idleTimer as Partial<NodeJS.Timeout>).unref?.();
      });
    this.#queue = reading.catch(() => this.#moveTo(position));
    return reading;
  }

  /** Gives up the connection. A later read makes a new request. */
  release(): void {
    clearTimeout(this.#idleTimer);
    this.#body?.cancel();
    this.#body = undefined;
  }

  #moveTo(position: number): void {
    this.release();
    this.#position = position;
    this.#kept = new Uint8Array(0);
  }

  async #read(target: Uint8Array, position: number): Promise<void> {
    const gap = position - this.#position;
    const onItsWay = (this.#body?.end ?? this.#position) - this.#position;
    if (gap < -this.#kept.length || gap > Math.min(onItsWay, LONGEST_GAP)) this.#moveTo(position);
    else if (gap > 0) await this.#receive(new Uint8Array(gap));

    const known = this.#kept.subarray(this.#kept.length + position - this.#position).subarray(0, target.length);
    target.set(known);
    const rest = target.subarray(known.length);
    if (rest.length >= BLOCK_BYTES) return this.#receive(rest);
    if (rest.length === 0) return;
    const block = new Uint8Array(Math.min(BLOCK_BYTES, this.#file.byteLength - this.#position));
    await this.#receive(block);
    rest.set(block.subarray(0, rest.length));
  }

  /** Fills `target` with the next bytes, resuming wherever a download breaks off. */
  async #receive(target: Uint8Array): Promise<void> {
    const start = this.#position;
    while (this.#position < start + target.length) {
      await this.#file.client.retrying(() => this.#advance(target.subarray(this.#position - start)));
    }
    const older = this.#kept.subarray(Math.max(this.#kept.length + target.length - KEPT_BYTES, 0));
    const newer = target.subarray(-KEPT_BYTES);
    this.#kept = new Uint8Array(older.length + newer.length);
    this.#kept.set(older);
    this.#kept.set(newer, older.length);
  }

  /** Reads as much as one reply gives. */
  async #advance(target: Uint8Array): Promise<void> {
    const start = this.#position;
    // Every file's first block is read, so that is no sign that more will be.
    const ahead = GROWTH * (start - Math.max(this.#start, BLOCK_BYTES));
    const end = Math.min(start + Math.max(target.length, ahead), this.#file.byteLength);
    let done = 0;
    try {
      const body = (this.#body ??= await this.#file.open(start, end));
      while (done < target.length && body.position < body.end) done += await body.read(target.subarray(done));
      if (body.position === body.end) this.release();
    } catch (error) {
      this.release();
      if (!(error instanceof TransientError) || done < LEAST_PROGRESS) throw error;
    } finally {
      this.#file.saw(target.subarray(0, done), start);
      this.#position += done;
    }
  }
}
