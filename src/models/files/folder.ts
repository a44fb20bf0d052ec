/** The files of a model, wherever they are. */
import { DemitensorError } from '../../core/errors.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { readBytes } from '../../io/bytes/source.js';
import { decodeUtf8, isRecord, parseWithNonFinite } from '../../io/json.js';
import { fileError, quote } from '../../io/messages.js';
import { Settings } from '../settings.js';

/** A tokenizer's file may have tens of megabytes. Far more could exhaust the heap, which ends the process. */
const MOST_TEXT_BYTES = 1 << 27;

const isMissing = (error: unknown): boolean => error instanceof DemitensorError && error.code === 'FILE_NOT_FOUND';

export function unlessMissing(error: unknown): undefined {
  if (isMissing(error)) return undefined;
  throw error;
}

/** Names come from a model's own files and from servers, so one that could lead out of its folder is refused. */
export function checkRelative(owner: string, name: string): string {
  const isPlain = (step: string): boolean => !/^[. ]*$|[\\:\p{Cc}]/u.test(step);
  if (name.split('/').every(isPlain)) return name;
  throw fileError('INVALID_FILE', owner, `${quote(name)} is not a name inside the model's folder`);
}

export class Folder {
  /** `fetchFile` takes a checked name, and rejects with `FILE_NOT_FOUND` where there is no such file. */
  constructor(
    readonly name: string,
    private readonly fetchFile: (name: string) => Promise<ByteSource>,
  ) {}

  within(path: string): Folder {
    if (path === '') return this;
    checkRelative(this.name, path);
    return new Folder(`${this.name}/${path}`, (name) => this.fetchFile(`${path}/${name}`));
  }

  async open(name: string): Promise<ByteSource> {
    const source = await this.fetchFile(checkRelative(this.name, name));
    const beside = name.slice(0, name.lastIndexOf('/') + 1);
    return {
      name: source.name,
      byteLength: source.byteLength,
      readInto: (target, position) => source.readInto(target, position),
      close: async () => source.close?.(),
      openSibling: (other) => this.open(beside + other),
    };
  }

  /** Absent if there is no such file. */
  async text(name: string): Promise<string | undefined> {
    const source = await this.open(name).catch(unlessMissing);
    if (!source) return undefined;
    try {
      if (source.byteLength > MOST_TEXT_BYTES)
        throw fileError('TOO_LARGE', source.name, `has more than the limit of ${MOST_TEXT_BYTES} bytes`);
      return decodeUtf8(await readBytes(source, 0, source.byteLength), source.name, 'it');
    } finally {
      await source.close!();
    }
  }

  async json(name: string): Promise<unknown> {
    const text = await this.text(name);
    try {
      return text === undefined ? undefined : parseWithNonFinite(text);
    } catch (cause) {
      throw fileError('INVALID_FILE', this.pathOf(name), 'is not valid JSON', { cause });
    }
  }

  /** A file that is absent has no settings, unless it `isNeeded`. */
  async settings(name: string, isNeeded = false): Promise<Settings> {
    const values = (await this.json(name)) ?? (isNeeded ? undefined : {});
    if (values === undefined) throw fileError('FILE_NOT_FOUND', this.name, `has no ${name}`);
    if (!isRecord(values)) throw fileError('INVALID_FILE', this.pathOf(name), 'is not a JSON object');
    return new Settings(this.pathOf(name), values);
  }

  pathOf(name: string): string {
    return `${this.name}/${name}`;
  }
}
