/** Gives values to the tensors whose types are only read, with the scales that some keep in tensors of their own. */
import { option } from '../../core/audience.js';
import { show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { findFormat, FLOAT32 } from '../../formats/dtypes.js';
import { spanOfContiguous } from '../../kernels/view.js';
import { fromBytes } from '../../tensor/assembling.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import type { StoredTensor } from '../format.js';
import { quote, tensorError } from '../messages.js';
import { isWidened, WIDENED, type WidenedType } from './tensor-types.js';

/** How many values are decoded at a time. */
const SLAB_ELEMENTS = 1 << 18;
/** The types that are made with a scale beside them. */
const SCALED: readonly string[] = ['NVFP4', 'F8_E4M3'] satisfies WidenedType[];

async function scalesIn(scale: StoredTensor): Promise<Float32Array> {
  const bytes = new Uint8Array(scale.byteLength);
  await scale.readInto(bytes, 0);
  return fromBytes(bytes, { dtype: scale.dtype }).toFloat32Array();
}

function bytesOf(values: Tensor): Uint8Array {
  const { buffer, byteOffset, byteLength } = spanOfContiguous(viewOf('read', values));
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** `scale` has a number for each equal part of the tensor. */
function widened(stored: StoredTensor, scale?: StoredTensor): StoredTensor {
  const type = stored.dtype as WidenedType;
  const [, length, bytes] = WIDENED[type];
  const size = product(stored.shape);
  const part = scale ? size / product(scale.shape) : size;

  async function readInto(target: Uint8Array, offset: number): Promise<void> {
    const { decodeBlocks } = await import('./blocks.js');
    const scales = scale && (await scalesIn(scale));
    for (let done = 0; done < target.length;) {
      const first = Math.floor((offset + done) / (4 * length)) * length;
      const which = Math.floor(first / part);
      const end = Math.min(first + SLAB_ELEMENTS, (which + 1) * part, (offset + target.length) / 4);
      const blocks = new Uint8Array(Math.ceil((end - first) / length) * bytes);
      await stored.readInto(blocks, (first / length) * bytes);
      const values = decodeBlocks(type, { length, bytes }, blocks);
      const start = offset + done - 4 * first;
      const piece = bytesOf(scales ? values.mul(scales[which]) : values).subarray(start, start + target.length - done);
      target.set(piece, done);
      done += piece.length;
    }
  }
  return { name: stored.name, dtype: FLOAT32.name, shape: stored.shape, byteLength: 4 * size, readInto };
}

/** llama.cpp multiplies each matrix of `NAME.weight` by its number in `NAME.scale`. `NAME.input_scale` is for activations. */
function withScale(file: string, weight: StoredTensor, byName: ReadonlyMap<string, StoredTensor>): StoredTensor {
  const beside = (suffix: string): StoredTensor | undefined =>
    weight.name.endsWith('.weight') ? byName.get(weight.name.replace(/weight$/, suffix)) : undefined;
  const [scale, inputScale] = [beside('scale'), beside('input_scale')];
  const matrices = product(weight.shape.slice(0, -2));
  if (scale && (findFormat(scale.dtype)?.kind !== 'float' || product(scale.shape) !== matrices)) {
    const problem = `is ${weight.dtype} of shape ${show(weight.shape)}, and ${quote(scale.name)} is not a float for each of its matrices`;
    const remedy = `${option('separateScales', true)} takes codes and scales as they are stored`;
    return {
      ...weight,
      widen: widened,
      refusal: tensorError('UNSUPPORTED_DTYPE', file, weight.name, `${problem}; ${remedy}`),
    };
  }
  const sides = [scale, inputScale].filter((each) => each !== undefined);
  return {
    ...weight,
    widen: (stored) => widened(stored, scale),
    ...(sides.length > 0 && { members: [weight, ...sides] }),
  };
}

/** A scale that is applied is no longer listed, but is copied with its weight. */
export function withValues(file: string, tensors: readonly StoredTensor[], separateScales = false): StoredTensor[] {
  const byName = new Map(tensors.map((each) => [each.name, each]));
  const readable = tensors.map((each): StoredTensor => {
    if (SCALED.includes(each.dtype) && !separateScales) return withScale(file, each, byName);
    return isWidened(each.dtype) ? { ...each, widen: widened } : each;
  });
  const sides = new Set(readable.flatMap(({ members = [] }) => members.slice(1).map(({ name }) => name)));
  return readable.filter(({ name }) => !sides.has(name));
}
