/** Converts a tensor to a floating dtype chunk by chunk, and measures what that loses. */
import { product } from '../core/numbers.js';
import { formatOf } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import type { OutgoingTensor } from '../io/format.js';
import { tensorError } from '../io/messages.js';
import { rowMajorStrides } from '../kernels/view.js';
import type { CastTarget, Rule } from '../reports/planning/target.js';
import { formatShape } from '../reports/text.js';
import { fromBytes } from '../tensor/assembling.js';
import type { ConvertOptions } from '../tensor/options.js';
import { formatElement } from '../tensor/printing.js';
import { measureLoss, type Loss } from '../tensor/statistics.js';
import type { Tensor } from '../tensor/tensor.js';
import type { Task } from './task.js';

function optionsAt({ rounding, overflow, seed }: Rule, offset: number): ConvertOptions {
  // What `throw` would refuse is found by measuring, which saves it a pass.
  return { rounding, overflow: overflow === 'saturate' ? overflow : 'nonfinite', seed, offset };
}

function forbids({ overflow }: Rule, { becameNonFinite, overflowed, nonFiniteChanged }: Loss): boolean {
  if (overflow === 'nonfinite') return false;
  return becameNonFinite > 0 || (overflow === 'throw' && overflowed + nonFiniteChanged > 0);
}

/** Names the first value at fault in a chunk, which it finds by halving. */
function refusal({ file, step }: Task, { format, options }: CastTarget, values: Tensor, chunkStart: number): Error {
  let [low, high] = [0, values.size];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    const loss = measureLoss(
      values.slice(low, middle),
      format.name,
      optionsAt(options, step.firstIndex + chunkStart + low),
    );
    [low, high] = forbids(options, loss) ? [low, middle] : [middle, high];
  }
  const { name, shape } = step.stored;
  const value = values.slice(low, high).item() as number;
  const index = rowMajorStrides(shape).map((stride, axis) => Math.floor((chunkStart + low) / stride) % shape[axis]);
  const [limit, choices] =
    !format.signed && value <= 0
      ? ['which holds only positive values', '--overflow nonfinite to allow NaN']
      : [
          `whose largest value is ${format.max}`,
          '--overflow saturate to clamp, --overflow nonfinite to allow Inf or NaN',
        ];
  const found = `has ${formatElement(value, formatOf('convert', values.dtype))} at ${formatShape(index)}`;
  const problem = `${found}, which does not fit ${format.name}, ${limit}`;
  return tensorError('OVERFLOW', file, name, `${problem}; use ${choices}, or --keep the tensor`);
}

export function outgoingCast(task: Task, target: CastTarget): OutgoingTensor {
  const { step, reader, results, advance, addLoss } = task;
  const { name: dtype, format } = target;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    let done = 0;
    for await (const values of reader.elementsOf(step.stored, advance)) {
      const options = optionsAt(target.options, step.firstIndex + done);
      const loss = measureLoss(values, dtype, options);
      if (forbids(target.options, loss)) throw refusal(task, target, values, done);
      const bytes = results.next(byteLengthOf(format, values.size));
      values.to(dtype, { ...options, out: fromBytes(bytes, { dtype }) });
      addLoss(loss);
      done += values.size;
      yield bytes;
    }
  }
  const { name, shape } = step.stored;
  return { name, dtype, shape, byteLength: byteLengthOf(format, product(shape)), chunks };
}
