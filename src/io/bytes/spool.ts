/** Bytes that arrive once and in order, kept so that they can be read at any position. */
import type { FileHandle } from 'node:fs/promises';
import { nodeProcess } from '../../core/host.js';
import { diskFor, onDisk, readFully, writeFully } from './disk.js';
import type { ByteSource } from './byte-source.js';

const BLOCK_BYTES = 1 << 16;
/** Past this, Node moves them to a temporary file. */
const MOST_IN_MEMORY = 1 << 24;

export class Spool implements ByteSource {
  readonly name: string;
  byteLength = 0;
  #blocks: Uint8Array[] = [];
  #file?: { handle: FileHandle; label: string };

  constructor(name: string) {
    this.name = name;
  }

  static async of(name: string, chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Spool> {
    const spool = new Spool(name);
    try {
      for await (const chunk of chunks) await spool.append(chunk);
      return spool;
    } catch (error) {
      await spool.close();
      throw error;
    }
  }

  /** One call at a time. The bytes are free for reuse once it settles. */
  async append(bytes: Uint8Array): Promise<void> {
    if (!this.#file && nodeProcess && this.byteLength + bytes.length > MOST_IN_MEMORY) await this.#moveToDisk();
    while (!this.#file && this.#blocks.length * BLOCK_BYTES < this.byteLength + bytes.length)
      this.#blocks.push(new Uint8Array(BLOCK_BYTES));
    await this.overwrite(bytes, this.byteLength);
    this.byteLength += bytes.length;
  }

  async overwrite(bytes: Uint8Array, position: number): Promise<void> {
    if (this.#file) return writeFully(this.#file.handle, this.#file.label, bytes, position);
    for (const [part, done] of this.#parts(position, bytes.length)) part.set(bytes.subarray(done, done + part.length));
  }

  async readInto(target: Uint8Array, position: number): Promise<void> {
    if (this.#file) return readFully(this.#file.handle, this.#file.label, target, position);
    for (const [part, done] of this.#parts(position, target.length)) target.set(part, done);
  }

  async close(): Promise<void> {
    this.#blocks = [];
    await this.#file?.handle.close();
  }

  /** The memory of a range, each part with its distance from the range's start. */
  *#parts(position: number, length: number): Generator<[Uint8Array, number]> {
    for (let done = 0; done < length;) {
      const start = (position + done) % BLOCK_BYTES;
      const part = this.#blocks[Math.floor((position + done) / BLOCK_BYTES)].subarray(start, start + length - done);
      yield [part, done];
      done += part.length;
    }
  }

  async #moveToDisk(): Promise<void> {
    const { fs, paths } = diskFor(this.name);
    const folder = nodeProcess!.getBuiltinModule('node:os').tmpdir();
    const path = paths.join(folder, `demitensor-${crypto.randomUUID()}`);
    const label = `a temporary file for ${this.name} in ${folder} (${nodeProcess!.platform === 'win32' ? 'TEMP' : 'TMPDIR'})`;
    const handle = await onDisk('write', label, () => fs.open(path, 'wx+', 0o600));
    this.#file = { handle, label };
    // With no name, it goes when the process does, however that ends.
    await onDisk('write', label, () => fs.unlink(path));
    for (const [part] of this.#parts(0, this.byteLength)) await writeFully(handle, label, part);
    this.#blocks = [];
  }
}
