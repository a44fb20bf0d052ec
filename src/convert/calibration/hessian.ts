/** The second moments of a matrix's inputs, which say what an error in one of its rows costs: errorᵀ·H·error. */
import { times } from '../../core/numbers.js';
import { arange, tensor } from '../../tensor/creation.js';
import type { Tensor } from '../../tensor/tensor.js';
import { Cholesky } from './cholesky.js';

/** H with its columns in another order, factored. */
export interface Factored {
  /** The column in each place, and the place of each column. Rounding starts at the last place. */
  readonly order: Tensor;
  readonly places: Tensor;
  readonly cholesky: Cholesky;
  /** What an error in each column still costs once the columns after it have made up for it. */
  readonly pivots: Tensor;
}

const diagonalPlaces = (size: number): Tensor => arange(size, { dtype: 'int32' }).mul(size + 1);
export const diagonalOf = (square: Tensor): Tensor => square.reshape([-1]).take(diagonalPlaces(square.shape[0]));

/** The columns that matter most are rounded first, when all others can still make up for them. A group stays together. */
function orderOf(diagonal: Float32Array, group: number): Int32Array {
  const groups = times(Math.ceil(diagonal.length / group), (at) =>
    times(Math.min(group, diagonal.length - at * group), (place) => at * group + place).sort(
      (a, b) => diagonal[a] - diagonal[b],
    ),
  );
  return Int32Array.from(groups.sort((a, b) => diagonal[a.at(-1)!] - diagonal[b.at(-1)!]).flat());
}

export class Hessian {
  readonly #damped: Tensor;
  /** What H was divided by, so that its entries are near 1. */
  readonly #unit: number;
  readonly #factored = new Map<number, Factored>();

  /**
   * Damping adds that share of the diagonal, which trusts the correlations less and at the extreme leaves importance alone. It
   * adds that share of the median too, for the columns that the text happened to leave quiet.
   */
  constructor(
    moments: Tensor,
    damping: number,
    private readonly signal?: AbortSignal,
  ) {
    const [[size], diagonal] = [moments.shape, diagonalOf(moments)];
    const sorted = (diagonal.data as Float32Array).toSorted();
    this.#unit = Math.max(sorted[size >> 1], 1e-9 * sorted[size - 1]) || 1;
    const added = diagonal.div(this.#unit).add(1).mul(damping);
    this.#damped = moments.div(this.#unit).reshape([-1]).scatterAdd(diagonalPlaces(size), added).reshape([size, size]);
  }

  /** For a scheme in which so many neighbours share a scale. */
  async factored(group: number): Promise<Factored> {
    if (!this.#factored.has(group)) {
      const columns = orderOf(diagonalOf(this.#damped).data as Float32Array, group);
      const inverse = new Int32Array(columns.length);
      columns.forEach((column, place) => (inverse[column] = place));
      const [order, places] = [tensor(columns), tensor(inverse)];
      const cholesky = await Cholesky.of(this.#damped.take(order).take(order, { axis: 1 }), this.signal);
      const roots = diagonalOf(cholesky.upper).take(places);
      this.#factored.set(group, { order, places, cholesky, pivots: roots.mul(roots) });
    }
    return this.#factored.get(group)!;
  }

  /** The share of each column's cost that compensation leaves. */
  async sharesLeft(group: number): Promise<Tensor> {
    return (await this.factored(group)).pivots.div(diagonalOf(this.#damped));
  }

  /** `rows`·H⁻¹ */
  async divide(rows: Tensor, group: number): Promise<Tensor> {
    const { order, places, cholesky } = await this.factored(group);
    const solved = await cholesky.solve(rows.transpose().take(order).div(this.#unit), this.signal);
    return solved.take(places).transpose();
  }
}
