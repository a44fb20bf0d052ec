/** Operations on quantised values. Their last inputs are what `Coding` describes, and get no gradient. */
import { product } from '../core/numbers.js';
import { BFLOAT16, FLOAT16, FLOAT32 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { promoteProduct } from '../formats/promotion.js';
import { hasIntegerProducts, INPUT_BLOCK, mostInputBytes } from '../kernels/contraction/int8-blocks.js';
import { resultAs, termAs } from '../kernels/fused/conversion.js';
import { inputTerm, type Term } from '../kernels/fused/terms.js';
import { spanOfContiguous, type View } from '../kernels/view.js';
import { apply } from './apply.js';
import { add } from './arithmetic.js';
import { converted } from './convert.js';
import { asMatrix, multiplyByWidened } from './cpu/packed.js';
import { deinterleaved } from './interleaving.js';
import type { KernelOp, ProductOp } from './op.js';
import type { Spec } from './shapes.js';
import { linearShape, matmul } from './products.js';
import { encodedInputs, int8MicrokernelFor, wordsOf, type Coding } from './scoring.js';
import { part } from './slicing.js';

/** How many weights the gradient of `linear` widens at a time, to keep a GPU busy. */
const EXPANDED_SLAB_ELEMENTS = 1 << 24;

export const DEQUANTIZED_FORMATS: readonly Format[] = [FLOAT32, FLOAT16, BFLOAT16];

export const dequantize: KernelOp<{ coding: Coding; format: Format }> = {
  kind: 'kernel',
  name: 'to',
  onlyLaunches: true,
  infer: ([{ shape }], { coding, format }) => ({ format, shape: shape.with(-1, coding.columns) }),
  lower: (device, inputs, output, { coding }) => device.dequantize(inputs, output, coding),
};

export interface QuantizedLinearAttrs {
  readonly coding: Coding;
  readonly int8?: boolean;
  /** The result's format, where the user chose it. */
  readonly format?: Format;
  /** Where the first input is what `quantizedInputs` gave: the format that the values had. */
  readonly quantizedFrom?: Format;
}

function operandsOf<T extends Spec>(inputs: readonly T[], { sides }: Coding): { input: T; bias?: T; weight: T[] } {
  const own = inputs.length - sides.length - 1;
  return { input: inputs[0], bias: own > 1 ? inputs[1] : undefined, weight: inputs.slice(own) };
}

function resultFormat({ format }: Pick<Spec, 'format'>, bias: Spec | undefined, asked: Format | undefined): Format {
  const own = DEQUANTIZED_FORMATS.includes(format) ? format : FLOAT32;
  return asked ?? (bias ? promoteProduct('linear', own, bias.format) : own);
}

/** What becomes of the float32 sums. */
function linearResult(
  sums: Term,
  input: Pick<Spec, 'format'>,
  bias: View | undefined,
  asked: Format | undefined,
): Term {
  const format = promoteProduct('linear', FLOAT32, bias?.format ?? FLOAT32);
  const total = bias ? add.term([sums, inputTerm(bias)], { ...bias, format }, undefined) : sums;
  return (asked ? termAs : resultAs)(total, resultFormat(input, bias, asked));
}

/** Its shape has room for the words of any target. Those of the one in use lie at its start. */
const quantizedInputs: KernelOp<QuantizedLinearAttrs> = {
  kind: 'kernel',
  name: 'linear',
  onlyLaunches: true,
  infer: ([{ shape }], { coding }) =>
    wordsOf({ size: INPUT_BLOCK, bytes: mostInputBytes(coding) }, [product(shape.slice(0, -1)), coding.columns]),
  run: ([input], output, { coding }) =>
    encodedInputs('linear', int8MicrokernelFor(coding).inputs, asMatrix('linear', input), spanOfContiguous(output)),
};

/** Its first inputs are the values and, optionally, the bias. */
export const quantizedLinear: ProductOp<QuantizedLinearAttrs> = {
  kind: 'product',
  name: 'linear',
  onlyLaunches: true,
  infer(inputs, { coding, format }) {
    const { input, bias, weight } = operandsOf(inputs, coding);
    const shape = linearShape(
      input.shape,
      [...(coding.preparedRows === undefined ? weight[0].shape.slice(0, -1) : [coding.preparedRows]), coding.columns],
      bias?.shape,
    );
    return { format: resultFormat(input, bias, format), shape };
  },
  lower(device, inputs, output, { coding, int8 = false, format: asked, quantizedFrom }, then) {
    const { input, bias, weight } = operandsOf(inputs, coding);
    const own = linearResult({ kind: 'sums', format: FLOAT32 }, { format: quantizedFrom ?? input.format }, bias, asked);
    device.multiplyPacked({ input, weight, coding, int8, quantizedFrom, result: then?.(own) ?? own, output });
  },
  shareable([input], attrs) {
    const { coding, int8 } = attrs;
    if (!int8 || !hasIntegerProducts(coding)) return undefined;
    return {
      key: `${coding.layout.name} ${coding.blockSize}`,
      op: quantizedInputs,
      attrs: { ...attrs, quantizedFrom: input.format },
    };
  },
  gradient({ gradient, inputs, attrs }, at) {
    const { input, bias, weight } = operandsOf(inputs, attrs.coding);
    if (at > 0) return at === 1 && bias ? gradient : undefined;
    const { coding, values } = unprepared(attrs.coding, weight);
    if (!attrs.int8 || input.format !== BFLOAT16) return apply(timesQuantized, [gradient, ...values], { coding });
    // The inputs had no more digits than this, and the product is twice as fast.
    return apply(timesQuantized, [converted(gradient, BFLOAT16), ...values], { coding, factor: BFLOAT16 });
  },
};

function unprepared(coding: Coding, values: Spec[]): { coding: Coding; values: Spec[] } {
  if (coding.preparedRows === undefined) return { coding, values };
  return { coding: { ...coding, preparedRows: undefined }, values: values.with(0, deinterleaved(values[0], coding)) };
}

/** The same for a prepared weight, whose order only a CPU gains by. */
export const preparedLinear: ProductOp<QuantizedLinearAttrs> = {
  ...quantizedLinear,
  expand(inputs, attrs) {
    const { weight } = operandsOf(inputs, attrs.coding);
    const { coding, values } = unprepared(attrs.coding, weight);
    return apply(quantizedLinear, [...inputs.slice(0, -weight.length), ...values], { ...attrs, coding });
  },
};

/** `[..., out]` values times a weight of shape `[out, in]`, which is widened to `factor`. The result is float32. */
export const timesQuantized: ProductOp<{ coding: Coding; factor?: Format }> = {
  kind: 'product',
  name: 'linear',
  onlyLaunches: true,
  infer: ([{ shape }], { coding }) => ({ format: FLOAT32, shape: shape.with(-1, coding.columns) }),
  run([input, ...weight], output, { coding, factor = FLOAT32 }, then) {
    const sums: Term = { kind: 'sums', format: FLOAT32 };
    multiplyByWidened({ input, weight, coding, result: then?.(sums) ?? sums, output }, factor);
  },
  expand([values, ...weight], { coding, factor = FLOAT32 }) {
    const [[depth], step] = [weight[0].shape, Math.ceil(EXPANDED_SLAB_ELEMENTS / Math.max(coding.columns, 1))];
    let sums: Spec | undefined;
    for (let start = 0; start < depth || !sums; start += step) {
      const count = Math.min(depth - start, step);
      const rows = weight.map((each) => (each.shape.length === 1 ? each : part(each, 0, start, count)));
      const factors = [
        part(values, values.shape.length - 1, start, count),
        apply(dequantize, rows, { coding, format: factor }),
      ];
      sums = apply(matmul, sums ? [...factors, sums] : factors, { format: FLOAT32 });
    }
    return sums;
  },
  gradient: ({ gradient, inputs: [, ...weight], attrs }, at) =>
    at === 0 ? apply(quantizedLinear, [gradient, ...weight], { coding: attrs.coding, format: FLOAT32 }) : undefined,
};
