/** Decodes a column a page at a time, since pyarrow's row groups have a million rows, which may be gigabytes. */
import type { ColumnMetaData, Compressors, PageHeader, ParquetParsers, SchemaTree } from 'hyparquet';
import { decompressBrotli, decompressLz4, decompressLz4Raw } from 'hyparquet-compressors';
import { parquetHeader, readPage } from 'hyparquet/src/column.js';
import { convert, DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import { decompressPage } from 'hyparquet/src/datapage.js';
import { FLOAT16, FLOAT32 } from '../../formats/dtypes.js';
import { fromBytes } from '../../tensor/assembling.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { crc32 } from '../bytes/crc32.js';
import { fromGzip, fromZstd } from '../columnar/frames.js';
import { damaged, strictText } from '../columnar/table.js';
import { fileError, quote } from '../messages.js';
import { checkPage } from './runs.js';
import { decoderElement } from './schema.js';

const HEADER_BYTES = 1 << 16;
const MOST_PAGE_BYTES = 1 << 28;
/** In a page or a row. A string, or a half, takes an object of its own while it is decoded. */
export const [MOST_NUMBERS, MOST_STRINGS] = [1 << 25, 1 << 23];

/** Snappy is hyparquet's own. */
const COMPRESSORS: Compressors = {
  GZIP: fromGzip,
  BROTLI: decompressBrotli,
  LZ4: decompressLz4,
  LZ4_RAW: decompressLz4Raw,
  ZSTD: fromZstd,
};

const asStored = (value: unknown): unknown => value;

/** A `Date` would lose the microseconds, and the usual decoder would replace bytes that are not UTF-8. */
export const PARSERS: ParquetParsers = {
  ...DEFAULT_PARSERS,
  stringFromBytes: (bytes) => bytes && strictText(bytes),
  dateFromDays: asStored,
  timestampFromMilliseconds: asStored,
  timestampFromMicroseconds: asStored,
  timestampFromNanoseconds: asStored,
};

export type Page = ReturnType<typeof readPage>;

/** The checksum is of the page as it is stored. Version 2 leaves its levels as they are. */
function unpacked(stored: Uint8Array, header: PageHeader, codec: ColumnMetaData['codec']): Uint8Array {
  if (header.crc !== undefined && crc32(stored) !== header.crc >>> 0) throw new Error('its checksum does not match');
  const second = header.data_page_header_v2;
  const levels = second ? second.repetition_levels_byte_length + second.definition_levels_byte_length : 0;
  const length = header.uncompressed_page_size - levels;
  if (codec === 'UNCOMPRESSED' || second?.is_compressed === false) return stored;
  if (length === 0) return stored.subarray(0, levels);
  return joined(stored.subarray(0, levels), decompressPage(stored.subarray(levels), length, codec, COMPRESSORS));
}

function joined(levels: Uint8Array, values: Uint8Array): Uint8Array {
  if (levels.length === 0) return values;
  const page = new Uint8Array(levels.length + values.length);
  page.set(levels);
  page.set(values, levels.length);
  return page;
}

/** hyparquet makes an object of each half, so a page of plain ones is given to it as a page of floats. */
function widened(page: Uint8Array, start: number): Uint8Array {
  const halves = fromBytes(page.subarray(start, page.length - ((page.length - start) % 2)), { dtype: FLOAT16.name });
  return joined(page.subarray(0, start), halves.to(FLOAT32.name).toBytes());
}

/** `schemaPath` leads from the root to the chunk's leaf. `group` is for messages. */
export async function* pagesOf(
  source: ByteSource,
  chunk: ColumnMetaData,
  schemaPath: SchemaTree[],
  group: number,
): AsyncGenerator<Page> {
  const { type, codec, path_in_schema: pathInSchema } = chunk;
  const subject = `column ${quote(pathInSchema[0])}`;
  if (codec === 'LZO')
    throw fileError('UNSUPPORTED_FORMAT', source.name, `${subject} is compressed with LZO, which is not read`);
  const element = decoderElement(schemaPath.at(-1)!.element);
  const decoder = {
    type,
    codec: 'UNCOMPRESSED' as const,
    pathInSchema,
    element,
    schemaPath,
    parsers: PARSERS,
    utf8: false,
  };
  const floats = { ...decoder, type: 'FLOAT' as const, element: { name: element.name } };
  let position = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  const end = position + Number(chunk.total_compressed_size);
  if (!(position >= 0 && end <= source.byteLength)) throw new Error('it lies outside the file');

  let ahead = new Uint8Array(0);
  /** Each byte is read once and in order, which suits a web server. */
  async function readAhead(length: number): Promise<{ view: DataView; offset: number }> {
    const wanted = Math.min(length, end - position);
    if (ahead.length < wanted) {
      const longer = new Uint8Array(wanted);
      longer.set(ahead);
      await source.readInto(longer.subarray(ahead.length), position + ahead.length);
      ahead = longer;
    }
    return { view: new DataView(ahead.buffer, ahead.byteOffset, ahead.length), offset: 0 };
  }

  let dictionary: Page['data'];
  let left = Number(chunk.num_values);
  /** It keeps a dictionary, and gives any other page. */
  async function readNext(): Promise<Page | undefined> {
    const reader = await readAhead(HEADER_BYTES);
    const header = parquetHeader(reader);
    const length = reader.offset + header.compressed_page_size;
    const own = header.data_page_header ?? header.data_page_header_v2 ?? header.dictionary_page_header;
    const count = own?.num_values ?? 0;
    const isPlain = own?.encoding === 'PLAIN' || header.type === 'DICTIONARY_PAGE';
    const widens = isPlain && element.logical_type?.type === 'FLOAT16';
    if (!(length >= reader.offset && length <= end - position && count >= 0))
      throw new Error('its header has a bad size');
    const most = type.endsWith('BYTE_ARRAY') && !widens ? MOST_STRINGS : MOST_NUMBERS;
    if (count > most || Math.max(length, header.uncompressed_page_size) > MOST_PAGE_BYTES) {
      const problem = `${subject} has a page of more than the limit of ${most} values or ${MOST_PAGE_BYTES} bytes`;
      throw fileError('TOO_LARGE', source.name, `${problem}; write it with smaller pages or row groups`);
    }
    await readAhead(length + HEADER_BYTES);
    const stored = unpacked(ahead.subarray(reader.offset, length), header, codec);
    const start = checkPage(stored, header, type, schemaPath);
    const bytes = widens ? widened(stored, start) : stored;
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const added = bytes.length - stored.length;
    const sizes = { compressed_page_size: bytes.length, uncompressed_page_size: header.uncompressed_page_size + added };
    const page = readPage({ view, offset: 0 }, { ...header, ...sizes }, widens ? floats : decoder, dictionary, 0);
    ahead = ahead.subarray(length);
    position += length;
    if (header.type === 'DICTIONARY_PAGE') return void (dictionary = convert(page.data!, widens ? floats : decoder));
    left -= count;
    return page;
  }

  for (let number = 0; left > 0; number++) {
    const page = await readNext().catch((cause: unknown) => {
      throw damaged(source.name, cause, `page ${number} of ${subject} in row group ${group}`);
    });
    if (page) yield page;
  }
}
