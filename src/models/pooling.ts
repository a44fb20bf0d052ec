/** The ways to make one vector of a text's tokens, as sentence-transformers has them. */
import { arange } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';
import { where } from '../tensor/where.js';

/** `[texts, tokens, 1]` bools for the tokens that count, and `[tokens, 1]` places from 1 on. */
type Pool = (x: Tensor, counted: Tensor, places: Tensor) => Tensor;

const sumOf = (x: Tensor, weights: Tensor): Tensor => x.mul(weights).sum({ axis: 1 });
const totalOf = (weights: Tensor): Tensor => weights.sum({ axis: 1 }).maximum(1e-9);
const meanOf = (x: Tensor, weights: Tensor): Tensor => sumOf(x, weights).div(totalOf(weights));
const ones = (flags: Tensor): Tensor => flags.to('float32');

function highestPlaced(x: Tensor, counted: Tensor, places: Tensor): Tensor {
  const own = where(counted, places, -Infinity);
  return meanOf(x, ones(own.eq(own.max({ axis: 1, keepDims: true })).and(counted)));
}

/** In the order in which several are joined. */
export const POOLS = {
  cls: (x, counted, places) => highestPlaced(x, counted, places.neg()),
  max: (x, counted) => where(counted, x, -Infinity).max({ axis: 1 }),
  mean: (x, counted) => meanOf(x, ones(counted)),
  mean_sqrt_len_tokens: (x, counted) => sumOf(x, ones(counted)).div(totalOf(ones(counted)).sqrt()),
  weightedmean: (x, counted, places) => meanOf(x, ones(counted).mul(places)),
  lasttoken: highestPlaced,
} satisfies Record<string, Pool>;

/** How a text's tokens become one vector. The names are those of sentence-transformers. */
export type Pooling = 'cls' | 'max' | 'mean' | 'mean_sqrt_len_tokens' | 'weightedmean' | 'lasttoken';
export const POOLINGS = Object.keys(POOLS) as Pooling[];

/** From `[texts, tokens, width]`, leaving out the padding and the first `skipped` tokens. */
export function pooled(modes: readonly Pooling[], x: Tensor, lengths: Tensor, skipped: Tensor): Tensor[] {
  const places = arange(x.shape[1], { dtype: 'int32' }).add(1).reshape([-1, 1]);
  const counted = places.le(lengths.reshape([-1, 1, 1])).and(places.gt(skipped));
  return modes.map((mode) => POOLS[mode](x, counted, places.to('float32')));
}
