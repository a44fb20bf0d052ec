/** Bars on stderr, if that is a terminal. Each is gone when its work ends. */
import type { SingleBar } from 'cli-progress';
import type { Advance, Progress } from '../io/progress.js';
import { formatBytes } from '../reports/text.js';

type Amounts = (amount: number) => string;
type NewBar = (verb: string, formatAmount?: Amounts) => SingleBar;

/** Absent where there is no terminal. */
async function barMaker(): Promise<NewBar | undefined> {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb') return undefined;
  const { SingleBar } = await import('cli-progress');
  return (verb, formatAmount) =>
    new SingleBar({
      format: `${verb} [{bar}] {percentage}%  ${formatAmount ? '{value} of {total}, ' : ''}{eta_formatted} left`,
      // Its types promise numbers, but it passes strings.
      formatValue: (value, _options, kind) =>
        formatAmount && kind !== 'percentage' ? formatAmount(Number(value)) : String(value),
      barsize: 30,
      // Work comes in bursts, so the estimate takes all of it so far.
      etaBuffer: 1000,
      clearOnComplete: true,
      // Otherwise the terminal's wrapping is switched off, and a killed process would leave it so.
      linewrap: true,
    });
}

export async function withProgress<T>(
  verb: string,
  totalBytes: number | undefined,
  task: (advance: Advance) => Promise<T>,
  formatAmount: Amounts = formatBytes,
): Promise<T> {
  const bar = totalBytes === 0 ? undefined : (await barMaker())?.(verb, formatAmount);
  if (!bar) return task(() => {});
  if (totalBytes) bar.start(totalBytes, 0);
  try {
    return await task((bytes, total) => {
      if (total && !bar.isActive) bar.start(total, 0);
      else if (total) bar.setTotal(total);
      bar.increment(bytes);
    });
  } finally {
    bar.stop();
  }
}

/** The others are soon over, or the command shows them in its own way. */
const STAGES: Partial<Record<Progress['stage'], Parameters<NewBar>>> = {
  download: ['Downloading', formatBytes],
  parse: ['Parsing', formatBytes],
  read: ['Reading', formatBytes],
  search: ['Searching', formatBytes],
  convert: ['Converting', formatBytes],
  compare: ['Comparing', formatBytes],
  survey: ['Measuring', formatBytes],
  sample: ['Sampling text'],
  measure: ['Measuring each type'],
  calibrate: ['Calibrating'],
  evaluate: ['Running the models'],
};

/** A bar for each stage that the task tells of. */
export async function withStages<T>(task: (onProgress?: (progress: Progress) => void) => Promise<T>): Promise<T> {
  const newBar = await barMaker();
  if (!newBar) return task();
  let current: (Progress & { bar: SingleBar }) | undefined;
  try {
    return await task((progress) => {
      const { stage, file, done, total } = progress;
      const shown = STAGES[stage];
      if (!shown) current?.bar.stop();
      if (!shown || total === 0) return;
      if (stage !== current?.stage || file !== current.file || total !== current.total) {
        current?.bar.stop();
        current = { ...progress, bar: newBar(...shown) };
        current.bar.start(total, 0);
      }
      current.bar.update(done);
      if (done === total) current.bar.stop();
    });
  } finally {
    current?.bar.stop();
  }
}
