/** MLX: codes in uint32 words under the weight's own name, with `scales` and, for integers, `biases`. */
import { findScheme } from '../../../formats/schemes.js';
import { isRecord } from '../../json.js';
import { weightOfBlocks } from './floats.js';
import { weightOfIntegers } from './integers.js';
import { fits, isCount, type Decoder } from './layer.js';

const BITS: readonly unknown[] = [2, 3, 4, 5, 6, 8];
/** They are our schemes of the same names. */
const FLOAT_MODES: readonly unknown[] = ['mxfp4', 'mxfp8', 'nvfp4'];

export const mlx: Decoder = (layer) => {
  const { name, tensors, config } = layer;
  const [codes, scales, biases] = ['weight', 'scales', 'biases'].map((leaf) => tensors.get(leaf));
  // The shapes cannot tell 4 bits in groups of 64 from 8 bits in groups of 32.
  const own =
    config.mlx && Object.hasOwn(config.mlx, name) && config.mlx[name] !== true ? config.mlx[name] : config.mlx;
  if (!isRecord(own) || !codes || codes.shape.length < 2 || !fits(codes, 'uint32', codes.shape)) return [];
  const { bits, group_size: size, mode = 'affine' } = own;
  if (!isCount(bits) || !isCount(size) || !BITS.includes(bits) || (layer.isTransposed && codes.shape.length > 2))
    return [];
  const shape = codes.shape.with(-1, (32 * codes.shape.at(-1)!) / bits);
  const [label, members] = [`MLX_${bits}BIT`, [codes, scales, biases]];
  if (FLOAT_MODES.includes(mode)) {
    const { apart, multiple } = findScheme(mode)!;
    if (biases || bits !== apart!.codes.bits || size !== multiple || layer.isTransposed) return [];
    const weight = weightOfBlocks(mode as string, codes, scales, shape);
    return weight ? [{ weight, label, members }] : [];
  }
  const sides = shape.with(-1, shape.at(-1)! / size);
  if (mode !== 'affine' || !fits(scales, 'float', sides) || !fits(biases, 'float', sides)) return [];
  return [{ weight: weightOfIntegers(layer, { shape, bits, codes, scales, biases, groups: size }), label, members }];
};
