/** The members of a zip archive as sources. */
import { Reader, ZipReader, type FileEntry } from '@zip.js/zip.js/lib/zip-core-custom.js';
import { Inflate } from 'fflate';
import { DemitensorError, messageOf } from '../../core/errors.js';
import { crc32 } from '../bytes/crc32.js';
import { PieceReader } from '../bytes/pieces.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { fileError, quote } from '../messages.js';

export const MOST_MEMBERS = 100_000;
const MOST_DIRECTORY_BYTES = 100_000_000;
/** Deflate can do no better, so a size that claims more is false. */
const MOST_INFLATION = 1032;
const MOST_INFLATED_BYTES = 2 ** 36;
const [STORED, DEFLATED] = [0, 8];
/** At the most, this inflates to 34 MB. */
const DEFLATED_BYTES = 1 << 15;
const HEADER_BYTES = 1 << 10;
const SUMMED_BYTES = 1 << 20;

async function unzipping<T>(file: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    if (cause instanceof DemitensorError) throw cause;
    throw fileError('INVALID_FILE', file, `is a damaged or truncated zip archive (${messageOf(cause)})`, { cause });
  }
}

class SourceReader extends Reader<ByteSource> {
  readonly #source: ByteSource;

  constructor(source: ByteSource) {
    super(source);
    this.#source = source;
    this.size = source.byteLength;
  }

  override async readUint8Array(position: number, asked: number): Promise<Uint8Array> {
    const length = position < 0 ? 0 : Math.max(Math.min(asked, this.size - position), 0);
    if (length > MOST_DIRECTORY_BYTES) {
      throw fileError(
        'TOO_LARGE',
        this.#source.name,
        `has a directory over the limit of ${MOST_DIRECTORY_BYTES} bytes`,
      );
    }
    return length > 0 ? readBytes(this.#source, position, length) : new Uint8Array(0);
  }
}

/** Not by the zip library, whose streams on Node 20 leave a rejection unhandled if they fail as they are dropped. */
async function* inflated(archive: ByteSource, start: number, length: number): AsyncGenerator<Uint8Array> {
  const chunks: Uint8Array[] = [];
  const inflater = new Inflate((chunk) => chunks.push(chunk));
  const pieces = new PieceReader(archive, start, start + length);
  // The first piece is small, since it may be only the header that is wanted.
  for (let size = HEADER_BYTES; pieces.left > 0; size = DEFLATED_BYTES) {
    inflater.push(await pieces.take(Math.min(size, pieces.left)), pieces.left === 0);
    yield* chunks.splice(0);
  }
}

/** Reads chunks forward. Going back starts them again. */
function inOrder(name: string, byteLength: number, restart: () => AsyncIterator<Uint8Array>): ByteSource {
  let cursor: { chunks: AsyncIterator<Uint8Array>; chunk: Uint8Array; start: number } | undefined;
  let turn = Promise.resolve();
  const close = async (): Promise<void> => (cursor = undefined);
  async function read(target: Uint8Array, position: number): Promise<void> {
    if (!cursor || position < cursor.start) cursor = { chunks: restart(), chunk: new Uint8Array(0), start: 0 };
    const at = cursor;
    for (let done = 0; done < target.length;) {
      const part = at.chunk.subarray(position + done - at.start, position + target.length - at.start);
      target.set(part, done);
      if ((done += part.length) === target.length) break;
      const next = await at.chunks.next();
      if (next.done) throw fileError('INVALID_FILE', name, 'is damaged: it inflates to less than its declared size');
      [at.start, at.chunk] = [at.start + at.chunk.length, next.value];
    }
    if (position + target.length === byteLength) await close();
  }
  return {
    name,
    byteLength,
    readInto(target, position) {
      const reading = turn.then(() => unzipping(name, read(target, position)));
      turn = reading.catch(close);
      return reading;
    },
    close,
  };
}

/** Checks the CRC once as much has been read as the member has. What came out of order is read again for that. */
function checked(member: ByteSource, expected: number | undefined): ByteSource {
  let [given, covered, crc] = [0, 0, 0];
  async function read(target: Uint8Array, position: number): Promise<void> {
    await member.readInto(target, position);
    if (position > covered || covered >= position + target.length) return;
    crc = crc32(target.subarray(covered - position), crc);
    covered = position + target.length;
  }
  return {
    ...member,
    async readInto(target, position) {
      await read(target, position);
      given += target.length;
      while (given >= member.byteLength && covered < member.byteLength)
        await read(new Uint8Array(Math.min(SUMMED_BYTES, member.byteLength - covered)), covered);
      if (covered === member.byteLength && crc !== expected) {
        throw fileError('INVALID_FILE', member.name, 'is damaged: its checksum does not match');
      }
    },
  };
}

export interface Member {
  readonly path: string;
  readonly compressed: boolean;
  /** Closing it frees its inflater, and it can still be read afterwards. */
  open(): Promise<ByteSource>;
}

async function openMember(archive: ByteSource, entry: FileEntry): Promise<ByteSource> {
  const { filename, compressionMethod: method, compressedSize, uncompressedSize: byteLength } = entry;
  const name = `${archive.name}: ${quote(filename)}`;
  if (entry.encrypted || (method !== STORED && method !== DEFLATED)) {
    const problem = entry.encrypted ? 'is encrypted' : `is compressed by method ${method}, not deflate`;
    throw fileError('UNSUPPORTED_FORMAT', name, `${problem}; unpack the archive, and read its .npy files`);
  }
  if (method === STORED ? byteLength !== compressedSize : byteLength > MOST_INFLATION * compressedSize) {
    throw fileError('INVALID_FILE', name, `declares ${byteLength} bytes, which ${compressedSize} cannot hold`);
  }
  if (method === DEFLATED && byteLength > MOST_INFLATED_BYTES) {
    throw fileError('TOO_LARGE', name, `inflates to ${byteLength} bytes, over the limit of ${MOST_INFLATED_BYTES}`);
  }
  // This finds where the data starts, and that it lies inside the archive and apart from the other members'.
  await unzipping(name, entry.getData(new WritableStream(), { checkOverlappingEntryOnly: true }));
  const start = entry.localDirectory!.dataOffset;
  const member: ByteSource =
    method === STORED
      ? { name, byteLength, readInto: (target, position) => archive.readInto(target, start + position) }
      : inOrder(name, byteLength, () => inflated(archive, start, compressedSize));
  return checked(member, entry.crc32);
}

export function listMembers(archive: ByteSource): Promise<Member[]> {
  // Names never become paths, so any will do.
  const zip = new ZipReader(new SourceReader(archive), { useWebWorkers: false, filenameValidation: 'tolerant' });
  async function list(): Promise<Member[]> {
    const members: Member[] = [];
    // The directory states its count, so there is no need to read it all before refusing.
    let stated = 0;
    const onprogress = (_done: number, total: number): undefined => void (stated = total);
    for await (const entry of zip.getEntriesGenerator({ onprogress })) {
      if (stated > MOST_MEMBERS)
        throw fileError('TOO_LARGE', archive.name, `has more than the limit of ${MOST_MEMBERS} members`);
      if (entry.directory) continue;
      const compressed = entry.compressionMethod !== STORED;
      members.push({ path: entry.filename, compressed, open: () => openMember(archive, entry) });
    }
    return members;
  }
  return unzipping(archive.name, list());
}
