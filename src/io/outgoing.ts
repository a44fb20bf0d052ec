/** Tensors in memory, and pieces of them that are made on request, as the chunks that a writer takes. */
import { show, type ErrorCode } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { UINT8, type DType } from '../formats/dtypes.js';
import { findScheme, rowBytesOf } from '../formats/schemes.js';
import { spanOfContiguous } from '../kernels/view.js';
import { assemble } from '../tensor/assembling.js';
import { zeros } from '../tensor/creation.js';
import { describeCoding, packedRows, partsIn } from '../tensor/parts.js';
import { quantizeRows } from '../tensor/quantize.js';
import type { QuantizeOptions } from '../tensor/scaling.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { viewOf, type Tensor } from '../tensor/tensor.js';
import { windowsOf } from './bytes/windows.js';
import { ROLES, type OutgoingTensor, type Role } from './format.js';

export function* chunksOfTensor(tensor: Tensor): Generator<Uint8Array> {
  for (const [window] of windowsOf(spanOfContiguous(viewOf('save', tensor.contiguous())))) yield window;
  // Once this is taken the last window has been written, and its owner may reuse the memory.
  yield new Uint8Array(0);
}

function companionsOf(tensor: QuantizedTensor): [Role, Tensor][] {
  return ROLES.flatMap((role) => (tensor[role] ? [[role, tensor[role]]] : []));
}

export function outgoingTensor(name: string, tensor: Tensor | QuantizedTensor): OutgoingTensor {
  const { dtype, shape } = tensor;
  if (!(tensor instanceof QuantizedTensor)) {
    return { name, dtype, shape, byteLength: tensor.byteLength, chunks: () => chunksOfTensor(tensor) };
  }
  const companions = new Map(companionsOf(tensor).map(([role, each]) => [role, outgoingTensor(name, each)]));
  const quantization = { blockSize: tensor.blockSize, bitOrder: tensor.bitOrder, companions };
  return { ...outgoingTensor(name, packedRows(tensor)), dtype, shape, quantization };
}

const kindOf = (tensor: QuantizedTensor): string => describeCoding(partsIn(tensor)!);

/** A header comes before any values, so what the options will give is learnt by quantising two rows of zeros. */
function sampleOf(operation: string, dtype: DType, columns: number, options: QuantizeOptions): QuantizedTensor {
  const shape = [2, columns];
  const scheme = findScheme(dtype);
  if (scheme?.writable === false && columns % scheme.multiple === 0) {
    return assemble('fromCodes', zeros([2, rowBytesOf(scheme, columns)], { dtype: UINT8.name }), { dtype, shape });
  }
  return quantizeRows(operation, zeros(shape), dtype, options, 0);
}

export interface QuantizedPieces {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** What the pieces are quantised with. */
  readonly options: QuantizeOptions;
  /** Whole rows, in order. */
  pieces(): AsyncIterable<unknown>;
  mismatch(code: ErrorCode, given: string): Error;
}

/** Codes are passed on as they come. Scales and zero points are held until the codes have been written. */
export function outgoingPieces(operation: string, declared: QuantizedPieces): OutgoingTensor {
  const { name, dtype, shape, options, pieces, mismatch } = declared;
  const [leading, columns] = [shape.slice(0, -1), shape.at(-1)!];
  const rows = product(leading);
  const sample = sampleOf(operation, dtype, columns, options);
  const held = new Map<Role, Uint8Array>();
  const isShared = (role: Role): boolean => sample[role]!.shape.length === 1;

  function hold(role: Role, companion: Tensor, firstRow: number, count: number): void {
    const rowBytes = sample[role]!.byteLength / (isShared(role) ? 1 : 2);
    const bytes = companion.toBytes();
    if (isShared(role)) {
      const earlier = held.get(role) ?? bytes.subarray(0, rowBytes);
      if (bytes.some((byte, at) => byte !== earlier[at % rowBytes])) {
        throw mismatch('INVALID_ARGUMENT', `rows with different ${role}, which were declared to be shared`);
      }
      held.set(role, earlier);
      return;
    }
    if (!held.has(role)) held.set(role, new Uint8Array(rows * rowBytes));
    // A piece's rows may share what the tensor's do not.
    for (let at = 0; at < count * rowBytes; at += bytes.length) held.get(role)!.set(bytes, firstRow * rowBytes + at);
  }

  async function* chunks(): AsyncGenerator<Uint8Array> {
    let done = 0;
    for await (const piece of pieces()) {
      if (!(piece instanceof QuantizedTensor))
        throw mismatch('INVALID_ARGUMENT', `${show(piece)}, not a QuantizedTensor`);
      if (kindOf(piece) !== kindOf(sample)) throw mismatch('INVALID_DTYPE', `${kindOf(piece)}, not ${kindOf(sample)}`);
      const count = product(piece.shape.slice(0, -1));
      if (done + count > rows) throw mismatch('INVALID_SHAPE', `more than ${rows} rows`);
      if (count > 0) for (const [role, companion] of companionsOf(piece)) hold(role, companion, done, count);
      done += count;
      yield* chunksOfTensor(packedRows(piece));
    }
    if (done < rows && columns > 0) throw mismatch('INVALID_SHAPE', `only ${done} rows`);
  }

  const companions = companionsOf(sample).map(([role, like]): [Role, OutgoingTensor] => {
    const own = isShared(role) ? like.shape : [...leading, like.shape[1]];
    const byteLength = isShared(role) ? like.byteLength : (like.byteLength / 2) * rows;
    function* chunks(): Generator<Uint8Array> {
      const bytes = held.get(role) ?? new Uint8Array(byteLength);
      held.delete(role);
      for (const [window] of windowsOf(bytes)) yield window;
    }
    return [role, { name, dtype: like.dtype, shape: own, byteLength, chunks }];
  });
  const quantization = { blockSize: sample.blockSize, bitOrder: sample.bitOrder, companions: new Map(companions) };
  return { name, dtype, shape, byteLength: rows * packedRows(sample).shape[1], quantization, chunks };
}
