/** Quantises rows to ggml's blocks for a file, and measures the loss in the same pass. */
import { launch } from '../backends/launch.js';
import { withTemporaries } from '../backends/memory.js';
import { BFLOAT16, FLOAT16, FLOAT32, FLOAT64, UINT8 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import type { Scheme } from '../formats/schemes.js';
import { BLOCK_TOTALS, measuredEncodeJob } from '../kernels/measured-encoding.js';
import { expanded, isContiguous, type View } from '../kernels/view.js';
import { scalarView, viewOver } from '../ops/buffers.js';
import { temporaryCopy } from '../ops/execute.js';
import { readImportance } from './importance.js';
import { quantizeRows } from './quantize.js';
import { measureChange, totalLoss, type Loss } from './statistics.js';
import { viewOf, type Tensor } from './tensor.js';

const READ_IN_PLACE: readonly Format[] = [FLOAT32, FLOAT16, BFLOAT16];
/** What a thread takes at a time. It orders the sums, so it does not depend on how many threads there are. */
const RUN_ELEMENTS = 1 << 14;

export interface Batch {
  /** A matrix whose rows fill the scheme's blocks. */
  readonly rows: Tensor;
  /** What messages call the first. */
  readonly firstRow: number;
  readonly importance?: Tensor;
}

/** Gives nothing if some block does not fit. */
function inOnePass({ layout }: Scheme, values: View, bytes: Uint8Array, importance?: View): Loss | undefined {
  const [count, length] = [bytes.length / layout.bytes, RUN_ELEMENTS / layout.size];
  const whole = Math.floor(count / length);
  const totals = new Float64Array(Math.ceil(count / length) * BLOCK_TOTALS.length);
  const failed = scalarView(0, UINT8);
  const encode = (first: number, runs: number, blocks: number): void => {
    const from = (view: View, stride: number): View => ({ ...view, offset: view.offset + first * stride });
    const operands = {
      values: from(values, RUN_ELEMENTS),
      importance: importance && from(importance, RUN_ELEMENTS),
      blocks: from(viewOver(bytes, { format: UINT8, shape: [bytes.length] }), length * layout.bytes),
      totals: from(viewOver(totals, { format: FLOAT64, shape: [totals.length] }), BLOCK_TOTALS.length),
      failed,
    };
    if (runs * blocks > 0) launch('quantize', measuredEncodeJob(layout, runs, blocks, operands));
  };
  encode(0, whole, length);
  encode(whole, 1, count % length);
  if (new Uint8Array(failed.storage.buffer)[0] !== 0) return undefined;

  let [squaredValues, squaredErrors, largestError, becameZero] = [0, 0, 0, 0];
  for (let at = 0; at < totals.length; at += BLOCK_TOTALS.length) {
    squaredValues += totals[at];
    squaredErrors += totals[at + 1];
    largestError = Math.max(largestError, totals[at + 2]);
    becameZero += totals[at + 3];
  }
  const [norm, errorNorm] = [squaredValues, squaredErrors].map((squares) => ({ squares, unit: 1 }));
  return { ...totalLoss([]), norm, errorNorm, largestError, becameZero };
}

/** Fills `bytes` with what `quantize` would give for one of ggml's schemes, or throws what it would. */
export function encodeMeasuring(operation: string, scheme: Scheme, batch: Batch, bytes: Uint8Array): Loss {
  const { rows, firstRow, importance } = batch;
  const values = viewOf(operation, rows);
  if (READ_IN_PLACE.includes(values.format) && isContiguous(values)) {
    const weights = importance && viewOf(operation, readImportance(operation, importance, values.shape[1]));
    const loss = withTemporaries(() =>
      inOnePass(scheme, values, bytes, weights && temporaryCopy(operation, expanded(weights, values.shape), FLOAT32)),
    );
    if (loss) return loss;
  }
  // This way takes any values, and names one that does not fit.
  const quantized = quantizeRows(operation, rows, scheme.name, { importance }, firstRow);
  bytes.set(quantized.toBytes());
  return measureChange(rows, quantized.to(FLOAT32.name));
}
