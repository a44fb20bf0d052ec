/** hyparquet repeats a run's value as often as the run says, so a few damaged bytes could exhaust the heap. */
import type { ColumnMetaData, PageHeader, SchemaTree } from 'hyparquet';
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from 'hyparquet/src/schema.js';
import { readVarInt } from 'hyparquet/src/thrift.js';

/** Goes through values of `bits` each, in Parquet's mixture of repeated and packed runs. */
function checkRuns(bytes: Uint8Array, bits: number, count: number): void {
  const reader = { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length), offset: 0 };
  for (let seen = 0; seen < count && reader.offset < bytes.length;) {
    const header = readVarInt(reader) >>> 0;
    const [isPacked, length] = [header % 2 === 1, header >>> 1];
    // A packed run is counted in eights, and its writer may pad it.
    if (length > count + (isPacked ? 64 : 0)) throw new Error('a run is longer than its page');
    reader.offset += isPacked ? length * bits : Math.ceil(bits / 8);
    seen += isPacked ? 8 * length : length;
  }
}

/** `page` is not compressed. It has its repetition levels, its definition levels, and then its values, whose place it gives. */
export function checkPage(
  page: Uint8Array,
  header: PageHeader,
  type: ColumnMetaData['type'],
  path: SchemaTree[],
): number {
  const second = header.data_page_header_v2;
  const own = second ?? header.data_page_header;
  if (!own) return 0;
  const view = new DataView(page.buffer, page.byteOffset, page.length);
  let at = 0;
  for (const [highest, stated] of [
    [getMaxRepetitionLevel(path), second?.repetition_levels_byte_length],
    [getMaxDefinitionLevel(path), second?.definition_levels_byte_length],
  ] as const) {
    // Version 1 puts the length before any levels that there are.
    const length = stated ?? (highest > 0 ? view.getUint32((at += 4) - 4, true) : 0);
    if (highest > 0 && length === 0 && own.num_values > 0) throw new Error('a page lacks its levels');
    checkRuns(page.subarray(at, (at += length)), 32 - Math.clz32(highest), own.num_values);
  }
  if (!/^RLE|_DICTIONARY$/.test(own.encoding)) return at;
  // Booleans follow their length, and a dictionary's indices their width.
  const isBits = type === 'BOOLEAN' || (second && own.encoding === 'RLE');
  checkRuns(page.subarray(at + (isBits ? 4 : 1)), isBits ? 1 : page[at], own.num_values);
  return at;
}
