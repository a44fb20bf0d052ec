/** Reads an index from a folder or a web server, and keeps the files open that its segments read from. */
import { DemitensorError } from '../../core/errors.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import { diskFor } from '../../io/bytes/disk.js';
import { openSource, type SourceOptions } from '../../io/bytes/source.js';
import { fileError } from '../../io/messages.js';
import type { TaskOptions } from '../../io/progress.js';
import { unlessAborted } from '../../io/waiting.js';
import type { IndexOptions } from '../options.js';
import { wholePart, withoutRows, type Part, type Segment, type StoredFile } from '../rows/segment.js';
import { checkAgreement, type Settings } from '../settings.js';
import { SummedSource, type Reading } from './checksum.js';
import { filesOf, MANIFEST, manifestText, readManifest, type ListedSegment, type Manifest } from './manifest.js';
import { readDeletions, readHeader, readSegment, type Header } from './segment-file.js';

/** A file of up to this size is kept in memory whole, and so need not stay open. */
export const MOST_HELD_BYTES = 1 << 20;

export interface Loaded {
  readonly manifest: Manifest;
  readonly parts: readonly Part[];
}

const isMissing = (error: unknown): boolean => error instanceof DemitensorError && error.code === 'FILE_NOT_FOUND';

export class Reader {
  /** What messages call the index. */
  readonly name: string;
  readonly #place: string | URL;
  readonly #web: SourceOptions;
  readonly #open = new Set<ByteSource>();

  /** The place is a folder's absolute path, or its http(s) URL. */
  constructor(place: string | URL, web: SourceOptions = {}) {
    this.name = typeof place === 'string' ? place : place.origin + place.pathname;
    this.#place = place;
    this.#web = web;
  }

  /** It stays open until `closeUnused` finds no segment that reads from it. */
  async open(name: string, signal?: AbortSignal): Promise<ByteSource> {
    const place = this.#place;
    const address = typeof place === 'string' ? diskFor(place).paths.join(place, name) : new URL(place);
    if (typeof address !== 'string') address.pathname = address.pathname.replace(/\/?$/, `/${name}`);
    const source = await openSource('VectorIndex.open', address, { ...this.#web, signal });
    this.#open.add(source);
    return source;
  }

  async closeUnused(inUse: readonly Part[]): Promise<void> {
    const needed = new Set(inUse.map(({ segment }) => segment.source));
    await Promise.all([...this.#open].filter((source) => !needed.has(source)).map((source) => this.#close(source)));
  }

  /** `undefined` if there is none. */
  async readManifest(signal?: AbortSignal): Promise<Manifest | undefined> {
    const source = await this.open(MANIFEST, signal).catch((error) =>
      isMissing(error) ? undefined : Promise.reject(error),
    );
    return source && unlessAborted(readManifest(source), signal).finally(() => this.#close(source));
  }

  noIndex(remedy = ''): Error {
    return fileError('FILE_NOT_FOUND', this.name, `has no index, since there is no ${MANIFEST}${remedy}`);
  }

  /** The last save, which must agree with the options. Segments among `known` are not read again. */
  async load(options: IndexOptions & TaskOptions, known: readonly Part[] = []): Promise<Loaded> {
    const parts = new Map(known.map((part) => [part.segment.file!.name, part]));
    let manifest = await this.readManifest(options.signal);
    for (;;) {
      if (!manifest) throw this.noIndex();
      checkAgreement(this.name, manifest.settings, options);
      try {
        await this.#loadParts(manifest, parts, options);
        return { manifest, parts: manifest.segments.map(({ name }) => parts.get(name)!) };
      } catch (error) {
        if (!isMissing(error)) throw error;
        // A writer may have saved meanwhile, and removed what it merged.
        const newer = await this.readManifest(options.signal);
        if (newer && manifestText(newer) === manifestText(manifest)) throw error;
        manifest = newer;
      }
    }
  }

  async #close(source: ByteSource): Promise<void> {
    if (this.#open.delete(source)) await source.close?.();
  }

  async #loadParts(manifest: Manifest, parts: Map<string, Part>, { signal, onProgress }: TaskOptions): Promise<void> {
    const known = new Set(
      [...parts.values()].flatMap(({ segment, deletions }) => [segment.file!.name, deletions?.name]),
    );
    const total = filesOf(manifest).reduce((sum, { name, bytes }) => sum + (known.has(name) ? 0 : bytes), 0);
    let done = 0;
    const reading = {
      signal,
      onBytes: (count: number) => onProgress?.({ stage: 'load', done: (done += count), total }),
    };
    // The smallest are the first that a writer merges away.
    for (const listed of manifest.segments.toSorted((a, b) => a.bytes - b.bytes)) {
      const { name, deleted } = listed;
      if (!parts.has(name)) parts.set(name, wholePart(await this.#readSegment(listed, manifest.settings, reading)));
      const { segment, deletions } = parts.get(name)!;
      if (deletions?.name === deleted?.name) continue;
      const rows = deleted
        ? (await this.#read(deleted, reading, false, (header) => readDeletions(header, segment))).value
        : [];
      parts.set(name, { ...withoutRows(wholePart(segment), rows), deletions: deleted });
    }
  }

  /** A server's files are read whole, so that a search makes no request. */
  async #readSegment({ name, bytes, crc32 }: ListedSegment, settings: Settings, reading: Reading): Promise<Segment> {
    const file = { name, bytes, crc32 };
    const isWhole = typeof this.#place !== 'string' || bytes <= MOST_HELD_BYTES;
    const { value, source } = await this.#read(file, reading, !isWhole, (header) =>
      readSegment(header, settings, isWhole),
    );
    return { ...value, file, source };
  }

  async #read<T>(
    file: StoredFile,
    reading: Reading,
    staysOpen: boolean,
    parse: (header: Header) => Promise<T>,
  ): Promise<{ value: T; source?: ByteSource }> {
    const source = await this.open(file.name, reading.signal);
    const damaged = (problem: string): Error =>
      fileError('INVALID_FILE', source.name, `is damaged: ${problem}; restore it from a copy, or make the index again`);
    if (source.byteLength !== file.bytes)
      throw damaged(`it has ${source.byteLength} bytes, and was saved with ${file.bytes}`);
    const summed = new SummedSource(source, reading);
    const parsing = readHeader(summed).then(parse);
    // Damage can make parsing fail in any way, so the checksum speaks first.
    await parsing.catch(() => {});
    if ((await summed.finish()) !== file.crc32) throw damaged('its checksum is not the one that it was saved with');
    if (!staysOpen) await this.#close(source);
    return { value: await parsing, source: staysOpen ? source : undefined };
  }
}
