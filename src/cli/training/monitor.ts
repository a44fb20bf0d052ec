/** What a command shows of training: a bar or lines on stderr while it runs, and the curve of the loss. */
import asciichart from 'asciichart';
import { SingleBar } from 'cli-progress';
import type { LossPoint } from '../../nn/curve.js';
import type { StepResult } from '../../nn/trainer.js';
import { formatCount } from '../../reports/text.js';
import { printLines } from '../output.js';

const [CURVE_HEIGHT, REPORTS] = [10, 20];

export const figure = (value: number): string => `${Number(value.toPrecision(4))}`;

export type OutputKind = 'text' | 'json' | 'none';

export function curveLines(curve: readonly LossPoint[], first: number): string[] {
  if (curve.length < 2) return [];
  const format = (loss: number): string => loss.toPrecision(3).padStart(9);
  const plot = asciichart.plot(
    curve.map(({ loss }) => loss),
    { height: CURVE_HEIGHT, format },
  );
  return [
    `Training loss, from step ${formatCount(first + 1)} to ${formatCount(curve.at(-1)!.step)}`,
    ...plot.split('\n').map((line) => line.trimEnd()),
    '',
  ];
}

export class Monitor {
  readonly #bar?: SingleBar;
  #recent = { total: 0, count: 0 };

  constructor(
    first: number,
    private readonly end: number,
    private readonly output: OutputKind,
    private readonly displayInterval = Math.ceil(end / REPORTS),
  ) {
    if (output === 'none' || !process.stderr.isTTY || process.env.TERM === 'dumb' || first === end) return;
    const format = 'Training [{bar}] {value} of {total}  loss {loss}  {eta_formatted} left';
    this.#bar = new SingleBar({ format, barsize: 30, clearOnComplete: true, linewrap: true, etaBuffer: 200 });
    this.#bar.start(end, first, { loss: '-' });
  }

  /** `step` counts those that are done. */
  stepped(step: number, { loss, rate }: Pick<StepResult, 'loss' | 'rate'>): void {
    if (Number.isFinite(loss)) this.#recent = { total: this.#recent.total + loss, count: this.#recent.count + 1 };
    const mean = figure(this.#recent.total / this.#recent.count);
    this.#bar?.update(step, { loss: mean });
    if (step % this.displayInterval !== 0 && step < this.end) return;
    if (!this.#bar)
      this.say(`Step ${formatCount(step)} of ${formatCount(this.end)}: loss ${mean}, rate ${figure(rate)}`);
    this.#recent = { total: 0, count: 0 };
  }

  say(line: string): void {
    if (this.output !== 'text') return;
    if (this.#bar) process.stderr.write('\r\x1b[K');
    printLines([line], process.stderr);
  }

  stop(): void {
    this.#bar?.stop();
  }
}
