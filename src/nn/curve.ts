/** The mean training loss over the span of steps that ends at `step`. */
export interface LossPoint {
  readonly step: number;
  readonly loss: number;
}

const MOST_POINTS = 64;

/** The loss from one step to another, in bounded memory. */
export class LossCurve {
  readonly #spans: { step: number; total: number; count: number }[] = [];

  constructor(
    private readonly first: number,
    private readonly end: number,
  ) {}

  get points(): LossPoint[] {
    return this.#spans.filter(Boolean).map(({ step, total, count }) => ({ step, loss: total / count }));
  }

  /** `step` counts those that are done. */
  add(step: number, loss: number): void {
    if (!Number.isFinite(loss)) return;
    const steps = this.end - this.first;
    const place = Math.floor(((step - 1 - this.first) * Math.min(MOST_POINTS, steps)) / steps);
    const { total = 0, count = 0 } = this.#spans[place] ?? {};
    this.#spans[place] = { step, total: total + loss, count: count + 1 };
  }
}
