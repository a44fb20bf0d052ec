/** bitsandbytes' NF4 and FP4: nibbles that index a table, in blocks that run on from one row into the next. */
import { product, roundUp } from '../../../core/numbers.js';
import { findFormat, FLOAT32, UINT8 } from '../../../formats/dtypes.js';
import type { StoredTensor } from '../../format.js';
import { isRecord } from '../../json.js';
import { fits, isCount, type Decoder, type Layer } from './layer.js';
import { bytesIn, floatsOf, madeInUnits, tensorIn, type Source } from './reading.js';

const KINDS = ['nf4', 'fp4'];
const MOST_STATE_BYTES = 1 << 12;

const tableIn = async (table: Source): Promise<Float32Array> => (await tensorIn(table)).toFloat32Array();

async function readState(state: StoredTensor): Promise<Record<string, unknown>> {
  if (state.byteLength > MOST_STATE_BYTES) return {};
  const text = new TextDecoder().decode(await bytesIn(state));
  try {
    const fields: unknown = JSON.parse(text);
    return isRecord(fields) ? fields : {};
  } catch {
    return {};
  }
}

/** The scale of each block. Nested ones are themselves bytes that index a table, in blocks, around an offset. */
function scalesOf({ tensors }: Layer, state: Record<string, unknown>, blocks: number): Source | undefined {
  const [own, outer, table] = ['absmax', 'nested_absmax', 'nested_quant_map'].map((part) =>
    tensors.get(`weight.${part}`),
  );
  const { nested_blocksize: size, nested_offset: offset, nested_dtype: dtype } = state;
  if (size === undefined) return !outer && !table && fits(own, FLOAT32.name, [blocks]) ? own : undefined;
  if (!isCount(size) || typeof offset !== 'number' || dtype !== FLOAT32.name) return undefined;
  if (!fits(own, UINT8.name, [blocks]) || !fits(table, FLOAT32.name, [256])) return undefined;
  if (!fits(outer, FLOAT32.name, [Math.ceil(blocks / size)])) return undefined;
  const make = async (first: number, count: number): Promise<Float32Array> => {
    const [levels, factors, shift] = [await tableIn(table), await tableIn(outer), Math.fround(offset)];
    const codes = await bytesIn(own, first, count);
    return new Float32Array(count).map(
      (_, at) => Math.fround(levels[codes[at]] * factors[Math.floor((first + at) / size)]) + shift,
    );
  };
  return madeInUnits(FLOAT32.name, [blocks], make, 1);
}

export const bitsandbytes: Decoder = async (layer) => {
  const { tensors, isTransposed, held } = layer;
  const stateOf = (kind: string): StoredTensor | undefined => tensors.get(`weight.quant_state.bitsandbytes__${kind}`);
  const kind = KINDS.find(stateOf);
  const [codes, table] = [tensors.get('weight'), tensors.get('weight.quant_map')];
  if (!kind || !codes || !fits(table, FLOAT32.name, [16])) return [];
  const state = await readState(stateOf(kind)!);
  const { shape, blocksize: size } = state;
  if (state.quant_type !== kind || !isCount(size) || size % 2 !== 0) return [];
  if (!Array.isArray(shape) || shape.length < 2 || shape.length > (isTransposed ? 2 : 4) || !shape.every(isCount))
    return [];
  // The nibbles may be stored as any dtype, in one column.
  const [length, width] = [product(shape), (findFormat(codes.dtype)?.bits ?? NaN) / 8];
  if (!fits(codes, codes.dtype, [roundUp(Math.ceil(length / 2), width) / width, 1])) return [];
  const scales = scalesOf(layer, state, Math.ceil(length / size));
  if (!scales) return [];

  const make = async (first: number, count: number): Promise<Float32Array> => {
    const values = new Float32Array(roundUp(Math.min(count * size, length - first * size), 2));
    const bytes = await bytesIn(codes, (first * size) / 2, values.length / 2);
    const [levels, factors] = [
      await tableIn(table),
      floatsOf(await bytesIn(scales, 4 * first, 4 * count), FLOAT32.name),
    ];
    for (let block = 0, at = 0; block < count; block++) {
      const [factor, end] = [factors[block], Math.min(at + size / 2, bytes.length)];
      for (; at < end; at++) {
        values[2 * at] = levels[bytes[at] >> 4] * factor;
        values[2 * at + 1] = levels[bytes[at] & 15] * factor;
      }
    }
    return values;
  };
  const weight = madeInUnits(FLOAT32.name, shape, make, size);
  const sides = ['absmax', 'nested_absmax', 'nested_quant_map'].map((part) => tensors.get(`weight.${part}`));
  const members = [codes, ...sides, table, stateOf(kind)];
  return [{ weight: isTransposed ? held.transposed(weight) : weight, label: `BNB_${kind.toUpperCase()}`, members }];
};
