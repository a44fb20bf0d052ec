/** Writes an index's folder. New files are synced before the manifest names them, and old ones removed after it has ceased to. */
import { diskFor, onDisk, syncFolder } from '../../io/bytes/disk.js';
import { lockFolder, type Lock } from '../../io/bytes/lock.js';
import { outputFor, PARTIAL_SUFFIX } from '../../io/bytes/sink.js';
import type { OutgoingTensor, Writable } from '../../io/format.js';
import { fileError } from '../../io/messages.js';
import type { TaskOptions } from '../../io/progress.js';
import { SAFETENSORS } from '../../io/registry.js';
import { writeFile, writeLayouts } from '../../io/writing.js';
import type { IndexOptions } from '../options.js';
import { joinedColumn, type Column, type ColumnStream } from '../rows/column.js';
import { liveRows, sizeOf, wholePart, type Part, type Segment, type StoredFile } from '../rows/segment.js';
import { readSettings, type Settings } from '../settings.js';
import { tallying } from './checksum.js';
import { filesOf, MANIFEST, manifestText, newFileName, OWN_FILE, type Manifest } from './manifest.js';
import { MOST_HELD_BYTES, type Reader } from './reader.js';
import { columnsIn, deletionTensors, readHeader, segmentTensors } from './segment-file.js';

const OPERATION = 'VectorIndex.open';

const namesIn = (manifest: Manifest): string[] => filesOf(manifest).map(({ name }) => name);

function isLeftOver(name: string): boolean {
  const stem = name.replace(PARTIAL_SUFFIX, '');
  return OWN_FILE.test(stem) || (stem === MANIFEST && stem !== name);
}

async function writeManifest(folder: string, text: string, signal?: AbortSignal): Promise<void> {
  const output = outputFor('save', diskFor(folder).paths.join(folder, MANIFEST), { replace: true });
  await writeLayouts([[output, [new TextEncoder().encode(text)]]], signal);
}

function makeFolder(folder: string): Promise<void> {
  const { fs, paths } = diskFor(folder);
  return onDisk('write', folder, async () => {
    const first = await fs.mkdir(folder, { recursive: true });
    if (first === undefined) return;
    // A new folder's name is in its parent, which must survive a power cut too.
    for (let made = folder; made.length >= first.length; made = paths.dirname(made))
      await syncFolder(paths.dirname(made));
  });
}

export class Writer {
  readonly settings: Settings;
  readonly #reader: Reader;
  readonly #lock: Lock;
  /** The index's own files that may be in the folder, but for the manifest. */
  readonly #files: Set<string>;
  /** Those that the manifest in the folder may name. After a failure it is not known which manifest that is. */
  #listed: Set<string>;
  #savedText?: string;

  private constructor(reader: Reader, lock: Lock, manifest: Manifest, files: readonly string[], model?: string) {
    this.settings = { ...manifest.settings, model: manifest.settings.model ?? model };
    this.#reader = reader;
    this.#lock = lock;
    this.#files = new Set(files);
    this.#listed = new Set(namesIn(manifest));
    this.#savedText = manifestText(manifest);
  }

