/**
 * Keeps generated machine code on disk, since generating a model's kernels takes most of its first call. Nothing depends
 * on it: whatever cannot be read, trusted or written is generated as usual.
 */
import type { Stats } from 'node:fs';
import { environment, nodeProcess } from '../../core/host.js';
import type { MachineCode } from './lower.js';

/** The build defines it. Sources that run as they are have none, and no cache, since they change under the same version. */
declare const HASH_OF_SOURCES: string | undefined;

/** Past this, the older half goes. A kernel takes a few kilobytes. */
const MOST_FILES = 4096;
/** A file is a SHA-256 of the key and of the rest, the entry in 4 bytes, and the code. */
const [DIGEST_BYTES, HEADER_BYTES] = [32, 36];
const FILE_NAME = /^[0-9a-f]{64}\.kernel/;

function folderOf(): string | undefined {
  const asked = environment('DEMITENSOR_CACHE');
  // Node cannot tell who may write to a folder on Windows, so only the user's own profile is trusted there.
  const profile = environment('LOCALAPPDATA');
  if (nodeProcess!.platform === 'win32') return profile && !asked ? `${profile}/demitensor/kernels` : undefined;
  if (asked) return asked.toLowerCase() === 'off' ? undefined : asked;
  const home = environment('HOME');
  const caches = environment('XDG_CACHE_HOME') || (home && `${home}/.cache`);
  return caches ? `${caches}/demitensor/kernels` : undefined;
}

/** Code that another user could have written must never run. */
function isPrivate({ uid, mode }: Stats): boolean {
  return nodeProcess!.platform === 'win32' || (uid === nodeProcess!.geteuid!() && (mode & 0o022) === 0);
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export class DiskCache {
  readonly #fs = nodeProcess!.getBuiltinModule('node:fs');
  readonly #crypto = nodeProcess!.getBuiltinModule('node:crypto');
  #files?: number;

  static open(): DiskCache | undefined {
    const folder = folderOf();
    if (typeof HASH_OF_SOURCES === 'undefined' || !folder) return undefined;
    return attempt(() => {
      const { mkdirSync, realpathSync, statSync } = nodeProcess!.getBuiltinModule('node:fs');
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      return isPrivate(statSync(folder)) ? new DiskCache(realpathSync(folder), HASH_OF_SOURCES) : undefined;
    });
  }

  private constructor(
    private readonly folder: string,
    private readonly version: string,
  ) {}

  /** `name` says all that the code depends on, apart from this package's version. */
  get(name: string, generate: () => MachineCode): MachineCode {
    const key = this.#digest(this.version, name).toString('hex');
    const stored = attempt(() => this.#read(key));
    if (stored) return stored;
    const code = generate();
    attempt(() => this.#write(key, code));
    return code;
  }

  #read(key: string): MachineCode | undefined {
    const fs = this.#fs;
    const file = fs.openSync(
      `${this.folder}/${key}.kernel`,
      fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK,
    );
    try {
      // The open file is what is checked, so that none can be swapped in meanwhile.
      if (!isPrivate(fs.fstatSync(file))) return undefined;
      const bytes = fs.readFileSync(file);
      if (!this.#digest(key, bytes.subarray(DIGEST_BYTES)).equals(bytes.subarray(0, DIGEST_BYTES))) return undefined;
      return { entry: bytes.readUInt32LE(DIGEST_BYTES), bytes: bytes.subarray(HEADER_BYTES) };
    } finally {
      fs.closeSync(file);
    }
  }

  #write(key: string, { bytes, entry }: MachineCode): void {
    this.#makeRoom();
    const contents = Buffer.concat([Buffer.alloc(HEADER_BYTES), bytes]);
    contents.writeUInt32LE(entry, DIGEST_BYTES);
    contents.set(this.#digest(key, contents.subarray(DIGEST_BYTES)));
    const path = `${this.folder}/${key}.kernel`;
    const partial = `${path}.${this.#crypto.randomUUID()}`;
    try {
      this.#fs.writeFileSync(partial, contents, { flag: 'wx', mode: 0o600 });
      this.#fs.renameSync(partial, path);
    } finally {
      this.#fs.rmSync(partial, { force: true });
    }
  }

  #makeRoom(): void {
    if (this.#files !== undefined && this.#files++ < MOST_FILES) return;
    const paths = this.#fs
      .readdirSync(this.folder)
      .filter((name) => FILE_NAME.test(name))
      .map((name) => `${this.folder}/${name}`);
    this.#files = paths.length < MOST_FILES ? paths.length : MOST_FILES / 2;
    if (paths.length < MOST_FILES) return;
    const dated = paths.map((path) => ({
      path,
      time: this.#fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0,
    }));
    for (const { path } of dated.sort((a, b) => b.time - a.time).slice(this.#files))
      this.#fs.rmSync(path, { force: true });
  }

  #digest(text: string, more: string | Uint8Array): Buffer {
    return this.#crypto.createHash('sha256').update(text).update(more).digest();
  }
}
