/** Opens a file of any format, and reads its tensors: whole, by rows or in chunks. */
import { option } from '../core/audience.js';
import { product } from '../core/numbers.js';
import { findFormat, UINT8 } from '../formats/dtypes.js';
import { byteLengthOf, type Format } from '../formats/format.js';
import { findScheme, rowBytesOf } from '../formats/schemes.js';
import { rowMajorStrides } from '../kernels/view.js';
import { allocate } from '../ops/buffers.js';
import { contiguousCopy } from '../ops/execute.js';
import { assemble } from '../tensor/assembling.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { wrap, type Tensor } from '../tensor/tensor.js';
import { openSource } from './bytes/source.js';
import type { ByteSource } from './bytes/byte-source.js';
import { windowsOf } from './bytes/windows.js';
import { withScalesJoined } from './checkpoints/joining.js';
import { checkTaken, familyOf, formatToRead, isHeaderless } from './choosing.js';
import { chooseModelFile } from './folders.js';
import type { Contents, ReadContext, Role, StoredTensor } from './format.js';
import { blaming, fileError, quote, tensorError } from './messages.js';
import { withStoredIds } from './stored/ids.js';
import { unpacked } from './unpacking.js';
import { unlessAborted } from './waiting.js';

export interface OpenContents extends Contents {
  /** What messages call the file. */
  readonly name: string;
  readonly format: string;
  /** Empty unless the model has several files. */
  readonly shards: readonly string[];
  close(): Promise<void>;
}

export type Opening = Partial<Omit<ReadContext, 'openPart' | 'own'>>;

export async function openContents(operation: string, input: unknown, opening: Opening = {}): Promise<OpenContents> {
  const { options = {}, signal } = opening;
  const { timeout, headers, fetch } = options;
  const source = await openSource(operation, input, { chooseFile: chooseModelFile, timeout, headers, fetch, signal });
  return contentsOf(operation, source, opening);
}

/** The source is closed with the contents, or at once if they cannot be read. */
export async function contentsOf(operation: string, source: ByteSource, opening: Opening): Promise<OpenContents> {
  const { options = {}, signal } = opening;
  const parts: ByteSource[] = [];
  const owned: Pick<ByteSource, 'close'>[] = [];
  let closed = false;
  const close = async (): Promise<void> => {
    closed = true;
    await Promise.all([source, ...owned].map((each) => each.close?.()));
  };
  const own: ReadContext['own'] = (resource) => {
    // An aborted reader may still be at work.
    if (closed) void resource.close?.();
    owned.push(resource);
    return resource;
  };
  const openPart = async (name: string): Promise<ByteSource> => {
    if (!source.openSibling) {
      throw fileError('INVALID_ARGUMENT', source.name, `refers to ${quote(name)}, so it must be opened by its path`);
    }
    parts.push(own(await source.openSibling(name)));
    return parts.at(-1)!;
  };
  const checkOpen = (subject: string): void => {
    if (closed) throw fileError('FILE_CLOSED', source.name, `${subject} cannot be read after close()`);
  };
  const whileOpen = (tensor: StoredTensor): StoredTensor => ({
    ...tensor,
    async readInto(target, offset) {
      checkOpen(`tensor ${quote(tensor.name)}`);
      await tensor.readInto(target, offset);
    },
  });
  async function* batchesOf<T>(subject: string, of: { batches(): AsyncIterable<T> | Iterable<T> }): AsyncGenerator<T> {
    checkOpen(subject);
    for await (const batch of of.batches()) {
      yield batch;
      checkOpen(subject);
    }
  }
  async function read(): Promise<OpenContents> {
    const plain = await unpacked(source, isHeaderless(source.name, options), opening);
    // Progress has been counted in the bytes that are stored.
    const context = { ...opening, options, openPart, own, ...(plain !== source && { onProgress: undefined }) };
    if (plain !== source) own(plain);
    const format = await formatToRead(operation, plain, options);
    checkTaken(source.name, format, options, [...(format.readerOptions ?? []), ...(opening.shared ?? [])]);
    const stored = await (await format.reader()).read(plain, context);
    const contents = format.hasCheckpoints ? await withScalesJoined(source, stored, options) : stored;
    const {
      tensors,
      ids,
      columns,
      shards = parts.map(({ name }) => name),
      ...rest
    } = withStoredIds(source.name, contents);
    return {
      ...rest,
      name: source.name,
      format: familyOf(format),
      shards,
      tensors: tensors.map(whileOpen),
      ids: ids && { ...ids, batches: () => batchesOf('ids', ids) },
      columns: columns && { ...columns, batches: () => batchesOf('columns', columns) },
      close,
    };
  }
  try {
    return await unlessAborted(read(), signal);
  } catch (error) {
    await close();
    throw error;
  }
}

