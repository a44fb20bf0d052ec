/** The finer copy of the vectors. Each row is divided by a power of two, so that float16 serves at any magnitude. */
import { bytesIn } from '../../core/buffers.js';
import { clamp, powerOfTwo } from '../../core/numbers.js';
import { findFormat } from '../../formats/dtypes.js';
import { byteLengthOf } from '../../formats/format.js';
import { spanOfContiguous } from '../../kernels/view.js';
import { composite } from '../../tensor/composite.js';
import { tensor } from '../../tensor/creation.js';
import { overBytes } from '../../tensor/over-bytes.js';
import { valueIn, viewOf, type Tensor } from '../../tensor/tensor.js';
import type { Settings } from '../settings.js';
import { columnOver, readRows } from './column.js';
import type { Picked, Segment } from './segment.js';

const OPERATION = 'VectorIndex';
/** Those of float32's normal numbers. */
const [LEAST_EXPONENT, MOST_EXPONENT] = [-126, 127];

export const finerRowBytes = ({ rescore, dimensions }: Settings): number =>
  byteLengthOf(findFormat(rescore)!, dimensions);

/** In one pass, which leaves no matrix in between for the collector. */
function fused(name: string, inputs: readonly Tensor[], body: (...inputs: Tensor[]) => Tensor): Tensor {
  return composite({ operation: OPERATION, inputs: inputs.map((each) => valueIn(each)!), settings: [name] }, body);
}

/** The largest magnitude of each row, or NaN where it has one. */
export const peaksOf = (values: Tensor): Float32Array =>
  fused('peaks', [values], (x) => x.abs().max({ axis: 1 })).toFloat32Array();

export function finerCopy(settings: Settings, values: Tensor): Segment['finer'] {
  const { rescore } = settings;
  if (!rescore) return undefined;
  const scales = peaksOf(values).map((peak) =>
    powerOfTwo(clamp(Math.floor(Math.log2(peak)), LEAST_EXPONENT, MOST_EXPONENT)),
  );
  const scaled = fused(rescore, [values, tensor(scales, { shape: [-1, 1] })], (x, by) => x.div(by).to(rescore));
  return { values: columnOver(bytesIn(spanOfContiguous(viewOf(OPERATION, scaled))), finerRowBytes(settings)), scales };
}

/** The picked rows in float32, from segments that have a finer copy. */
export async function readFiner(settings: Settings, picks: readonly Picked[]): Promise<Tensor> {
  const rowBytes = finerRowBytes(settings);
  const scales = new Float32Array(
    picks.flatMap(({ segment, rows }) => Array.from(rows, (row) => segment.finer!.scales[row])),
  );
  const bytes = new Uint8Array(scales.length * rowBytes);
  let filled = 0;
  await Promise.all(
    picks.map(({ segment, rows }) =>
      readRows(segment.finer!.values, rows, bytes.subarray(filled, (filled += rows.length * rowBytes))),
    ),
  );
  const scaled = overBytes('search', bytes, settings.rescore, [scales.length, settings.dimensions]);
  return scaled.mul(tensor(scales, { shape: [-1, 1] }));
}

export const decodedRows = ({ segment, rows }: Picked): Tensor => segment.codes.take(tensor(rows)).to('float32');

/** The nearest to the given vectors that the index has, in float32. */
export async function readVectors(settings: Settings, picked: Picked): Promise<Tensor> {
  return picked.segment.finer ? readFiner(settings, [picked]) : decodedRows(picked);
}
