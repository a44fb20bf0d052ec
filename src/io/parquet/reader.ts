/** Parquet, through hyparquet. */
import { parquetMetadata, parquetSchema, type FileMetaData, type SchemaTree } from 'hyparquet';
import { isFlatColumn } from 'hyparquet/src/schema.js';
import { sum } from '../../core/numbers.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { readBytes } from '../bytes/source.js';
import { tableReader } from '../columnar/contents.js';
import type { StoredColumn, StoredTable } from '../columnar/table.js';
import type { FormatReader } from '../format.js';
import { MOST_LEVELS } from '../json.js';
import { fileError } from '../messages.js';
import { arrowFieldsIn } from './arrow-schema.js';
import { pagesOf, PARSERS, type Page } from './pages.js';
import { Leaf, nestedRows } from './rows.js';
import { decodingOf } from './schema.js';

/** The footer's length, and then the signature. */
const TAIL_BYTES = 8;
const MOST_FOOTER_BYTES = 100_000_000;

async function readFooter(source: ByteSource): Promise<FileMetaData> {
  const { name: file, byteLength } = source;
  const tail = await readBytes(source, Math.max(byteLength - TAIL_BYTES, 0), Math.min(TAIL_BYTES, byteLength));
  const signature = String.fromCharCode(...tail.subarray(4));
  if (signature === 'PARE') throw fileError('UNSUPPORTED_FORMAT', file, 'is encrypted Parquet, which is not read');
  const length = signature === 'PAR1' ? new DataView(tail.buffer).getUint32(0, true) + TAIL_BYTES : Infinity;
  if (length > byteLength) throw fileError('INVALID_FILE', file, "lacks Parquet's footer; it may have been cut short");
  if (length > MOST_FOOTER_BYTES)
    throw fileError('TOO_LARGE', file, `has a footer of more than the limit of ${MOST_FOOTER_BYTES} bytes`);
  const footer = await readBytes(source, byteLength - length, length);
  // A column's statistics may be cut inside a character.
  const parsers = { ...PARSERS, stringFromBytes: () => '' };
  return parquetMetadata(footer.buffer as ArrayBuffer, { parsers, geoparquet: false });
}

/** The way to each leaf at or below the last node, in the order of a row group's chunks. */
function leafPaths(path: SchemaTree[]): SchemaTree[][] {
  const { children } = path.at(-1)!;
  if (path.length > MOST_LEVELS) throw new Error(`its schema nests deeper than ${MOST_LEVELS} levels`);
  return children.length === 0 ? [path] : children.flatMap((child) => leafPaths([...path, child]));
}

async function tableIn(source: ByteSource, footer: FileMetaData): Promise<StoredTable> {
  const metadata = (footer.key_value_metadata ?? []).map(({ key, value = '' }): [string, string] => [key, value]);
  const origins = await arrowFieldsIn(metadata);
  const root = parquetSchema(footer);
  let leafCount = 0;
  const columns = root.children.map((node): StoredColumn => {
    const [paths, first] = [leafPaths([root, node]), leafCount];
    const decoding = decodingOf(node, origins.get(node.element.name));
    leafCount += paths.length;
    async function* batches(group: number): AsyncGenerator<readonly unknown[]> {
      const pages = paths.map((path, at): AsyncGenerator<Page> => {
        const { file_path: elsewhere, meta_data: chunk } = footer.row_groups[group].columns[first + at];
        if (chunk && !elsewhere) return pagesOf(source, chunk, path, group);
        throw fileError('UNSUPPORTED_FORMAT', source.name, 'has columns that are encrypted or in other files');
      });
      if (isFlatColumn(paths[0])) {
        for await (const { data = [] } of pages[0]) yield data as unknown[];
        return;
      }
      const leaves = paths.map((path, at) => new Leaf(path, pages[at]));
      yield* nestedRows(node, leaves, decoding?.type.kind === 'list' && decoding.type.item.kind === 'number');
    }
    return { name: node.element.name ?? '', decoding, batches };
  });
  const groups = footer.row_groups.map((group) => Number(group.num_rows));
  if (groups.some((rows) => !(rows >= 0)) || sum(groups) !== Number(footer.num_rows))
    throw new Error('its row groups do not add up to its rows');
  return { file: source.name, columns, groups, metadata };
}

export const reader: FormatReader = tableReader(async (source) => tableIn(source, await readFooter(source)));
