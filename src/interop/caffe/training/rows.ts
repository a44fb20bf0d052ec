/** A file's samples, to be taken in any order. They are held in memory, or in a temporary file if they are large. */
import { product } from '../../../core/numbers.js';
import { formatOf } from '../../../formats/dtypes.js';
import { Spool } from '../../../io/bytes/spool.js';
import type { StoredTensor } from '../../../io/format.js';
import { readTensor } from '../../../io/reading.js';
import { fromBytes } from '../../../tensor/assembling.js';
import { Tensor } from '../../../tensor/tensor.js';

export interface Rows {
  readonly shape: readonly number[];
  slice(start: number, end: number): Promise<Tensor>;
  take(indices: Tensor): Promise<Tensor>;
  /** All the rows, if they are in memory. */
  readonly whole?: Tensor;
}

export interface Keeping {
  readonly spools: Spool[];
  readonly signal?: AbortSignal;
}

const MOST_HELD_BYTES = 1 << 28;
const SLAB_VALUES = 1 << 22;

export async function readValues(file: string, stored: StoredTensor, rows?: [number, number]): Promise<Tensor> {
  const value = await readTensor(file, stored, { rows });
  return value instanceof Tensor ? value : value.to('float32');
}

function held(whole: Tensor): Rows {
  return {
    whole,
    shape: whole.shape,
    slice: async (start, end) => whole.slice(start, end),
    take: async (indices) => whole.take(indices),
  };
}

function* slabsOf([count, ...sample]: readonly number[]): Generator<[number, number]> {
  const step = Math.ceil(SLAB_VALUES / product(sample));
  for (let start = 0; start < count; start += step) yield [start, Math.min(start + step, count)];
}

/** Each with its first row. */
export async function* slabsIn(rows: Rows): AsyncGenerator<[Tensor, number]> {
  for (const [start, end] of slabsOf(rows.shape)) yield [await rows.slice(start, end), start];
}

/** Compressed and columnar files can be read quickly only in order, so the rows are copied. The copy joins `spools`, to be closed. */
async function spooled(file: string, stored: StoredTensor, { spools, signal }: Keeping): Promise<Rows> {
  const [{ shape }, spool] = [stored, new Spool(file)];
  spools.push(spool);
  let dtype = '';
  for (const range of slabsOf(shape)) {
    signal?.throwIfAborted();
    const slab = await readValues(file, stored, range);
    // A row must start at a byte.
    dtype = formatOf('train', slab.dtype).storageBits < 8 ? 'float32' : slab.dtype;
    await spool.append((dtype === slab.dtype ? slab : slab.to(dtype)).toBytes());
  }
  const rowBytes = spool.byteLength / shape[0];
  async function read(firsts: readonly number[], rowsEach: number): Promise<Tensor> {
    const [length, bytes] = [rowsEach * rowBytes, new Uint8Array(firsts.length * rowsEach * rowBytes)];
    await Promise.all(
      firsts.map((first, at) => spool.readInto(bytes.subarray(at * length, (at + 1) * length), first * rowBytes)),
    );
    return fromBytes(bytes, { dtype, shape: shape.with(0, firsts.length * rowsEach) });
  }
  return {
    shape,
    slice: (start, end) => read([start], Math.min(end, shape[0]) - start),
    take: (indices) => read(indices.toArray() as number[], 1),
  };
}

export async function readRows(file: string, stored: StoredTensor, keeping: Keeping): Promise<Rows> {
  const isCoded = stored.quantization ?? stored.widen;
  const bytes = isCoded ? product(stored.shape) * Float32Array.BYTES_PER_ELEMENT : stored.byteLength;
  return bytes > MOST_HELD_BYTES ? spooled(file, stored, keeping) : held(await readValues(file, stored));
}

/** `arrange` changes the shape of each sample, and tells what it assumes when it is first called. */
export async function rearranged(rows: Rows, arrange: (data: Tensor, isFirst: boolean) => Tensor): Promise<Rows> {
  if (rows.whole) return held(arrange(rows.whole, true));
  return {
    shape: arrange(await rows.slice(0, 1), true).shape.with(0, rows.shape[0]),
    slice: async (start, end) => arrange(await rows.slice(start, end), false),
    take: async (indices) => arrange(await rows.take(indices), false),
  };
}

/** One sample, with its first axis. */
export async function meanOf(rows: Rows): Promise<Tensor> {
  let total: Tensor | number = 0;
  for await (const [slab] of slabsIn(rows)) total = slab.to('float64').sum({ axis: 0, keepDims: true }).add(total);
  return (total as Tensor).div(rows.shape[0]).to('float32');
}
