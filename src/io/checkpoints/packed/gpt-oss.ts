/** gpt-oss's experts in MXFP4: `blocks` of shape `[experts, out, in / 32, 16]`, and a byte of `scales` for each. */
import { FLOAT32, FLOAT8_E8M0FNU, UINT8 } from '../../../formats/dtypes.js';
import { assemble } from '../../../tensor/assembling.js';
import { concat } from '../../../tensor/joining.js';
import type { Tensor } from '../../../tensor/tensor.js';
import type { StoredTensor } from '../../format.js';
import { weightOfBlocks } from './floats.js';
import { fits, type Decoded, type Decoder, type Layer } from './layer.js';
import { bytesIn, madeInUnits, tensorIn, type Source } from './reading.js';

const [BLOCK, BLOCK_BYTES] = [32, 16];

/** As `[experts, in, out]`. */
function transposed({ held }: Layer, blocks: StoredTensor, scales: StoredTensor): Source {
  const [experts, rows, groups] = scales.shape;
  const columns = groups * BLOCK;
  const ofExperts = (stored: StoredTensor, dtype: string): ((expert: number) => Source) => {
    const [length, known] = [stored.byteLength / experts, new Map<number, Source>()];
    const make = (expert: number): Source =>
      held.whole(dtype, [rows, length / rows], () => bytesIn(stored, expert * length, length));
    return (expert) => known.get(expert) ?? known.set(expert, make(expert)).get(expert)!;
  };
  const [codesOf, scalesOf] = [ofExperts(blocks, UINT8.name), ofExperts(scales, FLOAT8_E8M0FNU.name)];
  // A unit is the 32 inputs that share scales.
  async function make(first: number, count: number): Promise<Uint8Array> {
    const pieces: Tensor[] = [];
    for (let at = first; at < first + count;) {
      const [expert, start] = [Math.floor(at / groups), at % groups];
      const end = Math.min(start + first + count - at, groups);
      const codes = (await tensorIn(codesOf(expert))).slice(start * BLOCK_BYTES, end * BLOCK_BYTES, { axis: 1 });
      const own = (await tensorIn(scalesOf(expert))).slice(start, end, { axis: 1 });
      const shape = [rows, (end - start) * BLOCK];
      pieces.push(assemble('read', codes, { dtype: 'mxfp4', shape, scales: own }).to(FLOAT32.name).transpose());
      at += end - start;
    }
    return (pieces.length > 1 ? concat(pieces) : pieces[0]).toBytes();
  }
  return madeInUnits(FLOAT32.name, [experts, columns, rows], make, BLOCK * rows);
}

export const gptOss: Decoder = (layer) => {
  const { name, tensors, config } = layer;
  if (config.method !== undefined && config.method !== 'mxfp4') return [];
  // OpenAI's own files have the parts under the weight's name. transformers has them beside it, and the weight transposed.
  const leaves = /mlp[12]_weight$/.test(name) ? [''] : ['gate_up_proj', 'down_proj'];
  return leaves.flatMap((leaf): Decoded[] => {
    const [blocks, scales] = ['blocks', 'scales'].map((part) => tensors.get(leaf ? `${leaf}_${part}` : part));
    if (scales?.shape.length !== 3 || !fits(blocks, UINT8.name, [...scales.shape, BLOCK_BYTES])) return [];
    const weight = weightOfBlocks('mxfp4', blocks, scales, scales.shape.with(-1, scales.shape[2] * BLOCK));
    if (!weight) return [];
    return [
      {
        leaf,
        weight: leaf ? transposed(layer, blocks, scales) : weight,
        label: 'GPT_OSS_MXFP4',
        members: [blocks, scales],
      },
    ];
  });
};
