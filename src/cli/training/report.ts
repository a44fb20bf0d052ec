/** What `train` did, as text. */
import type { TrainReport } from '../../interop/caffe/training/options.js';
import { counted } from '../../reports/text.js';
import { curveLines, figure } from './monitor.js';

const DATA = { test: 'the test data', train: 'the training data', dummy: 'a made-up batch' };

export function describeTest({
  loss = null,
  accuracy = null,
}: Partial<Pick<TrainReport, 'loss' | 'accuracy'>>): string {
  const parts = [
    loss !== null && `loss ${figure(loss)}`,
    accuracy !== null && `accuracy ${(100 * accuracy).toFixed(2)}%`,
  ];
  return parts.filter(Boolean).join(', ') || 'no loss or accuracy, since the test phase has neither';
}

export function reportLines(report: TrainReport): string[] {
  const { iterations, resumedAt, batchSize, skipped, model } = report;
  const taken = iterations - resumedAt;
  const speed = taken > 0 ? `, ${figure((taken * batchSize) / report.seconds)} samples a second` : '';
  return [
    ...curveLines(report.curve, resumedAt),
    `${report.net || 'The net'}: ${counted(report.parameters, 'parameter')} in ${report.dtype}, ${counted(iterations, 'step')} of ${counted(batchSize, 'sample')}${speed}`,
    ...(skipped > 0
      ? [`${counted(skipped, 'step')} overflowed and changed nothing; the loss scale is now ${report.lossScale}`]
      : []),
    `On ${DATA[report.evaluatedOn]}: ${describeTest(report)}`,
    model ? `Saved ${model} and ${report.checkpoint}` : 'Nothing was saved; --out DIR keeps the weights',
  ];
}
