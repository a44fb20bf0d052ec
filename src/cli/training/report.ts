/** What `train` keeps count of while it runs, and says when it ends. */
import { LossCurve } from '../../nn/curve.js';
import type { StepResult } from '../../nn/trainer.js';
import { counted, formatCount } from '../../reports/text.js';
import { printJson, printLines } from '../output.js';
import type { Evaluation } from './evaluation.js';
import { curveLines, figure, Monitor, type OutputKind } from './monitor.js';

function describe({ loss, accuracy }: Evaluation): string {
  const parts = [
    loss !== undefined && `loss ${figure(loss)}`,
    accuracy !== undefined && `accuracy ${(100 * accuracy).toFixed(2)}%`,
  ];
  return parts.filter(Boolean).join(', ') || 'no loss or accuracy, since the test phase has neither';
}

export interface Summary {
  readonly net: string;
  readonly dtype: string;
  readonly parameters: number;
  /** Over all ranks. */
  readonly batchSize: number;
  readonly ranks: number;
  readonly lossScale: number;
  readonly evaluatedOn: 'test' | 'train' | 'dummy';
  readonly evaluation: Evaluation;
  readonly files: { checkpoint?: string; model?: string };
  readonly warnings: readonly string[];
}

export class History {
  readonly #curve: LossCurve;
  readonly #monitor: Monitor;
  readonly #tests: { step: number; loss?: number; accuracy?: number }[] = [];
  #last?: number;
  #skipped = 0;
  #milliseconds = 0;

  constructor(
    private readonly first: number,
    private readonly end: number,
    private readonly output: OutputKind,
    displayInterval?: number,
  ) {
    this.#curve = new LossCurve(first, end);
    this.#monitor = new Monitor(first, end, output, displayInterval);
  }

  /** `step` counts those that are done. */
  stepped(step: number, result: StepResult, milliseconds: number): void {
    this.#milliseconds += milliseconds;
    this.#skipped += Number(result.skipped);
    if (Number.isFinite(result.loss)) this.#last = result.loss;
    this.#curve.add(step, result.loss);
    this.#monitor.stepped(step, result);
  }

  tested(step: number, evaluation: Evaluation): void {
    this.#tests.push({ step, loss: evaluation.loss, accuracy: evaluation.accuracy });
    this.#monitor.say(`Step ${formatCount(step)}: test ${describe(evaluation)}`);
  }

  stop(): void {
    this.#monitor.stop();
  }

  report({ evaluation, files, ...summary }: Summary): void {
    const curve = this.#curve.points;
    const [taken, seconds] = [this.end - this.first, this.#milliseconds / 1000];
    if (this.output === 'json') {
      return printJson({
        ...summary,
        iterations: this.end,
        resumedAt: this.first,
        skipped: this.#skipped,
        seconds,
        trainLoss: this.#last ?? null,
        loss: evaluation.loss ?? null,
        accuracy: evaluation.accuracy ?? null,
        outputs: Object.fromEntries(evaluation.outputs),
        curve,
        tests: this.#tests,
        ...files,
      });
    }
    if (this.output === 'none') return;
    const data = { test: 'the test data', train: 'the training data', dummy: 'a made-up batch' }[summary.evaluatedOn];
    const speed = taken > 0 ? `, ${figure((taken * summary.batchSize) / seconds)} samples a second` : '';
    printLines([
      ...curveLines(curve, this.first),
      `${summary.net || 'The net'}: ${counted(summary.parameters, 'parameter')} in ${summary.dtype}, ${counted(this.end, 'step')} of ${counted(summary.batchSize, 'sample')}${speed}`,
      ...(this.#skipped > 0
        ? [
            `${counted(this.#skipped, 'step')} overflowed and changed nothing; the loss scale is now ${summary.lossScale}`,
          ]
        : []),
      `On ${data}: ${describe(evaluation)}`,
      files.model ? `Saved ${files.model} and ${files.checkpoint}` : 'Nothing was saved; --out DIR keeps the weights',
    ]);
  }
}
