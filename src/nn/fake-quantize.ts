import { invalidArgument, readOptions } from '../core/arguments.js';
import { findFormat, type DType } from '../formats/dtypes.js';
import { findScheme, schemeOf, type QuantizedDType } from '../formats/schemes.js';
import { withInterpreter } from '../ops/apply.js';
import { eager } from '../ops/eager.js';
import type { KernelOp } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { checkRows } from '../tensor/assembling.js';
import { quantizeRows } from '../tensor/quantize.js';
import type { QuantizeOptions } from '../tensor/scaling.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { applyOp, valueIn, valueOf, wrap, type Tensor } from '../tensor/tensor.js';

/** The options of `quantize` that choose scales and rounding. A cast takes only `rounding`, `seed` and `offset`. */
export type FakeQuantizeOptions = Pick<
  QuantizeOptions,
  'scale' | 'blockSize' | 'zeroPoint' | 'scaleRule' | 'rounding' | 'seed' | 'offset'
>;

const OPERATION = 'fakeQuantize';

interface RoundTrip {
  readonly dtype: string;
  readonly options: FakeQuantizeOptions;
  /** The options that are tensors, which follow the values among the inputs. */
  readonly names: readonly string[];
}

function quantized([values, ...others]: readonly Spec[], { dtype, options, names }: RoundTrip): QuantizedTensor {
  const tensors = Object.fromEntries(names.map((name, at) => [name, wrap(others[at])]));
  return quantizeRows(OPERATION, wrap(values), dtype, { ...options, ...tensors }, 0);
}

const roundTrip: KernelOp<RoundTrip> = {
  kind: 'kernel',
  name: OPERATION,
  infer: ([{ format, shape }]) => ({ format, shape }),
  run(inputs, output, attrs) {
    withInterpreter(eager, () => quantized(inputs, attrs).to(output.format.name, { out: wrap(output) }));
  },
  expand: (inputs, attrs) => valueIn(quantized(inputs, attrs).to(inputs[0].format.name))!,
  gradient: ({ gradient }, at) => (at === 0 ? gradient : undefined),
};

/**
 * The values that `x` would have in another format, in its own dtype. The gradient passes straight through.
 * A scheme that `quantize` knows is applied as there, with scales. Any other dtype is a cast that saturates.
 * @example
 * ```ts
 * fakeQuantize(tensor([[7, 2.25, -0.75]]), 'int4').toArray(); // => [[7, 2, -1]]
 * ```
 */
export function fakeQuantize(x: Tensor, dtype: QuantizedDType | DType, options?: FakeQuantizeOptions): Tensor {
  const input = valueOf(OPERATION, 'the input', x);
  if (input.format.kind !== 'float') throw invalidArgument(OPERATION, "the input's dtype", 'a floating one', x.dtype);
  if (!findScheme(dtype) && findFormat(dtype)) {
    const rule = readOptions(OPERATION, options, ['rounding', 'seed', 'offset']);
    return x.to(dtype, { ...rule, overflow: 'saturate' }).to(x.dtype);
  }
  checkRows(OPERATION, schemeOf(OPERATION, dtype), x.shape);
  const asked = readOptions(OPERATION, options, [
    'scale',
    'blockSize',
    'zeroPoint',
    'scaleRule',
    'rounding',
    'seed',
    'offset',
  ]);
  const tensors = Object.entries(asked).filter(([, value]) => valueIn(value));
  const inputs = [input, ...tensors.map(([, value]) => valueIn(value)!)];
  return applyOp(roundTrip, inputs, { dtype, options: asked, names: tensors.map(([name]) => name) });
}
