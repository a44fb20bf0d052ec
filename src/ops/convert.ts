import { DemitensorError, show } from '../core/errors.js';
import { BOOL, FLOAT32, INT32, INT64 } from '../formats/dtypes.js';
import type { Format } from '../formats/format.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import { defaultRule, type RoundingRule } from '../formats/rounding.js';
import { valuesAs } from '../kernels/codecs/convert.js';
import { conversionTerm } from '../kernels/fused/conversion.js';
import { positionTerm, refusedAt, refusedMask } from '../kernels/fused/measures.js';
import { inputTerm, type MapTerm } from '../kernels/fused/terms.js';
import type { View } from '../kernels/view.js';
import { apply } from './apply.js';
import { positionViews } from './buffers.js';
import { guardTerm } from './checks.js';
import { write } from './execute.js';
import type { KernelOp, MapOp } from './op.js';
import type { Spec } from './shapes.js';
import { elementAt, totalsOf } from './totals.js';

export interface ConvertAttrs extends RoundingRule {
  readonly target: Format;
}

/** Its inputs are the values and, for stochastic rounding, the words of the seed and of the index. */
export const convert: MapOp<ConvertAttrs> = {
  kind: 'map',
  name: 'to',
  infer: ([{ shape }], { target }) => ({ format: target, shape }),
  term: (args, { format }, rule) => conversionTerm(args, format, rule),
  isCheap: ([input, seed], { format }) =>
    !seed && format.kind === 'float' && format.bits >= Math.max(input.format.bits, 32),
  gradient: ({ gradient }, at) => (at === 0 ? gradient : undefined),
};

function refusal(input: View, position: number, target: Format): DemitensorError {
  const { index, value } = elementAt('to', input, position);
  const range =
    target.kind === 'float' ? `whose largest value is ${target.max}` : `which holds ${target.min} to ${target.max}`;
  return new DemitensorError(
    'OVERFLOW',
    `to: ${value} at index ${show(index)} does not fit ${target.name}, ${range}; overflow: 'saturate' would clamp it`,
  );
}

const checkedConvert: MapOp<ConvertAttrs> = {
  kind: 'map',
  name: 'to',
  infer: convert.infer,
  term(args, { format }, rule) {
    const conversion = conversionTerm(args, format, rule);
    const lanes: MapTerm['lanes'] = (b, [input, { overflowed = b.lt(b.constant('i32', 0), 0) }]) =>
      b.select(refusedMask(b, valuesAs(b, input, FLOAT32), overflowed, format), 0, 1);
    const message = `to: a value does not fit ${format.name}; overflow: 'saturate' would clamp it`;
    const fits = { kind: 'map', name: 'fits', format: BOOL, args: [args[0], conversion], lanes } as const;
    return guardTerm(conversion, fits, { code: 'OVERFLOW', message });
  },
};

/** For `overflow: 'throw'`, which looks at every value before it writes any. */
export const convertOrThrow: KernelOp<ConvertAttrs> = {
  kind: 'kernel',
  name: 'to',
  infer: convert.infer,
  run(inputs, output, attrs) {
    const [input] = inputs;
    const converted = conversionTerm(inputs.map(inputTerm), attrs.target, attrs);
    const [first] = totalsOf('to', input.shape, [
      ['min', refusedAt(converted, positionViews(input.shape).map(inputTerm))],
    ]);
    if (first !== Infinity) throw refusal(input, first, attrs.target);
    write('to', output, converted);
  },
  expand: (inputs, attrs) => apply(checkedConvert, inputs, attrs),
  gradient: convert.gradient,
};

export function conversionOp({ overflow, target }: ConvertAttrs): MapOp<ConvertAttrs> | KernelOp<ConvertAttrs> {
  return overflow === 'throw' && target.kind !== 'bool' ? convertOrThrow : convert;
}

/** The value by the default rule, if its format is another. */
export function converted(value: Spec, target: Format): Spec {
  return value.format === target ? value : apply(convert, [value], { target, ...defaultRule(target) });
}

/** The value in the floating format that its gradient is worked out in. */
export function widened(value: Spec, format: Format = computeFormat(floatingFormat(value.format))): Spec {
  return converted(value, format);
}

/** Copies bits, broadcasting them to a shape. */
export const copy: MapOp<{ shape: readonly number[] }> = {
  kind: 'map',
  name: 'copy',
  infer: ([{ format }], { shape }) => ({ format, shape }),
  term: ([input]) => input,
  isCheap: () => true,
  gradient: ({ gradient }) => gradient,
};

/** Joins the low and high words of a position. */
const position: MapOp<undefined> = {
  kind: 'map',
  name: 'position',
  infer: ([{ shape }]) => ({ format: INT64, shape }),
  term: (args) => positionTerm(args),
  isCheap: () => true,
};

/** A position from its two words, in int64 or, if it fits, in int32. */
export function positionIn(format: Format, words: readonly Spec[]): Spec {
  return format === INT32 ? converted(words[0], INT32) : apply(position, words, undefined);
}
