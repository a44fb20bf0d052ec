/**
 * Attention and its gradients, written with products. The queries are taken a block at a time, and the gradients work
 * the weights out again, so that memory grows with the length and not with its square.
 */
import { clamp, product, times } from '../../core/numbers.js';
import { BFLOAT16, FLOAT32, INT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import { computeFormat } from '../../formats/promotion.js';
import { apply } from '../apply.js';
import { add, div, maximum, mul, sub } from '../arithmetic.js';
import { scalarView } from '../buffers.js';
import { equal, less, where } from '../comparisons.js';
import { converted } from '../convert.js';
import { concat, concatAttrs } from '../joining.js';
import { map } from '../lanewise.js';
import type { Spec } from '../shapes.js';
import { matmul, swapped } from '../products.js';
import { dequantize } from '../quantized.js';
import { reduced, unbroadcast } from '../reductions.js';
import type { Coding } from '../scoring.js';
import { embed, slice } from '../slicing.js';
import { exp } from '../transcendental.js';
import { countTo, requiredPosition } from '../update.js';
import { stopGradient, withShape } from '../views.js';
import { operandsOf, resultShape, type AttentionAttrs, type Operands } from './operands.js';

/** A block has about so many scores, unless that leaves its products too few queries to be fast. */
const [BLOCK_SCORES, FEWEST_QUERIES] = [1 << 21, 64];

/** Some of the queries, with the keys that they may see. */
interface Block extends Operands<Spec> {
  readonly first: number;
  readonly weights: Spec;
}

/** A run of an axis that is counted from the end. */
function part(value: Spec, fromEnd: number, start: number, count: number): Spec {
  const axis = value.shape.length + fromEnd;
  return count === value.shape[axis] ? value : apply(slice, [value], { axis, start, count, step: 1 });
}

/** The same with zeros after it, up to a size. */
function padded(value: Spec, fromEnd: number, size: number): Spec {
  const axis = value.shape.length + fromEnd;
  const slices = [{ axis, start: 0, count: value.shape[axis], step: 1 }];
  if (value.shape[axis] === size) return value;
  return apply(embed, [value, scalarView(0, value.format)], { shape: value.shape.with(axis, size), slices });
}

function joinQueries(parts: readonly Spec[]): Spec {
  return parts.length === 1 ? parts[0] : apply(concat, parts, concatAttrs(parts, parts[0].shape.length - 2));
}

const column = (count: number): Spec => withShape(countTo(count), [count, 1]);
const lastAxis = ({ shape }: Spec): number[] => [shape.length - 1];
const multiply = (format: Format, ...inputs: Spec[]): Spec => apply(matmul, inputs, { format });

/** Rows past the length may hold anything, and a weight of 0 would not clear a NaN. */
function usableRows(rows: Spec, coding: Coding | undefined, length: Spec | undefined): Spec {
  const values = coding ? apply(dequantize, [rows], { coding, format: FLOAT32 }) : rows;
  if (!length) return values;
  return map(where, map(less, column(rows.shape.at(-2)!), length), values, scalarView(0, values.format));
}

/** A softmax in which a row of -Inf gives zeros. */
function weightsOf(scores: Spec): Spec {
  if (scores.shape.at(-1) === 0) return scores;
  const highest = reduced('max', apply(stopGradient, [scores], undefined), lastAxis(scores));
  const powers = map(exp, map(sub, scores, map(maximum, highest, -Number(scores.format.max))));
  const total = reduced('add', powers, lastAxis(scores));
  return map(div, powers, map(where, map(equal, total, 0), 1, total));
}

function mapBlocks<T>(inputs: readonly Spec[], attrs: AttentionAttrs, visit: (block: Block) => T): T[] {
  const given = operandsOf(inputs, attrs);
  const working = computeFormat(attrs.format);
  const [queries, keys] = [given.query.shape.at(-2)!, given.key.shape.at(-2)!];
  const length = given.length && requiredPosition('attention', 'length', given.length, keys);
  const [allKeys, allValues] = [
    usableRows(given.key, attrs.keyCoding, length),
    usableRows(given.value, attrs.valueCoding, length),
  ];
  const heads = product(resultShape(inputs, attrs).slice(0, -2));
  const blocks = Math.ceil(queries / Math.max(BLOCK_SCORES / (heads * keys), FEWEST_QUERIES)) || 1;
  return times(blocks, (block) => {
    const [first, end] = [block, block + 1].map((at) => Math.floor((at * queries) / blocks));
    const seen = attrs.causal ? clamp(end + keys - queries, 0, keys) : keys;
    const query = part(given.query, -2, first, end - first);
    const [key, value] = [allKeys, allValues].map((rows) => part(rows, -2, 0, seen));
    let scores = map(mul, multiply(working, query, swapped(key)), attrs.scale);
    let { mask } = given;
    if (mask && mask.shape.at(-2) !== 1) mask = part(mask, -2, first, end - first);
    if (mask && mask.shape.at(-1) !== 1) mask = part(mask, -1, 0, seen);
    if (mask)
      scores =
        mask.format.kind === 'bool' ? map(where, mask, scores, -Infinity) : map(add, scores, converted(mask, working));
    const limit = attrs.causal
      ? map(
          add,
          map(add, column(end - first), scalarView(first + 1 - queries, INT32)),
          length ?? scalarView(keys, INT32),
        )
      : length;
    if (limit) scores = map(where, map(less, countTo(seen), limit), scores, -Infinity);
    return visit({ first, query, key, value, mask, weights: weightsOf(scores) });
  });
}

/** Bfloat16 keeps a product on the fast instructions, and loses no more than the result does. */
function asFactor(value: Spec, { format }: AttentionAttrs): Spec {
  return format === BFLOAT16 ? converted(value, format) : value;
}

export function attendByProducts(inputs: readonly Spec[], attrs: AttentionAttrs): Spec {
  return joinQueries(
    mapBlocks(inputs, attrs, ({ weights, value }) => multiply(attrs.format, asFactor(weights, attrs), value)),
  );
}

/** Those of the query, the key, the value and a floating mask. */
export function gradientsByProducts(gradient: Spec, inputs: readonly Spec[], attrs: AttentionAttrs): Spec[] {
  const working = computeFormat(attrs.format);
  const given = operandsOf(inputs, attrs);
  const sums: Spec[] = [];
  /** A later block sees the keys of all the earlier ones, and maybe more. */
  const addProduct = (which: number, left: Spec, right: Spec): void => {
    const before = sums[which] ? [padded(sums[which], -2, left.shape.at(-1)!)] : [];
    sums[which] = multiply(working, swapped(left), right, ...before);
  };
  const ofMask: Spec[] = [];
  const ofQuery = mapBlocks(inputs, attrs, ({ first, query, key, value, mask, weights }) => {
    const own = part(gradient, -2, first, query.shape.at(-2)!);
    const ofWeights = multiply(working, own, swapped(value));
    const mean = reduced('add', map(mul, weights, ofWeights), lastAxis(ofWeights));
    const ofScores = map(mul, weights, map(sub, ofWeights, mean));
    const scaled = map(mul, ofScores, attrs.scale);
    addProduct(0, scaled, query);
    addProduct(1, weights, own);
    if (mask?.format.kind === 'float')
      ofMask.push(padded(unbroadcast(ofScores, mask.shape), -1, given.mask!.shape.at(-1)!));
    return multiply(working, scaled, key);
  });
  return [joinQueries(ofQuery), ...sums, ...(ofMask.length > 0 ? [joinQueries(ofMask)] : [])];
}
