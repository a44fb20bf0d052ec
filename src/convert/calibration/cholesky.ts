/** Factors a positive definite matrix as RᵀR, and solves with it. Products do all but the small blocks on the diagonal. */
import { paced } from '../../core/pacing.js';
import { tensor, zeros } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';

const BLOCK = 64;
/** Rounding can leave a pivot at or under zero, so each keeps this share of what it started as. */
const LEAST_PIVOT = 1e-6;

const columnsOf = (matrix: Tensor, start: number, end?: number): Tensor => matrix.slice(start, end, { axis: 1 });

/** L⁻¹, where the square matrix is LLᵀ, in float64. */
function inverseFactor(square: Tensor): Tensor {
  const [size] = square.shape;
  const [lower, inverse] = [square.to('float64').data as Float64Array, new Float64Array(size * size)];
  for (let row = 0; row < size; row++) {
    const own = row * size;
    for (let column = 0; column <= row; column++) {
      let rest = lower[own + column];
      for (let k = 0; k < column; k++) rest -= lower[own + k] * lower[column * size + k];
      lower[own + column] =
        column < row
          ? rest / lower[column * size + column]
          : Math.sqrt(Math.max(rest, LEAST_PIVOT * Math.abs(lower[own + row])));
    }
    inverse[own + row] = 1;
    for (let k = 0; k < row; k++) {
      for (let column = 0; column <= k; column++) inverse[own + column] -= lower[own + k] * inverse[k * size + column];
    }
    for (let column = 0; column <= row; column++) inverse[own + column] /= lower[own + row];
  }
  return tensor(inverse, { shape: [size, size] }).to('float32');
}

export class Cholesky {
  private constructor(
    /** R. Within the blocks on the diagonal, what lies under it is zero only to within rounding. */
    readonly upper: Tensor,
    /** Of each such block, transposed. */
    private readonly inverses: readonly Tensor[],
  ) {}

  static async of(matrix: Tensor, signal?: AbortSignal): Promise<Cholesky> {
    const [size] = matrix.shape;
    const [upper, inverses] = [zeros([size, size]), [] as Tensor[]];
    for (let start = 0; start < size; start += BLOCK) {
      await paced(signal, () => {
        const [end, above] = [start + BLOCK, columnsOf(upper.slice(0, start), start)];
        const rest = columnsOf(matrix.slice(start, end), start).sub(
          columnsOf(above, 0, BLOCK).transpose().matmul(above),
        );
        inverses.push(inverseFactor(columnsOf(rest, 0, BLOCK)));
        inverses.at(-1)!.matmul(rest, { out: columnsOf(upper.slice(start, end), start) });
      });
    }
    return new Cholesky(upper, inverses);
  }

  /** The X for which RᵀR·X is `right`. */
  async solve(right: Tensor, signal?: AbortSignal): Promise<Tensor> {
    const [{ upper }, x] = [this, zeros(right.shape)];
    const blocks = this.inverses.map((inverse, at) => ({ inverse, start: at * BLOCK, end: (at + 1) * BLOCK }));
    for (const { inverse, start, end } of blocks) {
      await paced(signal, () => {
        const known = columnsOf(upper.slice(0, start), start, end).transpose().matmul(x.slice(0, start));
        inverse.matmul(right.slice(start, end).sub(known), { out: x.slice(start, end) });
      });
    }
    for (const { inverse, start, end } of blocks.toReversed()) {
      await paced(signal, () => {
        const known = columnsOf(upper.slice(start, end), end).matmul(x.slice(end));
        inverse.transpose().matmul(x.slice(start, end).sub(known), { out: x.slice(start, end) });
      });
    }
    return x;
  }
}
