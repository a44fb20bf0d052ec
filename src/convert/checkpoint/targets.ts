/** Fits a conversion's steps to what transformers and vLLM load. */
import { option } from '../../core/audience.js';
import { product, sum } from '../../core/numbers.js';
import { BFLOAT16, findFormat, FLOAT16, FLOAT8_E4M3FN } from '../../formats/dtypes.js';
import { findScheme } from '../../formats/schemes.js';
import type { StoredTensor } from '../../io/format.js';
import { fileError, quote } from '../../io/messages.js';
import type { Reason } from '../../reports/figures.js';
import type { Step } from '../../reports/planning/plan.js';
import { targetOf, type SchemeTarget, type Target } from '../../reports/planning/target.js';
import type { ConversionOptions } from '../options.js';
import type { Layers } from './layers.js';

/** Those that vLLM has kernels for, the usual one first. */
const GROUP_SIZES = [128, 64, 32];
const [FP8, INTEGERS] = [FLOAT8_E4M3FN.name, ['int8', 'int4']];

export const isWide = (dtype: string): boolean => findFormat(dtype)?.kind === 'float' && findFormat(dtype)!.bits >= 16;

/** Whether the layout has codes of this dtype. */
export const isHeld = (dtype: string): boolean => dtype === FP8 || INTEGERS.includes(dtype);

/** `what` is something that the layout lacks. */
export function unheld(folder: string, what: string): Error {
  const choices =
    'float32, float16 or bfloat16; float8_e4m3fn with a scale for the tensor, each row or each tile, such as 128x128; ' +
    'or int8 or int4 with a scale for each row or block';
  const problem = `a folder for transformers and vLLM cannot hold ${what}; use ${choices}`;
  return fileError('UNSUPPORTED_DTYPE', folder, `${problem}. A .safetensors file holds any scheme`);
}

/** The rows and columns that share a scale, if the options give a block. */
export function blockOf({ options: { blockSize } }: SchemeTarget): readonly number[] | undefined {
  return typeof blockSize === 'number' ? [1, blockSize] : blockSize;
}

export function checkTarget(folder: string, target: Target): void {
  const { name, scheme } = target;
  if (!isWide(name) && !isHeld(name)) throw unheld(folder, name);
  if (!scheme) {
    if (name === FP8 && target.options.overflow !== undefined) throw unheld(folder, `${name} without scales`);
    return;
  }
  const { scale } = target.options;
  const [height] = blockOf(target) ?? (scale === 'block' ? [1] : []);
  if (name === FP8 && height === 1) throw unheld(folder, `${name} in blocks of one row`);
  if (name !== FP8 && height > 1) throw unheld(folder, `${name} in tiles`);
  if (name !== FP8 && (scale === 'tensor' || typeof scale === 'number')) throw unheld(folder, `${name} with one scale`);
}

/** The dtype that most of the model's plain values have. */
function dtypeOf(tensors: readonly StoredTensor[]): string {
  const counts = new Map([[BFLOAT16.name as string, 0]]);
  for (const { dtype, shape, quantization, foreign } of tensors)
    if (isWide(dtype) && !quantization && !foreign) counts.set(dtype, (counts.get(dtype) ?? 0) + product(shape));
  return [...counts].reduce((most, each) => (each[1] > most[1] ? each : most))[0];
}

/** The largest of those that suit the most weights. Runtimes are fastest with one size for a whole model. */
function groupSizeFor(weights: readonly StoredTensor[]): number {
  const suited = (size: number): number =>
    sum(weights.map(({ shape }) => (shape[1] % size === 0 ? product(shape) : 0)));
  return GROUP_SIZES.reduce((best, size) => (suited(size) > suited(best) ? size : best));
}

export function adaptSteps(folder: string, steps: readonly Step[], layers: Layers, options: ConversionOptions): Step[] {
  const tensors = steps.map(({ stored }) => stored);
  const [dtype, groupSize] = [dtypeOf(tensors), groupSizeFor(tensors.filter(layers.isLinear))];

  function withDefaults({ name, options: given }: Target): SchemeTarget {
    const { scale, blockSize, scaleDtype } = given as SchemeTarget['options'];
    const isGrouped = blockSize === undefined && (scale === 'block' || (scale === undefined && name === 'int4'));
    // Runtimes bring scales into the model's dtype, which must not round them again.
    const own = scaleDtype ?? (dtype === FLOAT16.name ? 'float16' : 'bfloat16');
    return {
      name,
      scheme: findScheme(name)!,
      options: { ...given, scaleDtype: own, ...(isGrouped && { blockSize: groupSize }) },
    };
  }

  /** Another tool's codes cannot stay among ours. */
  function left({ stored, firstIndex }: Step, kept: Reason): Step {
    if (isWide(stored.dtype)) return { stored, firstIndex, kept };
    return { stored, firstIndex, target: targetOf({ to: dtype }) };
  }

  function adapted(step: Step): Step {
    const { stored, target, kept } = step;
    const isAsked = kept === 'same-dtype' && stored.dtype === options.to && INTEGERS.includes(stored.dtype);
    if (kept && stored.quantization && (isAsked || !stored.members)) {
      // The same codes go into the new layout, with no loss.
      if (layers.isLinear(stored)) return { ...step, stored: { ...stored, members: undefined, markers: undefined } };
      if (kept === 'keep')
        throw unheld(folder, `${quote(stored.name)} in ${stored.dtype}, since it is no Linear layer's weight`);
      return left(step, 'not-linear');
    }
    if (!target || isWide(target.name)) return step;
    if (!layers.isLinear(stored)) return left(step, stored.shape.length < 2 ? 'vector' : 'not-linear');
    const own = withDefaults(target);
    const [columns, [height, width] = [1, 1]] = [stored.shape[1], blockOf(own)];
    // Rows fill whole words. A tile may be short, but not a group.
    const fits = (columns * own.scheme.apart!.codes.bits) % 32 === 0 && (height > 1 || columns % width === 0);
    return fits ? { ...step, target: own } : left(step, 'partial-block');
  }

  const result = steps.map(adapted);
  const asked = steps.find(({ target }) => target && !isWide(target.name))?.target;
  if (asked && !result.some(({ stored, target }) => (target ? target.scheme : stored.quantization))) {
    const problem = tensors.some(layers.isLinear)
      ? `the rows of no Linear layer fill whole blocks; give another ${option('blockSize')}`
      : 'only Linear layers are quantised there, and none is found in this model; write a .gguf or .safetensors file';
    throw fileError('INVALID_ARGUMENT', folder, `cannot hold this model in ${asked.name}, since ${problem}`);
  }
  return result;
}
