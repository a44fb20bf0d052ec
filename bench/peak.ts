/** How near a row comes to what the hardware can do. */
import { startAlone } from './child.js';
import type { Settings } from './measure.js';

/** Billions of operations, or of bytes, a second. */
export type Peaks = Record<'float32' | 'bfloat16' | 'int8' | 'memory', number>;

/** The least that a call must do, in operations and bytes. */
export type Demand = Partial<Peaks>;

export function measurePeaks(settings: Settings): Promise<Peaks> {
  return startAlone('peak.ts').ask('measure', settings);
}

/** The share of whichever peak the call comes nearest to. */
export function shareOfPeak(demand: Demand, peaks: Peaks, ms: number): string {
  const [[name, share]] = Object.entries(demand)
    .map(([kind, amount]) => [kind, amount / peaks[kind as keyof Peaks] / ms / 1e6] as const)
    .sort(([, left], [, right]) => right - left);
  return `${Math.round(100 * share)}% ${name}`;
}

export function describePeaks({ memory, ...arithmetic }: Peaks): string {
  const rates = Object.entries(arithmetic).map(([name, rate]) => `${Math.round(rate)} GOP/s in ${name}`);
  return [...rates, `${memory.toFixed(1)} GB/s from memory`].join(', ');
}
