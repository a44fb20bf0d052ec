import { BFLOAT16, INT32 } from '../formats/dtypes.js';
import { computeFormat, floatingFormat, promoteProduct } from '../formats/promotion.js';
import { lastTwoSwapped } from '../ops/multiply.js';
import { broadcastShapes, checkBroadcastsTo, invalidShape } from '../ops/shapes.js';
import { checkFlag, checkNumber, readOptions } from '../support/arguments.js';
import { DemitensorError, show } from '../support/errors.js';
import { composite } from './composite.js';
import { arange } from './creation.js';
import type { OutOptions } from './options.js';
import { as, over } from './reductions.js';
import { where } from './selecting.js';
import { valueOf, type Tensor } from './tensor.js';

/** For `attention`. */
export interface AttentionOptions extends OutOptions {
  /** It broadcasts to `[..., queries, keys]`. A bool mask is true where a query may look; a floating one is added. */
  mask?: Tensor;
  /** No query looks at a later key. The queries are the last positions, so the last one sees every key. */
  causal?: boolean;
  /** Multiplies the scores. By default, one over the square root of the queries' last size. */
  scale?: number;
}

/**
 * Scaled dot-product attention, from `[..., queries, depth]`, `[..., keys, depth]` and `[..., keys, width]` to `[...,
 * queries, width]`. Leading axes broadcast. A query that may look at no key gives zeros.
 * @example
 * ```ts
 * const [query, key] = [zeros([2, 4]), zeros([2, 4])];
 * attention(query, key, tensor([[10], [20]]), { causal: true }).toArray(); // => [[10], [15]]
 * ```
 */
export function attention(query: Tensor, key: Tensor, value: Tensor, options?: AttentionOptions): Tensor {
  const operation = 'attention';
  const { mask, out, ...rest } = readOptions(operation, options, ['mask', 'causal', 'scale', 'out']);
  const inputs = [
    valueOf(operation, 'the query', query),
    valueOf(operation, 'the key', key),
    valueOf(operation, 'the value', value),
  ];
  const [q, k, v] = inputs.map(({ shape }) => shape);
  const scored = broadcastShapes(q.slice(0, -2), k.slice(0, -2));
  const fits = [q, k, v].every(({ length }) => length >= 2) && q.at(-1) === k.at(-1) && k.at(-2) === v.at(-2);
  if (!fits || !scored || !broadcastShapes(scored, v.slice(0, -2))) {
    throw invalidShape(
      operation,
      `shapes ${[q, k, v].map((shape) => show(shape)).join(', ')} must be [..., queries, depth], [..., keys, depth] and [..., keys, width]`,
    );
  }
  const [queries, keys] = [q.at(-2)!, k.at(-2)!];
  const causal = checkFlag(operation, 'causal', rest.causal);
  const scale = checkNumber(operation, 'scale', rest.scale ?? 1 / Math.sqrt(q.at(-1) || 1));
  // Unlike a product, a weighted mean cannot outgrow its values' dtype.
  const format = floatingFormat(
    inputs
      .map((input) => input.format)
      .reduce((common, next) => (common === next ? common : promoteProduct(operation, common, next))),
  );
  const working = computeFormat(format);
  if (mask !== undefined) {
    const spec = valueOf(operation, 'mask', mask);
    checkBroadcastsTo(operation, 'mask', spec.shape, [...scored, queries, keys]);
    if (spec.format.kind === 'integer') {
      throw new DemitensorError(
        'INVALID_DTYPE',
        `${operation}: mask must be bool or floating, not ${spec.format.name}; use to('bool') for ones and zeros`,
      );
    }
    inputs.push(spec);
  }

  return composite({ operation, inputs, settings: [causal, scale], out }, (query, key, value, mask?: Tensor) => {
    let scores = query.matmul(key.transpose(lastTwoSwapped(k.length)), { dtype: working.name }).mul(scale);
    if (mask) scores = mask.dtype === 'bool' ? where(mask, scores, -Infinity) : scores.add(as(mask, working));
    const from = (first: number): Tensor => arange(keys - first, { dtype: INT32.name }).add(first);
    if (causal) scores = where(from(0).le(from(keys - queries).reshape([queries, 1])), scores, -Infinity);

    const axes = [scores.shape.length - 1];
    const highest = over('max', scores.stopGradient(), axes);
    const powers = scores.sub(where(highest.eq(-Infinity), 0, highest)).exp();
    const total = over('add', powers, axes);
    const weights = powers.div(where(total.eq(0), 1, total));
    // Bfloat16 weights keep the second product on the fast instructions, and lose no more than the result does.
    return as(weights, format === BFLOAT16 ? format : working).matmul(value, { dtype: format.name });
  });
}
