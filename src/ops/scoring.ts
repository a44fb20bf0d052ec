/** Brings inputs and packed rows into the forms that a contraction takes. */
import { launch } from '../backends/launch.js';
import { currentRuntime } from '../backends/runtime.js';
import { product, roundUp } from '../core/numbers.js';
import { FLOAT32, UINT32, UINT8 } from '../formats/dtypes.js';
import { rowBytesOf, type Side } from '../formats/schemes.js';
import { hasIntegerProducts, int8Microkernel, ROUNDED_INPUTS } from '../kernels/contraction/int8-blocks.js';
import type { PackedOperands } from '../kernels/contraction/job.js';
import { PRODUCTS } from '../kernels/contraction/microkernels.js';
import type { Storage } from '../kernels/job.js';
import { encodeJob, type Encoder } from '../kernels/quantize/encode.js';
import type { PackedMatrix } from '../kernels/quantize/reader.js';
import { isContiguous, reshaped, sliced, type View } from '../kernels/view.js';
import { readableAs } from './axis.js';
import { scalarView, temporary, viewOver } from './buffers.js';
import { copyInto, temporaryCopy } from './execute.js';
import type { Spec } from './shapes.js';

/** What operations know of a quantised tensor, whose values they take as inputs: its bytes, and then its sides. */
export interface Coding extends Pick<PackedMatrix, 'layout' | 'columns' | 'blockSize'> {
  readonly sides: readonly Side[];
  /** For bytes that are `interleaved`: how many rows they hold. */
  readonly preparedRows?: number;
}

/** A side of rank 1 is shared by all rows. */
export function packedMatrix(operation: string, coding: Coding, [bytes, ...sides]: readonly View[]): PackedMatrix {
  const interleaved = coding.preparedRows !== undefined;
  const rows = coding.preparedRows ?? product(bytes.shape.slice(0, -1));
  const asRows = (view: View): View => {
    const shape = [rows, view.shape.at(-1)!];
    if (view.shape.length === 1) return { ...view, shape, strides: [0, view.strides[0]] };
    return reshaped(view, shape) ?? readableAs(operation, view, shape);
  };
  return {
    ...coding,
    interleaved,
    bytes: interleaved
      ? rowsOf(bytes, 0, rows)
      : readableAs(operation, bytes, [rows, rowBytesOf(coding, coding.columns)]),
    sides: sides.map((view, at) => ({ side: coding.sides[at], view: asRows(view) })),
  };
}

export function rowsOf(view: View, start: number, count: number): View {
  return sliced(view, { axis: 0, start, count, step: 1 });
}

export function matrixRows(matrix: PackedMatrix, start: number, count: number): PackedMatrix {
  return {
    ...matrix,
    bytes: rowsOf(matrix.bytes, start, count),
    sides: matrix.sides.map(({ side, view }) => ({ side, view: rowsOf(view, start, count) })),
  };
}

/** A temporary copy of `[rows, columns]` values whose rows go on with zeros to a multiple. */
export function paddedRows(operation: string, values: View, format: View['format'], multiple: number): View {
  const [rows, columns] = values.shape;
  const padded = temporary(operation, { format, shape: [rows, roundUp(columns, multiple)] });
  const part = (start: number, end: number): View => sliced(padded, { axis: 1, start, count: end - start, step: 1 });
  copyInto(operation, part(0, columns), values);
  copyInto(operation, part(columns, padded.shape[1]), scalarView(0, format));
  return padded;
}

/** Fills contiguous bytes from as many blocks of values, and says whether they all fitted. */
export function encode(operation: string, encoder: Encoder, values: View, blocks: View, importance?: View): boolean {
  const ready = values.format === FLOAT32 && isContiguous(values) ? values : temporaryCopy(operation, values, FLOAT32);
  const failed = scalarView(0, UINT8);
  launch(operation, encodeJob(encoder, product(values.shape) / encoder.size, ready, blocks, failed, importance));
  return new Uint8Array(failed.storage.buffer)[0] === 0;
}

/** The words of `[inputs, columns]` values. They go at the start of `memory`, if that is given. */
export function encodedInputs(operation: string, encoder: Encoder, values: View, memory?: Storage): View {
  const whole = values.shape[1] % encoder.size === 0 ? values : paddedRows(operation, values, FLOAT32, encoder.size);
  const spec = wordsOf(encoder, whole.shape);
  const words = memory ? viewOver(memory, spec) : temporary(operation, spec);
  encode(operation, encoder, whole, viewOver(words.storage, { format: UINT8, shape: [words.storage.byteLength] }));
  return words;
}

export function wordsOf({ size, bytes }: Pick<Encoder, 'size' | 'bytes'>, [rows, columns]: readonly number[]): Spec {
  return { format: UINT32, shape: [rows, (Math.ceil(columns / size) * bytes) / 4] };
}

export function int8MicrokernelFor(coding: Coding | PackedMatrix): ReturnType<typeof int8Microkernel> {
  const hasZeroPoints = coding.sides.some((each) => (typeof each === 'string' ? each : each.side) === 'zeroPoints');
  return int8Microkernel(currentRuntime().backend.target, { ...coding, hasZeroPoints });
}

/** `[inputs, columns]` values in float32, after a trip through int8 if that was asked for. */
export function floatInputs(operation: string, values: View, int8: boolean): View {
  if (!int8) return readableAs(operation, values, values.shape, FLOAT32);
  return { ...encodedInputs(operation, ROUNDED_INPUTS, values), format: FLOAT32 };
}

export type Inputs = Pick<PackedOperands, 'left' | 'microkernel' | 'lastBits'>;

export function productInputs(operation: string, matrix: PackedMatrix, values: View, int8: boolean): Inputs {
  if (!int8 || !hasIntegerProducts(matrix))
    return { microkernel: PRODUCTS, left: floatInputs(operation, values, int8) };
  const { microkernel, inputs } = int8MicrokernelFor(matrix);
  return { microkernel, left: encodedInputs(operation, inputs, values) };
}
