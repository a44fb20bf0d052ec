/** Random cases of attention, and its definition in JavaScript's doubles. */
import { quantize, tensor, type Tensor } from '../../../src/index.js';
import { assertClose, uniform } from '../../graph/support.js';
import type { Random } from '../../support/random.js';

export const integers = (values) => tensor(values, { dtype: 'int32' });

/** For `[batch, heads, rows, columns]`. */
export function definition(query, key, value, { mask, causal, length, scale }) {
  const [[batch, heads, queries, depth], [, shared, keys, width]] = [query.shape, value.shape];
  const [q, k, v] = [query, key, value].map((each) => each.to('float64').toFloat64Array());
  const masks = mask?.broadcastTo([batch, heads, queries, keys]).toFloat64Array();
  const lengths = typeof length === 'object' ? length.toFloat64Array() : Array(batch).fill(length ?? keys);
  const result = new Float64Array(batch * heads * queries * width);
  for (let row = 0; row < batch * heads * queries; row++) {
    const head = Math.floor(row / queries);
    const first = Math.floor(head / (heads / shared)) * keys;
    const seen = lengths[Math.floor(head / heads)] - (causal ? queries - 1 - (row % queries) : 0);
    const scores = Array.from({ length: Math.max(seen, 0) }, (_, at) => {
      let sum = 0;
      for (let d = 0; d < depth; d++) sum += q[row * depth + d] * k[(first + at) * depth + d];
      const own = masks?.[row * keys + at] ?? 0;
      return sum * (scale ?? depth ** -0.5) + (mask?.dtype === 'bool' ? Math.log(own) : own);
    });
    const highest = Math.max(-1e300, ...scores);
    const weights = scores.map((score) => Math.exp(score - highest));
    const total = weights.reduce((sum, weight) => sum + weight, 0) || 1;
    weights.forEach((weight, at) => {
      for (let d = 0; d < width; d++) result[row * width + d] += (weight / total) * v[(first + at) * width + d];
    });
  }
  return tensor(result, { shape: [batch, heads, queries, width] });
}

export function drawCase(random: Random, dtype: string, cache = dtype) {
  const isPacked = cache.startsWith('q');
  const [batch, shared, group] = [0, 0, 0].map(() => random.integer(1, 2));
  const [queries, keys] = [random.pick([1, 1, 3, 5, 17, 40, 64, 131]), random.pick([1, 2, 15, 97, 128, 200])];
  const [depth, width] = [0, 0].map(() => random.pick(isPacked ? [32, 96] : [1, 7, 16, 33, 64, 70]));
  const draw = (heads: number, rows: number, columns: number, own: string) => {
    // Half are laid out as a model's projections give them.
    return random.pick([true, false])
      ? uniform(random, [batch, heads, rows, columns]).to(own)
      : uniform(random, [batch, rows, heads, columns]).to(own).transpose([0, 2, 1, 3]);
  };
  const rows = (columns: number) =>
    isPacked ? quantize(draw(shared, keys, columns, 'float32'), cache) : draw(shared, keys, columns, cache);
  const maskShape = random.pick([
    [keys],
    [queries, keys],
    [queries, 1],
    [batch, 1, 1, keys],
    [shared * group, queries, keys],
  ]);
  const options = {
    causal: random.pick([true, false]),
    scale: random.pick([undefined, 0.9, -0.1]),
    mask: random.pick([undefined, uniform(random, maskShape).gt(-1), uniform(random, maskShape).to('float16')]),
    length: random.pick([
      undefined,
      random.integer(0, keys),
      integers(Array.from({ length: batch }, () => [random.integer(0, keys)])),
    ]),
  };
  const inputs = [draw(shared * group, queries, depth, dtype), rows(depth), rows(width)] as const;
  return {
    inputs,
    options,
    name: `${inputs.map(({ dtype, shape }) => `${dtype} [${shape}]`).join(', ')}, ${Object.entries(options).map(([key, value]) => `${key} ${value?.shape ?? value}`)}`,
  };
}

/** The dtypes of the query and the cache, and the tolerance for them. */
export const PRECISIONS = [
  ['float32', 'float32', 5e-6],
  ['bfloat16', 'bfloat16', 1e-2],
  ['float16', 'float16', 1e-3],
  ['float32', 'float16', 5e-6],
  ['float32', 'q8_0', 5e-6],
  ['float32', 'q4_0', 5e-6],
  ['float64', 'float64', 1e-13],
] as const;

export function assertAttends(
  actual: Tensor,
  { inputs, options, name }: ReturnType<typeof drawCase>,
  tolerance: number,
) {
  const { dtype } = inputs[0];
  // A score's rounding grows with its terms, of which there are `depth` of about 1.
  const depth = inputs[0].shape[3];
  const ofScores = (dtype === 'float64' ? 2 ** -52 : 2 ** -23) * depth * Math.abs(options.scale ?? depth ** -0.5);
  assertClose(actual.to('float64'), definition(...inputs, options), tolerance + ofScores, name, 1);
}
