/** GPTQ and AWQ. Both have `qweight`, `qzeros` and `scales`, with a row for each input or group of inputs. */
import { INT32, INT8, UINT8 } from '../../../formats/dtypes.js';
import type { StoredTensor } from '../../format.js';
import { isRecord } from '../../json.js';
import { readGroups, unpackRows, weightOfIntegers, type Groups } from './integers.js';
import { fits, isCount, type Decoder, type Layer } from './layer.js';
import { bytesIn, madeInUnits, rowsIn, type Source } from './reading.js';

const GPTQ_BITS = [2, 3, 4, 8];
/** Which nibble of AWQ's word has each of its eight outputs. */
const AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7];

function partsOf({ tensors }: Layer): Record<'codes' | 'zeros' | 'scales', StoredTensor> | undefined {
  const [codes, zeros, scales] = ['qweight', 'qzeros', 'scales'].map((leaf) => tensors.get(leaf));
  const isMatrix = (tensor: StoredTensor | undefined, dtype: string): tensor is StoredTensor =>
    tensor?.shape.length === 2 && fits(tensor, dtype, tensor.shape);
  const areWhole = isMatrix(codes, INT32.name) && isMatrix(zeros, INT32.name) && isMatrix(scales, 'float');
  return areWhole && zeros.shape[0] === scales.shape[0] ? { codes, zeros, scales } : undefined;
}

function statedGroups(size: unknown, columns: number, count: number): Groups | undefined {
  const own = size === -1 ? columns : size;
  return isCount(own) && Math.ceil(columns / own) === count ? own : undefined;
}

/** `pointAt` gives one from a group's row of stored ones. */
function zeroPointsOf(
  { held }: Layer,
  zeros: StoredTensor,
  [rows, bits]: readonly [number, number],
  pointAt: (stored: Uint8Array, at: number) => number,
): Source {
  const byGroup = madeInUnits(INT8.name, [zeros.shape[0], rows], async (first, count) => {
    const stored = unpackRows(await rowsIn(zeros, first, count), count, rows, bits);
    return stored.map((_, at) => pointAt(stored, at) - 2 ** (bits - 1));
  });
  return held.transposed(byGroup);
}

export const gptq: Decoder = async (layer) => {
  const { config, tensors, held } = layer;
  const { checkpoint_format: format = config.settings.format ?? 'gptq', dynamic, ...settings } = config.settings;
  const parts = partsOf(layer);
  if (!parts || config.method !== 'gptq' || settings.is_marlin_format) return [];
  if (format !== 'gptq' && format !== 'gptq_v2') return [];
  const { codes, zeros, scales } = parts;
  const [count, rows] = scales.shape;
  const bits = (32 * zeros.shape[1]) / rows;
  const columns = (32 * codes.shape[0]) / bits;
  // Patterns may give some layers settings of their own, which only their tensors show here.
  const varies = isRecord(dynamic) && Object.keys(dynamic).length > 0;
  if (!GPTQ_BITS.includes(bits) || !isCount(columns) || codes.shape[1] !== rows || (!varies && bits !== settings.bits))
    return [];
  const indices = tensors.get('g_idx');
  if (indices ? !fits(indices, INT32.name, [columns]) : varies || settings.desc_act) return [];
  const groups = indices ? await readGroups(indices, count) : statedGroups(settings.group_size, columns, count);
  if (groups === undefined) return [];
  // Version 1 stores each zero point less one, so that 0 wraps round.
  const lost = format === 'gptq' ? 1 : 0;
  const weight = weightOfIntegers(layer, {
    shape: [rows, columns],
    bits,
    codes: held.transposed(codes),
    scales: held.transposed(scales),
    zeroPoints: zeroPointsOf(layer, zeros, [rows, bits], (stored, at) => (stored[at] + lost) % 2 ** bits),
    groups,
  });
  return [{ weight, label: `GPTQ_${bits}BIT`, members: [codes, scales, zeros, indices] }];
};

/** Each output's codes side by side. Two inputs fill a byte. */
function awqRows(stored: Uint8Array, rows: number, columns: number): Uint8Array {
  const [words, pitch, rowBytes] = [new Int32Array(stored.buffer), rows / 8, columns / 2];
  const bytes = new Uint8Array(stored.length);
  // A few inputs at a time stay in the cache.
  for (let start = 0; start < rowBytes; start += 64) {
    for (let word = 0; word < pitch; word++) {
      for (let pair = start; pair < Math.min(start + 64, rowBytes); pair++) {
        const [low, high] = [words[2 * pair * pitch + word], words[(2 * pair + 1) * pitch + word]];
        for (let row = 0; row < 8; row++) {
          const shift = 4 * AWQ_PLACES[row];
          bytes[(8 * word + row) * rowBytes + pair] = ((low >>> shift) & 15) | (((high >>> shift) & 15) << 4);
        }
      }
    }
  }
  return bytes;
}

export const awq: Decoder = (layer) => {
  const { config, held } = layer;
  const { version, format, bits = 4, group_size: size, backend, zero_point: hasZeroPoints = true } = config.settings;
  const parts = partsOf(layer);
  const isGemm = [version, format].every((each) => each === undefined || String(each).toLowerCase() === 'gemm');
  if (!parts || config.method !== 'awq' || !isGemm || bits !== 4 || !hasZeroPoints || backend === 'llm-awq') return [];
  const { codes, zeros, scales } = parts;
  const [[count, rows], [columns]] = [scales.shape, codes.shape];
  const groups = statedGroups(size, columns, count);
  if (groups === undefined || columns % 2 !== 0 || [codes, zeros].some(({ shape }) => 8 * shape[1] !== rows)) return [];
  const weight = weightOfIntegers(layer, {
    shape: [rows, columns],
    bits,
    codes: held.whole(UINT8.name, [rows, columns / 2], async () => awqRows(await bytesIn(codes), rows, columns)),
    scales: held.transposed(scales),
    zeroPoints: zeroPointsOf(layer, zeros, [rows, bits], (stored, at) => stored[at - (at % 8) + AWQ_PLACES[at % 8]]),
    groups,
  });
  return [{ weight, label: 'AWQ_4BIT', members: [codes, scales, zeros] }];
};
