/**
 * cereal's Binary archive: numbers as their bytes, and a vector as a uint64 length and its elements. It states no types.
 * PortableBinary starts with a byte that is 1 for little-endian, and there the GPU's half is stored as a float32.
 */
import { option } from '../../core/audience.js';
import { product } from '../../core/numbers.js';
import { FLOAT16, FLOAT32, formatOf } from '../../formats/dtypes.js';
import { byteLengthOf, isPacked } from '../../formats/format.js';
import { fromBytes } from '../../tensor/assembling.js';
import { PieceReader } from '../bytes/pieces.js';
import { readBytes } from '../bytes/source.js';
import type { ByteSource } from '../bytes/byte-source.js';
import { Spool } from '../bytes/spool.js';
import type { Chunked, FormatReader, FormatWriter, OutgoingTensor, StoredTensor } from '../format.js';
import { layoutIn } from '../headerless.js';
import { fileError, tensorError } from '../messages.js';
import type { LayoutEntry } from '../options.js';
import { Cursor } from '../stored/cursor.js';
import { batchesOf, recut, swapped, type ReadInto } from '../stored/elements.js';
import { checkStoredShape } from '../stored/entries.js';
import { cerealFormat } from './values.js';

const TAG_BYTES = 8;
const MOST_VECTORS = 100_000;
const LITTLE_ENDIAN = 1;
const WRITE_BYTES = 1 << 16;
const ADVICE = `an archive states no types, so check ${option('layout')} and variant`;

/** Halves that are stored as floats. Any other float means that the archive is not what it was said to be. */
function narrowed(readInto: ReadInto, fail: (problem: string) => Error): ReadInto {
  return async (target, offset) => {
    const wide = new Float32Array(target.length / 2);
    await readInto(new Uint8Array(wide.buffer), 2 * offset);
    const halves = fromBytes(wide, { dtype: FLOAT32.name }).to(FLOAT16.name);
    const stray = halves.toFloat32Array().findIndex((value, at) => !Object.is(value, wide[at]));
    if (stray >= 0) throw fail(`holds ${wide[stray]}, which is not a half`);
    target.set(halves.toBytes());
  };
}

class Archive {
  readonly #source: ByteSource;
  readonly #pieces: PieceReader;
  readonly #littleEndian: boolean;
  readonly #halvesAsFloats: boolean;
  /** The elements of nested vectors, without the lengths between them. */
  readonly #gathered: Spool;

  constructor(source: ByteSource, gathered: Spool, start: number, littleEndian: boolean, halvesAsFloats: boolean) {
    this.#source = source;
    this.#pieces = new PieceReader(source, start);
    this.#gathered = gathered;
    this.#littleEndian = littleEndian;
    this.#halvesAsFloats = halvesAsFloats;
  }

  get left(): number {
    return this.#pieces.left;
  }

