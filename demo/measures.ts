import { finfo, iinfo, linear, zeros, type DType, type Tensor } from 'demitensor';

export interface Narrowed {
  readonly codes: Tensor;
  /** What the codes are multiplied by to give values. */
  readonly scale: number;
}

const isInteger = (dtype: DType): boolean => dtype.startsWith('int');

/** Formats of 8 bits or fewer have little range, so the largest magnitude is scaled to their largest value first. */
export function narrow(rows: Tensor, dtype: DType): Narrowed {
  const { bits, max } = isInteger(dtype) ? iinfo(dtype) : finfo(dtype);
  if (bits > 8) return { codes: rows.to(dtype), scale: 1 };
  const peak = rows.toFloat32Array().reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
  const scale = peak / Number(max) || 1;
  return { codes: rows.to('float64').div(scale).to(dtype, { overflow: 'saturate' }), scale };
}

/** The length of the difference, over the length of the original. */
export function relativeError(rows: Tensor, { codes, scale }: Narrowed): number {
  const exact = rows.to('float64').reshape([-1]);
  const difference = codes.to('float64').reshape([-1]).mul(scale).sub(exact);
  const squaredError = Number(difference.matmul(difference).item());
  return squaredError && Math.sqrt(squaredError / Number(exact.matmul(exact).item()));
}

const MOST_PRODUCT_ROWS = 2048;

/** Multiplies the first rows by their transpose, and gives those dot products and the best speed in GOP/s. */
export function timeProduct({ codes }: Narrowed): { products: Tensor; speed: number } {
  const operand = codes.slice(0, MOST_PRODUCT_ROWS);
  const [count, width] = operand.shape;
  const dtype = isInteger(codes.dtype) ? 'int32' : 'float32';
  const out = zeros([count, count], { dtype });
  let [bestMs, totalMs] = [Infinity, 0];
  for (let calls = 0; calls < 3 || (calls < 30 && totalMs < 100); calls++) {
    const start = performance.now();
    linear(operand, operand, { dtype, out });
    const ms = performance.now() - start;
    [bestMs, totalMs] = [Math.min(bestMs, ms), totalMs + ms];
  }
  return { products: out, speed: (2 * count * count * width) / bestMs / 1e6 };
}

/** How often the other row that is nearest by cosine has the same label, from the dot products of all rows. */
export function neighbourAccuracy(products: Tensor, labels: readonly number[]): number {
  const [dots, count] = [products.toFloat64Array(), labels.length];
  const lengths = labels.map((_, row) => Math.sqrt(dots[row * count + row]));
  const hits = labels.filter((label, row) => {
    let [nearest, best] = [-1, -Infinity];
    for (let other = 0; other < count; other++) {
      const score = dots[row * count + other] / lengths[other];
      if (other !== row && score > best) [nearest, best] = [other, score];
    }
    return labels[nearest] === label;
  });
  return hits.length / count;
}
