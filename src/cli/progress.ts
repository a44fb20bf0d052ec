import { formatBytes } from '../reports/text.js';
import type { Advance } from '../reports/values.js';

/** Runs a task under a bar on stderr, if that is a terminal. The bar is gone when the task ends. */
export async function withProgress<T>(
  verb: string,
  totalBytes: number | undefined,
  task: (advance: Advance) => Promise<T>,
  formatAmount: (amount: number) => string = formatBytes,
): Promise<T> {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb' || totalBytes === 0) return task(() => {});
  const { SingleBar } = await import('cli-progress');
  const bar = new SingleBar({
    format: `${verb} [{bar}] {percentage}%  {value} of {total}`,
    // Its types promise numbers, but it passes strings.
    formatValue: (value, _options, kind) => (kind === 'percentage' ? String(value) : formatAmount(Number(value))),
    barsize: 30,
    clearOnComplete: true,
    // Otherwise the terminal's wrapping is switched off, and a killed process would leave it so.
    linewrap: true,
  });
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