export function isReadable({ dtype, quantization, widen, refusal }: StoredTensor): boolean {
  return !refusal && (quantization !== undefined || widen !== undefined || findFormat(dtype) !== undefined);
}

export function checkReadable(file: string, stored: StoredTensor): void {
  if (isReadable(stored)) return;
  if (stored.refusal) throw stored.refusal;
  const problem = `is ${quote(stored.dtype)}, which can be listed and copied but not read`;
  throw tensorError('UNSUPPORTED_DTYPE', file, stored.name, problem);
}

/** Throws for another tool's codes or scales, where their values would be taken for weights. */
export function checkDecoded(file: string, stored: StoredTensor): void {
  if (!stored.foreign) return;
  const problem = `is quantised in ${stored.foreign} layout, which is not decoded; ${option('separateScales', true)} takes codes and scales as they are stored`;
  throw stored.refusal ?? tensorError('UNSUPPORTED_DTYPE', file, stored.name, problem);
}

/** Consecutive elements, from number `first` on, as a tensor of the given shape. */
async function readElements(
  file: string,
  stored: StoredTensor,
  { format, first, shape }: { format: Format; first: number; shape: readonly number[] },
  signal?: AbortSignal,
): Promise<Tensor> {
  // A row of packed elements may start inside a byte, but every eighth element starts one.
  const lead = (first * format.storageBits) % 8 === 0 ? 0 : first % 8;
  const { storage } = allocate(`${file}: tensor ${quote(stored.name)}`, { format, shape: [lead + product(shape)] });
  for (const [window, offset] of windowsOf(storage)) {
    await unlessAborted(stored.readInto(window, byteLengthOf(format, first - lead) + offset), signal);
    signal?.throwIfAborted();
  }
  const view = { format, shape, strides: rowMajorStrides(shape), offset: lead, storage };
  // The copy drops the neighbours' bits from the first and last bytes.
  return wrap(lead === 0 && (product(shape) * format.storageBits) % 8 === 0 ? view : contiguousCopy('read', view));
}

/** Consecutive rows along the last axis, from number `first` on, with `leading` as their other axes. */
export async function readQuantizedRows(
  file: string,
  stored: StoredTensor,
  { first, leading }: { first: number; leading: readonly number[] },
  signal?: AbortSignal,
): Promise<QuantizedTensor> {
  const { dtype } = stored;
  const { companions, ...settings } = stored.quantization!;
  const columns = stored.shape.at(-1)!;
  const rowsOf = (from: StoredTensor, format: Format, width: number): Promise<Tensor> =>
    readElements(file, from, { format, first: first * width, shape: [...leading, width] }, signal);
  const codes = await rowsOf(stored, UINT8, rowBytesOf(findScheme(dtype)!, columns));
  const given: Partial<Record<Role, Tensor>> = {};
  for (const [role, companion] of companions) {
    const [format, groups] = [findFormat(companion.dtype)!, companion.shape.at(-1)!];
    given[role] =
      companion.shape.length > 1
        ? await rowsOf(companion, format, groups)
        : await readElements(file, companion, { format, first: 0, shape: [groups] }, signal);
  }
  return blaming(file, stored.name, 'INVALID_FILE', () =>
    assemble('fromCodes', codes, { dtype, shape: [...leading, columns], ...settings, ...given }),
  );
}

/** Reads a range of the first axis that the caller has checked, or else all of the tensor. */
export async function readTensor(
  file: string,
  stored: StoredTensor,
  { rows, signal }: { rows?: readonly [number, number]; signal?: AbortSignal } = {},
): Promise<Tensor | QuantizedTensor> {
  signal?.throwIfAborted();
  checkReadable(file, stored);
  if (stored.widen) return readTensor(file, stored.widen(stored), { rows, signal });
  const shape = rows ? stored.shape.with(0, rows[1] - rows[0]) : stored.shape;
  const start = rows?.[0] ?? 0;
  if (stored.quantization) {
    const leading = shape.slice(0, -1);
    return readQuantizedRows(file, stored, { first: start * product(leading.slice(1)), leading }, signal);
  }
  const format = findFormat(stored.dtype)!;
  return readElements(file, stored, { format, first: start * product(shape.slice(1)), shape }, signal);
}
