import { checkFlag, checkNumber, readOptions } from '../core/arguments.js';
import { DemitensorError, show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { floatingFormat, promoteProduct } from '../formats/promotion.js';
import { isReadInPlace } from '../kernels/attention/rows.js';
import { attend } from '../ops/attention/attend.js';
import type { Spec } from '../ops/shapes.js';
import type { Coding } from '../ops/scoring.js';
import { broadcastShapes, checkBroadcastsTo, invalidShape } from '../ops/shapes.js';
import { withShape } from '../ops/views.js';
import { composite } from './composite.js';
import type { OutOptions } from './options.js';
import { codingOf, partsIn } from './parts.js';
import type { QuantizedTensor } from './quantized.js';
import { readPosition } from './selecting.js';
import { valueOf, wrap, type Tensor } from './tensor.js';

/** For `attention`. */
export interface AttentionOptions extends OutOptions {
  /** It broadcasts to `[..., queries, keys]`. A bool mask is true where a query may look; a floating one is added. */
  mask?: Tensor;
  /** No query looks at a later key. The queries are the last positions, so the last one sees every key. */
  causal?: boolean;
  /**
   * Only the first so many keys and values count, as in a cache that is partly filled. A tensor holds integers and
   * broadcasts to the leading axes, so each sequence may have a length of its own.
   */
  length?: number | Tensor;
  /** Multiplies the scores. By default, one over the square root of the queries' last size. */
  scale?: number;
}

const NAME = 'attention';

/** A key or a value: what is stored, and the values that it stands for. */
interface Cache {
  readonly stored: Spec;
  readonly coding?: Coding;
  readonly values: Spec;
}

function readCache(name: string, given: Tensor | QuantizedTensor): Cache {
  const parts = partsIn(given);
  if (parts && isReadInPlace(parts.scheme.layout)) {
    const { coding, values } = codingOf(parts);
    return { stored: values[0], coding, values: { format: FLOAT32, shape: given.shape } };
  }
  const stored = valueOf(NAME, name, parts ? given.to('float32') : given);
  return { stored, values: stored };
}

/** How many heads of the query share one of the key and value, if that is not a matter of broadcasting. */
function groupOf([heads = 1, ...others]: readonly (number | undefined)[]): number {
  const shared = others.find((size) => size !== undefined && size !== 1) ?? 1;
  return shared > 1 &&
    heads > shared &&
    heads % shared === 0 &&
    others.every((size = 1) => size === 1 || size === shared)
    ? heads / shared
    : 1;
}

function readMask(mask: Tensor, scores: readonly number[]): Spec {
  const spec = valueOf(NAME, 'mask', mask);
  checkBroadcastsTo(NAME, 'mask', spec.shape, scores);
  if (spec.format.kind !== 'integer') return spec;
  throw new DemitensorError(
    'INVALID_DTYPE',
    `${NAME}: mask must be bool or floating, not ${spec.format.name}; use to('bool') for ones and zeros`,
  );
}

/**
 * Scaled dot-product attention, from `[..., queries, depth]`, `[..., keys, depth]` and `[..., keys, width]` to `[...,
 * queries, width]`. Leading axes broadcast. On the last of them the key and value may have fewer heads than the query,
 * each for a run of its heads. They may be quantised. A query that may look at no key gives zeros.
 * @example
 * ```ts
 * const [query, key] = [zeros([2, 4]), zeros([2, 4])];
 * attention(query, key, tensor([[10], [20]]), { causal: true }).toArray(); // => [[10], [15]]
 * ```
 */
export function attention(
  query: Tensor,
  key: Tensor | QuantizedTensor,
  value: Tensor | QuantizedTensor,
  options?: AttentionOptions,
): Tensor {
  const { mask, length, out, ...rest } = readOptions(NAME, options, ['mask', 'causal', 'length', 'scale', 'out']);
  const queries = valueOf(NAME, 'the query', query);
  const [keys, values] = [readCache('the key', key), readCache('the value', value)];
  const operands = [queries, keys.values, values.values];
  const [q, k, v] = operands.map(({ shape }) => shape);
  const group = groupOf([q, k, v].map((shape) => shape.at(-3)));
  const leading = (shape: readonly number[]): readonly number[] =>
    (group > 1 && shape.length > 2 ? shape.with(-3, 1) : shape).slice(0, -2);
  const scored = broadcastShapes(q.slice(0, -2), leading(k));
  const batch = scored && broadcastShapes(scored, leading(v));
  if (!batch || [q, k, v].some((shape) => shape.length < 2) || q.at(-1) !== k.at(-1) || k.at(-2) !== v.at(-2)) {
    throw invalidShape(
      NAME,
      `shapes ${[q, k, v].map((shape) => show(shape)).join(', ')} must be [..., queries, depth], [..., keys, depth] and [..., keys, width]`,
    );
  }
  const causal = checkFlag(NAME, 'causal', rest.causal);
  const scale = checkNumber(NAME, 'scale', rest.scale ?? 1 / Math.sqrt(q.at(-1) || 1));
  // Unlike a product, a weighted mean cannot outgrow its values' dtype.
  const format = floatingFormat(
    operands
      .map((each) => each.format)
      .reduce((common, next) => (common === next ? common : promoteProduct(NAME, common, next))),
  );
  const inputs = [queries, keys.stored, values.stored];
  if (mask !== undefined) {
    const spec = readMask(mask, [...scored, q.at(-2)!, k.at(-2)!]);
    inputs.push(withShape(spec, [1, 1, ...spec.shape].slice(-Math.max(spec.shape.length, 2))));
  }
  if (length !== undefined) {
    const spec = readPosition(NAME, 'length', length, k.at(-2)!);
    if (product(spec.shape) !== 1) checkBroadcastsTo(NAME, 'length', spec.shape, scored);
    inputs.push(withShape(spec, product(spec.shape) === 1 ? [1, 1] : [...spec.shape, 1, 1]));
  }

  const attrs = {
    causal,
    scale,
    format,
    hasMask: mask !== undefined,
    keyCoding: keys.coding,
    valueCoding: values.coding,
  };
  const settings = [causal, scale, attrs.hasMask, keys.coding?.layout.name, values.coding?.layout.name];
  /** With an axis for the heads of a group, along which their key and value broadcast. */
  const grouped = (spec: Spec): Spec => {
    const heads = spec.shape.at(-3);
    if (group === 1 || heads === undefined) return spec;
    return withShape(spec, spec.shape.toSpliced(-3, 1, ...(heads === q.at(-3) ? [heads / group, group] : [heads, 1])));
  };
  return composite({ operation: NAME, inputs, settings, out }, (...tensors) => {
    const result = attend(
      tensors.map((each) => grouped(valueOf(NAME, 'an input', each))),
      attrs,
    );
    return wrap(withShape(result, [...batch, ...result.shape.slice(-2)]));
  });
}