  async next({ name, dtype, shape: asked }: Required<LayoutEntry>): Promise<StoredTensor> {
    const file = this.#source.name;
    const fail = (problem: string): Error => tensorError('INVALID_FILE', file, name, `${problem}; ${ADVICE}`);
    const format = formatOf(file, dtype);
    if (isPacked(format)) throw tensorError('UNSUPPORTED_DTYPE', file, name, `cannot be ${dtype}, which cereal lacks`);
    const widened = this.#halvesAsFloats && format === FLOAT16;
    const width = byteLengthOf(widened ? FLOAT32 : format, 1);
    const shape = [...asked];
    const home = shape.length > 1 ? this.#gathered : this.#source;
    const start = shape.length > 1 ? home.byteLength : this.#pieces.position + shape.length * TAG_BYTES;
    const need = (bytes: number): number => {
      if (bytes > this.left) throw fail(`runs ${bytes - this.left} bytes past the end of the file`);
      return bytes;
    };
    const readVector = async (axis: number): Promise<void> => {
      const tag = await this.#pieces.take(need(TAG_BYTES));
      const size = Number(new DataView(tag.buffer, tag.byteOffset).getBigUint64(0, this.#littleEndian));
      if (shape[axis] !== -1 && size !== shape[axis])
        throw fail(`has a vector of ${size} where ${shape[axis]} is expected`);
      shape[axis] = size;
      const innermost = axis === shape.length - 1;
      const bytes = need(size * (innermost ? width : TAG_BYTES));
      if (!innermost) for (let item = 0; item < size; item++) await readVector(axis + 1);
      else if (axis === 0) this.#pieces.skip(bytes);
      else for await (const piece of this.#pieces.stream(bytes)) await this.#gathered.append(piece);
    };
    if (shape.length === 0) this.#pieces.skip(need(width));
    else await readVector(0);

    const found = shape.map((size) => Math.max(size, 0));
    checkStoredShape(file, name, found);
    let readInto: ReadInto = (target, offset) => home.readInto(target, start + offset);
    if (!this.#littleEndian) readInto = swapped(readInto, width);
    if (widened) readInto = narrowed(readInto, fail);
    return { name, dtype, shape: found, byteLength: byteLengthOf(format, product(found)), readInto };
  }
}

export function binaryReader(portable: boolean): FormatReader {
  return {
    async read(source, { options, own }) {
      const file = source.name;
      const [flag] = portable ? await readBytes(source, 0, Math.min(1, source.byteLength)) : [LITTLE_ENDIAN];
      if (flag !== 0 && flag !== LITTLE_ENDIAN) {
        throw fileError('INVALID_FILE', file, 'is not a PortableBinary archive, which starts with a byte of 0 or 1');
      }
      const halvesAsFloats = portable && options.variant === 'gpu';
      const archive = new Archive(
        source,
        own(new Spool(file)),
        Number(portable),
        flag === LITTLE_ENDIAN,
        halvesAsFloats,
      );
      const layout = layoutIn(file, options, 'value0');
      const tensors: StoredTensor[] = [];
      for (const entry of layout ?? []) tensors.push(await archive.next(entry));
      while (!layout && archive.left > 0) {
        if (tensors.length === MOST_VECTORS) {
          throw fileError('TOO_LARGE', file, `has more than the limit of ${MOST_VECTORS} vectors; ${ADVICE}`);
        }
        tensors.push(
          await archive.next({ name: `value${tensors.length}`, dtype: options.dtype ?? FLOAT16.name, shape: [-1] }),
        );
      }
      if (archive.left > 0) throw fileError('INVALID_FILE', file, `has ${archive.left} trailing bytes; ${ADVICE}`);
      return { tensors, metadata: {} };
    },
  };
}

function encodeValue(file: string, tensor: OutgoingTensor, halvesAsFloats: boolean): Chunked {
  const format = cerealFormat(file, tensor);
  const stored = halvesAsFloats && format === FLOAT16 ? FLOAT32 : format;
  async function* batches(): AsyncGenerator<Uint8Array> {
    for await (const { bytes } of batchesOf(tensor.chunks(), format, product(tensor.shape))) {
      yield stored === format ? bytes : fromBytes(bytes, { dtype: format.name }).to(stored.name).toBytes();
    }
  }
  async function* nested(bytes: Cursor<Uint8Array>, [size, ...inner]: readonly number[]): AsyncGenerator<Uint8Array> {
    if (size !== undefined) yield new Uint8Array(BigUint64Array.of(BigInt(size)).buffer);
    if (inner.length > 0) for (let item = 0; item < size; item++) yield* nested(bytes, inner);
    for (let left = inner.length > 0 ? 0 : byteLengthOf(stored, size ?? 1); left > 0;) {
      const some = await bytes.take(left);
      left -= some.length;
      yield some;
    }
  }
  return {
    async *chunks() {
      const bytes = new Cursor(batches());
      yield* recut(nested(bytes, tensor.shape), WRITE_BYTES);
      await bytes.finish();
    },
  };
}

export function binaryWriter(portable: boolean): FormatWriter {
  return {
    layOut: (file, tensors, { options }) => [
      ...(portable ? [Uint8Array.of(LITTLE_ENDIAN)] : []),
      ...tensors.map((tensor) => encodeValue(file, tensor, portable && options.variant === 'gpu')),
    ],
  };
}
