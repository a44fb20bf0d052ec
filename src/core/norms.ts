/** Euclidean norms that are gathered in parts, over the whole range of float64. */

/** The norm is `unit` × √`squares`. The unit is a power of two, and 1 unless the squares would leave float64's range. */
export interface Norm {
  readonly squares: number;
  readonly unit: number;
}

/** The unit in which to square values whose plain squares have this sum. */
export function unitFor(squares: number): number {
  return squares > 2 ** 900 ? 2 ** 600 : squares < 2 ** -900 ? 2 ** -600 : 1;
}

export function totalNorm(parts: readonly Norm[]): Norm {
  const unit = parts.reduce((most, part) => (part.squares > 0 ? Math.max(most, part.unit) : most), 0) || 1;
  const inUnit = (part: Norm): number => part.squares && part.squares * (part.unit / unit) * (part.unit / unit);
  return { squares: parts.reduce((total, part) => total + inUnit(part), 0), unit };
}

/** It is 0 if `a` is, whatever `b`. */
export function normRatio(a: Norm, b: Norm): number {
  return a.squares && ((Math.sqrt(a.squares) / Math.sqrt(b.squares)) * a.unit) / b.unit;
}
