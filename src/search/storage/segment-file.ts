/** A segment, and the list of its deleted rows, as safetensors. docs/index.md has the layout. */
import { show } from '../../core/errors.js';
import { FLOAT32, UINT32, UINT8 } from '../../formats/dtypes.js';
import { findScheme } from '../../formats/schemes.js';
import type { ByteSource } from '../../io/bytes/byte-source.js';
import type { OutgoingTensor, StoredTensor } from '../../io/format.js';
import { tensorError } from '../../io/messages.js';
import { outgoingTensor } from '../../io/outgoing.js';
import { readTensor } from '../../io/reading.js';
import { assemble } from '../../io/safetensors/quantized.js';
import { readSafetensors } from '../../io/safetensors/reader.js';
import { tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { columnOver, type Column, type ColumnStream } from '../rows/column.js';
import { finerRowBytes } from '../rows/finer.js';
import { slotsFor } from '../rows/keys.js';
import { rowsIn, type Part, type Segment } from '../rows/segment.js';
import { distortionOf, type Settings } from '../settings.js';

/** Wide elements come first, so that all are aligned in this order, which is also that of reading. */
export function segmentTensors(settings: Settings, segment: Segment<ColumnStream>): OutgoingTensor[] {
  const { codes, ids, data, finer } = segment;
  const streamed = (name: string, dtype: string, shape: readonly number[], column: ColumnStream): OutgoingTensor => {
    return { name, dtype, shape, byteLength: column.byteLength, chunks: column.chunks };
  };
  return [
    outgoingTensor('id_ends', tensor(ids.ends)),
    outgoingTensor('id_slots', tensor(ids.slots)),
    outgoingTensor('data_ends', tensor(data.layout as Uint32Array)),
    ...(finer && settings.rescore
      ? [
          outgoingTensor('finer_scales', tensor(finer.scales)),
          streamed('finer', settings.rescore, codes.shape, finer.values),
        ]
      : []),
    outgoingTensor('codes', codes),
    outgoingTensor('ids', tensor(ids.bytes)),
    streamed('data', UINT8.name, [data.byteLength], data),
  ];
}

export function deletionTensors({ segment, size, live }: Part): OutgoingTensor[] {
  const rows = new Uint32Array(rowsIn(segment) - size);
  for (let at = 0, row = -1; at < rows.length; at++) rows[at] = row = live!.indexOf(0, row + 1);
  return [outgoingTensor('rows', tensor(rows))];
}

export interface Header {
  readonly file: string;
  has(name: string, dtype: string): boolean;
  /** Throws unless it has this dtype and shape. A size that is `undefined` may be any. */
  get(name: string, dtype: string, shape: readonly (number | undefined)[]): StoredTensor;
}

export async function readHeader(source: ByteSource): Promise<Header> {
  const file = source.name;
  const { tensors } = assemble(file, await readSafetensors(source));
  const find = (name: string, dtype: string): StoredTensor | undefined =>
    tensors.find((each) => each.name === name && each.dtype === dtype);
  return {
    file,
    has: (name, dtype) => find(name, dtype) !== undefined,
    get(name, dtype, shape) {
      const found = find(name, dtype);
      if (found?.shape.length === shape.length && found.shape.every((size, axis) => size === (shape[axis] ?? size)))
        return found;
      const sizes = shape.map((size) => size ?? 'n').join(', ');
      throw tensorError('INVALID_FILE', file, name, `must be ${dtype} [${sizes}], as the manifest has it`);
    },
  };
}

async function readList<T>(header: Header, name: string, dtype: string, length?: number): Promise<T> {
  return ((await readTensor(header.file, header.get(name, dtype, [length]))) as Tensor).data as T;
}

/** Where the columns of a segment that has been written lie in its file. */
export function columnsIn(
  header: Header,
  settings: Settings,
  segment: Segment<ColumnStream>,
): Pick<Segment, 'data' | 'finer'> {
  const { codes, data, finer } = segment;
  const placed = ({ byteLength, layout }: ColumnStream, content: StoredTensor): Column => ({
    byteLength,
    layout,
    content,
  });
  return {
    data: placed(data, header.get('data', UINT8.name, [data.byteLength])),
    finer: finer && {
      ...finer,
      values: placed(finer.values, header.get('finer', settings.rescore as string, codes.shape)),
    },
  };
}

/** With `isWhole` false, the finer copy and the data are left in the file. */
export async function readSegment(header: Header, settings: Settings, isWhole: boolean): Promise<Segment> {
  const { dimensions, dtype, rescore } = settings;
  async function column(stored: StoredTensor, layout: Column['layout']): Promise<Column> {
    if (!isWhole) return { byteLength: stored.byteLength, layout, content: stored };
    const bytes = new Uint8Array(stored.byteLength);
    await stored.readInto(bytes, 0);
    return columnOver(bytes, layout);
  }
  const ends = await readList<Uint32Array>(header, 'id_ends', UINT32.name);
  const shape = [ends.length, dimensions];
  const slots = await readList<Uint32Array>(header, 'id_slots', UINT32.name, slotsFor(ends.length));
  const dataEnds = await readList<Uint32Array>(header, 'data_ends', UINT32.name, ends.length);
  const isStaged = distortionOf(settings) !== undefined && header.has('codes', FLOAT32.name);
  let finer: Segment['finer'];
  if (rescore && !isStaged) {
    const scales = await readList<Float32Array>(header, 'finer_scales', FLOAT32.name, ends.length);
    finer = { scales, values: await column(header.get('finer', rescore, shape), finerRowBytes(settings)) };
  }
  const stored = header.get('codes', isStaged ? FLOAT32.name : dtype, shape);
  if (findScheme(stored.dtype) && !stored.quantization)
    throw tensorError('INVALID_FILE', header.file, stored.name, 'has lost its scales');
  const codes = await readTensor(header.file, stored);
  const bytes = await readList<Uint8Array>(header, 'ids', UINT8.name, ends.at(-1));
  const data = await column(header.get('data', UINT8.name, [dataEnds.at(-1)]), dataEnds);
  return { codes, ids: { bytes, ends, slots }, data, finer };
}

export async function readDeletions(header: Header, segment: Segment): Promise<Uint32Array> {
  const rows = await readList<Uint32Array>(header, 'rows', UINT32.name);
  const bad = rows.find((row, at) => row >= rowsIn(segment) || (at > 0 && row <= rows[at - 1]));
  if (bad === undefined) return rows;
  throw tensorError('INVALID_FILE', header.file, 'rows', `must be rising rows of its segment, but has ${show(bad)}`);
}
