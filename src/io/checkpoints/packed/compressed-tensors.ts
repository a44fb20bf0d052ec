/** compressed-tensors' `weight_packed`: integers in int32 words, or 4-bit floats in bytes. */
import { findFormat, INT32, INT8, UINT8 } from '../../../formats/dtypes.js';
import type { StoredTensor } from '../../format.js';
import { blocksOf, groupsIn, hasTransforms } from '../config.js';
import { sharingOf, spreadOver } from '../sharing.js';
import { weightOfBlocks } from './floats.js';
import { readGroups, unpackRows, weightOfIntegers } from './integers.js';
import { fits, isCount, type Decoded, type Decoder, type Layer } from './layer.js';
import { tensorIn, type Source } from './reading.js';

export const METHOD = 'compressed-tensors';
export const PACKED_FORMAT = 'pack-quantized';

export const wordsFor = (count: number, bits: number): number => Math.ceil((count * bits) / 32);

function floats({ tensors, config }: Layer, codes: StoredTensor): Decoded[] {
  const [scales, global] = [tensors.get('weight_scale'), tensors.get('weight_global_scale')];
  const dtype = global ? 'nvfp4' : 'mxfp4';
  if (!groupsIn(config.settings).some(({ format }) => format === `${dtype}-${PACKED_FORMAT}`)) return [];
  if (global && !fits(global, 'float', [1]) && !fits(global, 'float', [])) return [];
  // It divides.
  const outerScale = global && (async (): Promise<number> => 1 / Number((await tensorIn(global)).item()));
  const weight = weightOfBlocks(dtype, codes, scales, codes.shape.with(-1, 2 * codes.shape[1]), outerScale);
  return weight ? [{ weight, label: dtype, members: [codes, scales, global] }] : [];
}

/** They are packed down each column. */
function packedZeroPoints({ held }: Layer, stored: StoredTensor, rows: number, bits: number): Source {
  const groups = stored.shape[1];
  const byGroup = async (): Promise<Uint8Array> =>
    unpackRows((await tensorIn(stored)).transpose().toBytes(), groups, rows, bits).map(
      (point) => point - 2 ** (bits - 1),
    );
  return held.transposed(held.whole(INT8.name, [groups, rows], byGroup));
}

async function integers(layer: Layer, codes: StoredTensor): Promise<Decoded[]> {
  const { tensors, config } = layer;
  const [scale, stated, points, indices] = ['scale', 'shape', 'zero_point', 'g_idx'].map((part) =>
    tensors.get(`weight_${part}`),
  );
  if (!scale || !fits(scale, 'float', scale.shape)) return [];
  if (!['int64', INT32.name].some((dtype) => fits(stated, dtype, [2]))) return [];
  const shape = Array.from((await tensorIn(stated!)).toFloat64Array());
  const [rows, columns] = shape;
  // A layer's own group is found by matching patterns against its module. Its shapes must tell as much.
  const readings = groupsIn(config.settings).flatMap(({ format, weights }) => {
    const { num_bits: bits, type = 'int', symmetric = true, actorder } = weights;
    if (format !== PACKED_FORMAT || type !== 'int' || !isCount(bits) || bits > 8) return [];
    // Older versions split no code between words. Only whole runs of 32 show that this is not one of those.
    if (!fits(codes, INT32.name, [rows, wordsFor(columns, bits)]) || (32 % bits !== 0 && columns % 32 !== 0)) return [];
    if ((!symmetric && !points) || ([true, 'group', 'dynamic'].includes(actorder as string) && !indices)) return [];
    const sharing = sharingOf(shape, scale.shape, blocksOf(weights));
    const isStated = sharing?.blockSize === undefined || blocksOf(weights).length > 0;
    return sharing && isStated
      ? [{ bits, sharing, key: [bits, sharing.blockSize, sharing.rowOfScales(rows - 1)].join() }]
      : [];
  });
  if (new Set(readings.map(({ key }) => key)).size !== 1) return [];
  const [{ bits, sharing }] = readings;
  const spread = (side: StoredTensor): Source => spreadOver({ shape }, side, sharing, findFormat(side.dtype)!);

  const arePacked =
    fits(points, INT32.name, [wordsFor(rows, bits), sharing.groups]) && fits(scale, 'float', [rows, sharing.groups]);
  if (points && !arePacked && !fits(points, INT8.name, scale.shape)) return [];
  if (indices && !fits(indices, INT32.name, [columns])) return [];
  const groups = indices ? await readGroups(indices, sharing.groups) : (sharing.blockSize ?? columns);
  if (groups === undefined) return [];
  const scales = spread(scale);
  const zeroPoints = points && (arePacked ? packedZeroPoints(layer, points, rows, bits) : spread(points));
  const weight = weightOfIntegers(layer, { shape, bits, codes, scales, zeroPoints, groups });
  return [{ weight, label: `PACKED_${bits}BIT`, members: [codes, scale, points, indices, stated] }];
}

export const compressedTensors: Decoder = (layer) => {
  const { method, settings } = layer.config;
  const codes = layer.tensors.get('weight_packed');
  if (codes?.shape.length !== 2 || method !== METHOD || hasTransforms(settings) || layer.isTransposed) return [];
  return codes.dtype === UINT8.name ? floats(layer, codes) : integers(layer, codes);
};