  /** Takes the lock of the reader's folder, and reads the index there or else makes one. */
  static async open(
    reader: Reader,
    options: IndexOptions & TaskOptions,
  ): Promise<{ writer: Writer; parts: readonly Part[] }> {
    const { name: folder } = reader;
    const { signal } = options;
    function newSettings(): Settings {
      if (options.dimensions === undefined) throw reader.noIndex('; give dimensions to make one');
      return readSettings(OPERATION, options);
    }
    if (!(await reader.readManifest(signal))) {
      // Bad options leave no folder behind.
      newSettings();
      await makeFolder(folder);
    }
    const lock = await lockFolder(folder, signal, (owner) =>
      fileError('INDEX_LOCKED', folder, `is open for writing in ${owner}; close it there, or pass { readOnly: true }`),
    );
    try {
      const names = await onDisk('read', folder, () => diskFor(folder).fs.readdir(folder));
      if (!names.includes(MANIFEST)) {
        if (names.some((name) => OWN_FILE.test(name)))
          throw fileError(
            'INVALID_FILE',
            folder,
            `has segments but has lost its ${MANIFEST}; restore that, or use another folder`,
          );
        await writeManifest(folder, manifestText({ settings: newSettings(), segments: [] }), signal);
      }
      const { manifest, parts } = await reader.load(options);
      const writer = new Writer(reader, lock, manifest, names.filter(isLeftOver), options.model);
      await writer.removeUnused(parts);
      return { writer, parts };
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  /** Writes a segment, whose columns are from then on read from its file. */
  async spill(draft: Segment<ColumnStream>, signal?: AbortSignal): Promise<Segment> {
    return this.#readingFrom(await this.#write('segment', segmentTensors(this.settings, draft), signal), draft);
  }

  /** Makes these the parts that the folder opens with. It gives the same, each with its files. */
  async save(parts: readonly Part[], { signal, onProgress }: TaskOptions): Promise<Part[]> {
    const total = sizeOf(parts.filter(({ segment }) => !segment.file));
    const saved: Part[] = [];
    let done = 0;
    for (const part of parts) {
      let { segment, deletions } = part;
      if (!segment.file) {
        segment = await this.#written(segment, signal);
        onProgress?.({ stage: 'rows', done: (done += part.size), total });
      }
      if (part.live) deletions ??= await this.#write('deleted', deletionTensors(part), signal);
      saved.push({ ...part, segment, deletions });
    }
    const segments = saved.map(({ segment, deletions }) => ({ ...segment.file!, deleted: deletions }));
    await this.#commit({ settings: this.settings, segments }, signal);
    return saved;
  }

  /** A file that cannot be removed costs only room, and is tried again the next time. */
  async removeUnused(inUse: readonly Part[]): Promise<void> {
    const needed = new Set(inUse.flatMap(({ segment, deletions }) => [segment.file?.name, deletions?.name]));
    const unused = [...this.#files].filter((name) => !needed.has(name) && !this.#listed.has(name));
    if (unused.length === 0) return;
    const remove = (name: string): Promise<boolean> =>
      diskFor(name)
        .fs.rm(this.#pathOf(name), { force: true })
        .then(() => this.#files.delete(name));
    await this.#checkLock().then(
      () => Promise.allSettled(unused.map(remove)),
      () => {},
    );
  }

  close(): Promise<void> {
    return this.#lock.release();
  }

  async #checkLock(): Promise<void> {
    if (await this.#lock.isKept()) return;
    const problem = "this writer's lock has been removed, so another may have the index; close it with { save: false }";
    throw fileError('INDEX_LOCKED', this.#reader.name, problem);
  }

  #pathOf(name: string): string {
    return diskFor(name).paths.join(this.#reader.name, name);
  }

  async #write(kind: 'segment' | 'deleted', tensors: OutgoingTensor[], signal?: AbortSignal): Promise<StoredFile> {
    const file = { name: newFileName(kind), bytes: 0, crc32: 0 };
    const output = tallying(outputFor('save', this.#pathOf(file.name), { replace: false }), file);
    this.#files.add(file.name);
    await writeFile(output, tensors, { format: SAFETENSORS as Writable, options: {}, metadata: {}, signal });
    return file;
  }

  async #readingFrom(file: StoredFile, draft: Segment<ColumnStream>): Promise<Segment> {
    const source = await this.#reader.open(file.name);
    const { codes, ids } = draft;
    return { codes, ids, ...columnsIn(await readHeader(source), this.settings, draft), file, source };
  }

  async #written(segment: Segment, signal?: AbortSignal): Promise<Segment> {
    const { data, finer } = segment;
    const rows = liveRows(wholePart(segment));
    const streamOf = (column: Column): ColumnStream => joinedColumn([{ column, rows }], column.layout, signal);
    const draft = { ...segment, data: streamOf(data), finer: finer && { ...finer, values: streamOf(finer.values) } };
    const file = await this.#write('segment', segmentTensors(this.settings, draft), signal);
    return file.bytes <= MOST_HELD_BYTES ? { ...segment, file } : this.#readingFrom(file, draft);
  }

  async #commit(manifest: Manifest, signal?: AbortSignal): Promise<void> {
    const text = manifestText(manifest);
    if (text === this.#savedText) return;
    await this.#checkLock();
    for (const name of namesIn(manifest)) this.#listed.add(name);
    this.#savedText = undefined;
    await writeManifest(this.#reader.name, text, signal);
    this.#listed = new Set(namesIn(manifest));
    this.#savedText = text;
  }
}
