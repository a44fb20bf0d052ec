/** Narrow floats in blocks, which are stored just as our MX and NVFP4 schemes have them. */
import { FLOAT32, UINT8 } from '../../../formats/dtypes.js';
import { findScheme } from '../../../formats/schemes.js';
import type { Role, StoredTensor } from '../../format.js';
import { fits, type Weight } from './layer.js';
import { madeInUnits } from './reading.js';

/** Nothing unless there is a scale of a byte for each block. */
export function weightOfBlocks(
  dtype: string,
  codes: StoredTensor,
  scales: StoredTensor | undefined,
  shape: readonly number[],
  outerScale = async (): Promise<number> => 1,
): Weight | undefined {
  const { family, multiple: blockSize, apart } = findScheme(dtype)!;
  const blocks = shape.with(-1, shape.at(-1)! / blockSize);
  if (![UINT8, apart!.scales].some(({ name }) => fits(scales, name, blocks))) return undefined;
  const companions = new Map<Role, StoredTensor>([['scales', { ...scales!, dtype: apart!.scales.name }]]);
  if (family === 'nvfp4') {
    const outer = madeInUnits(FLOAT32.name, [1], async () => Float32Array.of(await outerScale()));
    companions.set('outerScales', { ...outer, name: codes.name });
  }
  return { ...codes, dtype, shape, quantization: { blockSize, companions } };
}
