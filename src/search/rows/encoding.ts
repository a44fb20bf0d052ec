/** From float32 vectors to what a segment keeps of them. */
import { DemitensorError } from '../../core/errors.js';
import { findFormat } from '../../formats/dtypes.js';
import { findScheme } from '../../formats/schemes.js';
import { quantizeRows } from '../../tensor/quantize.js';
import { QuantizedTensor } from '../../tensor/quantized.js';
import type { Tensor } from '../../tensor/tensor.js';
import { distortionOf, type Settings } from '../settings.js';
import { finerCopy } from './finer.js';
import type { Segment } from './segment.js';

const OPERATION = 'upsert';
const [MOST_STAGED_ROWS, MOST_STAGED_VALUES] = [1 << 10, 1 << 21];

/** Rotated codes need a centre, which a few rows would give badly. So rows are staged in float32 until so many are together. */
export function leastToEncode(settings: Settings): number {
  if (distortionOf(settings) === undefined) return 0;
  return Math.min(MOST_STAGED_ROWS, Math.ceil(MOST_STAGED_VALUES / settings.dimensions));
}

export const isStaged = (settings: Settings, { codes }: Pick<Segment, 'codes'>): boolean =>
  distortionOf(settings) !== undefined && !(codes instanceof QuantizedTensor);

/** A plain dtype has no scale, so values that it cannot hold are refused. */
function converted(values: Tensor, dtype: string, firstRow: number): Tensor {
  const isFloat = findFormat(dtype)!.kind === 'float';
  const codes = values.to(dtype);
  const back = codes.to('float32');
  const fits = isFloat ? back.isFinite() : back.eq(values);
  if (fits.all().item()) return codes;
  const at = Number(fits.argmin().item());
  const [row, column] = [firstRow + Math.floor(at / values.shape[1]), at % values.shape[1]];
  throw new DemitensorError(
    isFloat ? 'OVERFLOW' : 'INVALID_ARGUMENT',
    `${OPERATION}: row ${row} has ${values.toFloat32Array()[at]} in column ${column}, which ${dtype} cannot hold; use a scheme such as rq4, or a wider dtype`,
  );
}

/** `like` has the centre, for a rotated scheme. `firstRow` is for messages. */
export function encode(
  settings: Settings,
  values: Tensor,
  { like, firstRow = 0 }: { like?: QuantizedTensor; firstRow?: number },
): Pick<Segment, 'codes' | 'finer'> {
  const { dtype } = settings;
  const codes = findScheme(dtype)
    ? quantizeRows(OPERATION, values, dtype, like && { like }, firstRow)
    : converted(values, dtype, firstRow);
  return { codes, finer: finerCopy(settings, values) };
}
