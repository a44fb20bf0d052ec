/** Quantises a tensor in batches of rows, to the bytes that the whole would give, and measures what that loses. */
import type { ErrorCode } from '../core/errors.js';
import { product, roundUp } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { rowBytesOf } from '../formats/schemes.js';
import type { OutgoingTensor, StoredTensor } from '../io/format.js';
import { blaming, tensorError } from '../io/messages.js';
import { outgoingPieces } from '../io/outgoing.js';
import { takesImportance, type SchemeTarget } from '../reports/planning/target.js';
import { statisticsOf } from '../reports/statistics.js';
import { tensor } from '../tensor/creation.js';
import { concat } from '../tensor/joining.js';
import { encodeMeasuring } from '../tensor/measured-encoding.js';
import { quantize, quantizeRows } from '../tensor/quantize.js';
import type { QuantizeOptions } from '../tensor/scaling.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { rotationOf, sampleStep } from '../tensor/rotated.js';
import { measureChange } from '../tensor/statistics.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Task } from './task.js';

/** One scale for the whole takes a pass of its own, and is what a row of the two extremes would get. */
async function withSharedScale(
  { file, step, reader }: Task,
  { name, scheme, options }: SchemeTarget,
): Promise<QuantizeOptions> {
  if (options.scale !== 'tensor') return options;
  const { min, max } = await statisticsOf(step.stored, reader, () => {});
  if (!min && !max) return options;
  const extremes = tensor([min!, ...new Array<number>(Math.max(scheme.multiple - 1, 1)).fill(max!)]);
  const { scales, zeroPoints, outerScales } = blaming(file, step.stored.name, undefined, () =>
    quantize(extremes, name, options),
  );
  return { ...options, scale: outerScales ?? scales, ...(zeroPoints && { zeroPoint: zeroPoints }) };
}

/** The centre takes a pass of its own too, over the rows that `quantize` would sample. */
async function withCentre({ step: { stored }, reader }: Task, { scheme }: SchemeTarget): Promise<QuantizeOptions> {
  const step = sampleStep(product(stored.shape.slice(0, -1)));
  const sample: Tensor[] = [];
  let done = 0;
  for await (const rows of reader.rowsOf(stored, () => {})) {
    sample.push(rows.slice(roundUp(done, step) - done, undefined, { step }).to(FLOAT32.name));
    done += rows.shape[0];
  }
  return { like: rotationOf('convert', scheme, concat(sample)) };
}

/** Batches of rows with their importance. They end where an expert does, since each has its own. */
async function* batchesOf(
  { step: { stored, target }, reader, advance }: Task,
  values?: Float32Array,
): AsyncGenerator<[Tensor, Tensor?]> {
  const [height, columns] = stored.shape.slice(-2);
  let done = 0;
  // A tile's rows must be in one batch.
  const tile = target?.scheme && target.options.blockSize;
  for await (const rows of reader.rowsOf(stored, advance, Array.isArray(tile) ? tile[0] : 1)) {
    if (!values) yield [rows];
    for (let start = 0; values && start < rows.shape[0];) {
      const expert = Math.floor((done + start) / height);
      const end = Math.min((expert + 1) * height - done, rows.shape[0]);
      yield [rows.slice(start, end), tensor(values.subarray(expert * columns, (expert + 1) * columns))];
      start = end;
    }
    done += rows.shape[0];
  }
}

/** ggml's blocks hold their own scales, so they go straight into the buffers that are written. */
function outgoingBlocks(task: Task, { name: dtype, scheme }: SchemeTarget, weights?: Float32Array): OutgoingTensor {
  const { file, step, results, addLoss } = task;
  const { name, shape } = step.stored;
  const rowBytes = rowBytesOf(scheme, shape.at(-1)!);
  async function* chunks(): AsyncGenerator<Uint8Array> {
    let firstRow = 0;
    for await (const [rows, importance] of batchesOf(task, weights)) {
      const bytes = results.next(rows.shape[0] * rowBytes);
      addLoss(
        blaming(file, name, undefined, () => encodeMeasuring('convert', scheme, { rows, firstRow, importance }, bytes)),
      );
      firstRow += rows.shape[0];
      yield bytes;
    }
  }
  const quantization = { companions: new Map() };
  return { name, dtype, shape, byteLength: product(shape.slice(0, -1)) * rowBytes, quantization, chunks };
}

export function outgoingQuantized(task: Task, target: SchemeTarget, weights?: Float32Array): OutgoingTensor {
  if (target.scheme.family === 'ggml') return outgoingBlocks(task, target, weights);
  const { file, step, addLoss } = task;
  const { name } = step.stored;
  async function* pieces(): AsyncGenerator<QuantizedTensor> {
    const options = await (target.scheme.family === 'rotated' ? withCentre : withSharedScale)(task, target);
    let done = 0;
    for await (const [rows, importance] of batchesOf(task, takesImportance(target) ? weights : undefined)) {
      const noise = options.seed !== undefined && { offset: step.firstIndex + done * rows.shape[1] };
      const piece = blaming(file, name, undefined, () =>
        quantizeRows('convert', rows, target.name, { ...options, ...noise, importance }, done),
      );
      addLoss(measureChange(rows, piece.to(FLOAT32.name)));
      done += rows.shape[0];
      yield piece;
    }
  }
  return outgoingAs(file, step.stored, target, pieces);
}

export function outgoingAs(
  file: string,
  { name, shape }: StoredTensor,
  { name: dtype, options }: SchemeTarget,
  pieces: () => AsyncIterable<QuantizedTensor>,
): OutgoingTensor {
  const mismatch = (code: ErrorCode, given: string): Error => tensorError(code, file, name, `gave ${given}`);
  return outgoingPieces('convert', { name, dtype, shape, options, pieces, mismatch });
}
