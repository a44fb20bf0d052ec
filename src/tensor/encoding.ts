/** Encodes rows into the blocks of schemes that keep their scales inside them. */
import { withTemporaries } from '../backends/memory.js';
import { DemitensorError } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { FLOAT32, UINT8 } from '../formats/dtypes.js';
import type { BitOrder } from '../formats/layouts.js';
import { rowBytesOf, type Scheme } from '../formats/schemes.js';
import { binaryEncoder } from '../kernels/quantize/binary.js';
import type { Encoder } from '../kernels/quantize/encode.js';
import { ggmlEncoder } from '../kernels/quantize/ggml.js';
import { expanded, isContiguous, type View } from '../kernels/view.js';
import { withInterpreter } from '../ops/apply.js';
import { temporary } from '../ops/buffers.js';
import type { Refusal } from '../ops/checks.js';
import type { Device } from '../ops/device.js';
import { eager } from '../ops/eager.js';
import { copyInto, temporaryCopy } from '../ops/execute.js';
import type { KernelOp } from '../ops/op.js';
import { encode, paddedRows, rowsOf } from '../ops/scoring.js';
import { applyOp, valueIn, viewOf, wrap } from './handles.js';
import type { Parts } from './parts.js';
import { as } from './reductions.js';
import type { Tensor } from './tensor.js';

/** How many values are converted or padded at a time. */
const SLAB_ELEMENTS = 1 << 19;

export interface Rows {
  readonly operation: string;
  readonly scheme: Scheme;
  /** `[rows, columns]` */
  readonly values: Tensor;
  /** What messages call the first. */
  readonly firstRow: number;
}

export function refusal({ operation, scheme, values, firstRow }: Rows, row: number): DemitensorError {
  const own = values.take(row);
  const column = as(own, FLOAT32).abs().argmax().item() as number;
  const value = own.take(column);
  const where = `${operation}: row ${firstRow + row} has ${value.item()} in column ${column}`;
  if (!value.isFinite().item())
    return new DemitensorError('INVALID_ARGUMENT', `${where}; only finite values can be quantised`);
  return new DemitensorError('OVERFLOW', `${where}, which is too large for ${scheme.name}; scale the values down`);
}

/** Encodes some rows into contiguous bytes, and says whether they all fitted. */
function encodeRows(operation: string, encoder: Encoder, values: View, bytes: View, importance?: View): boolean {
  return withTemporaries(() => {
    if (values.shape[1] % encoder.size === 0) return encode(operation, encoder, values, bytes, importance);
    const padded = paddedRows(operation, values, FLOAT32, encoder.size);
    const shape = [values.shape[0], (padded.shape[1] / encoder.size) * encoder.bytes];
    const blocks = temporary(operation, { format: UINT8, shape });
    const fitted = encode(operation, encoder, padded, blocks);
    copyInto(operation, bytes, { ...blocks, shape: bytes.shape });
    return fitted;
  });
}

function encodeInto(rows: Rows, encoder: Encoder, bytes: View, importance?: View): void {
  const { operation } = rows;
  const values = viewOf(operation, rows.values);
  const [count, columns] = values.shape;
  const inPlace = values.format === FLOAT32 && isContiguous(values) && columns % encoder.size === 0;
  if (count === 0 || columns === 0) return;
  const step = inPlace && !importance ? count : Math.min(Math.ceil(SLAB_ELEMENTS / columns), count);
  const repeated = importance && temporaryCopy(operation, expanded(importance, [step, columns]), FLOAT32);
  const fits = (start: number, end: number): boolean =>
    encodeRows(operation, encoder, rowsOf(values, start, end - start), rowsOf(bytes, start, end - start), repeated);
  for (let start = 0; start < count; start += step) {
    let end = Math.min(start + step, count);
    if (fits(start, end)) continue;
    while (end - start > 1) {
      const middle = Math.floor((start + end) / 2);
      if (fits(start, middle)) start = middle;
      else end = middle;
    }
    throw refusal(rows, start);
  }
}

/** What a trace on a GPU can say, where no row or value is at hand. */
export function unfitValues({ operation, scheme }: Omit<Rows, 'values'>): Record<'nonFinite' | 'tooLarge', Refusal> {
  return {
    nonFinite: { code: 'INVALID_ARGUMENT', message: `${operation}: only finite values can be quantised` },
    tooLarge: {
      code: 'OVERFLOW',
      message: `${operation}: a value is too large for ${scheme.name}; scale the values down`,
    },
  };
}

interface EncodeAttrs extends Omit<Rows, 'values'> {
  readonly encoder: Encoder;
}

/** The CPU has no such kernel: JavaScript drives its encoding, in order to name a row that does not fit. */
export interface EncodingDevice extends Device {
  encode?(
    encoder: Encoder,
    values: View,
    bytes: View,
    refusals: ReturnType<typeof unfitValues>,
    importance?: View,
  ): void;
}

/** From `[rows, columns]` values, and any importance of the columns, to each row's bytes. */
const encodeBlocks: KernelOp<EncodeAttrs> = {
  kind: 'kernel',
  name: 'quantize',
  infer: ([{ shape }], { scheme }) => ({ format: UINT8, shape: [shape[0], rowBytesOf(scheme, shape[1])] }),
  lower(device: EncodingDevice, [values, importance], bytes, { encoder, ...rows }) {
    if (device.encode) return device.encode(encoder, values, bytes, unfitValues(rows), importance);
    withInterpreter(eager, () =>
      withTemporaries(() => encodeInto({ ...rows, values: wrap(values) }, encoder, bytes, importance)),
    );
  },
};

/** For `binary` and ggml's schemes, whose rows hold their own scales. */
export function encodedParts(
  rows: Omit<Rows, 'values'>,
  x: Tensor,
  { bitOrder, importance }: { bitOrder?: BitOrder; importance?: Tensor },
): Parts {
  const [{ scheme }, { shape }] = [rows, x];
  const columns = shape.at(-1)!;
  const encoder = bitOrder ? binaryEncoder(bitOrder) : ggmlEncoder(scheme.layout);
  const values = valueIn(x.reshape([product(shape.slice(0, -1)), columns]))!;
  const bytes = applyOp(encodeBlocks, importance ? [values, valueIn(importance)!] : [values], { ...rows, encoder });
  return { scheme, columns, bitOrder, bytes: bytes.reshape(shape.with(-1, bytes.shape[1])) };
}
