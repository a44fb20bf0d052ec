import { checkInteger, checkNumber, invalidArgument, readOptions } from '../core/arguments.js';

/** The learning rate at each step, counted from 0. */
export type Schedule = (step: number) => number;

/** The options that schedules share. */
export interface ScheduleOptions {
  /** The highest rate. */
  rate: number;
  /** The rate first rises in a straight line over so many steps, from `rate / warmup`. 0 by default. */
  warmup?: number;
}

function warmedUp(
  operation: string,
  { rate, warmup = 0 }: Partial<ScheduleOptions>,
  then: (step: number, rate: number) => number,
): Schedule {
  const highest = checkNumber(operation, 'rate', rate, 0);
  checkInteger(operation, 'warmup', warmup, 0);
  return (step) => (step < warmup ? (highest * (step + 1)) / warmup : then(step, highest));
}

function decay(
  operation: string,
  options: Parameters<typeof linearSchedule>[0],
  left: (progress: number) => number,
): Schedule {
  const { steps, finalRate = 0, ...rest } = readOptions(operation, options, ['rate', 'steps', 'finalRate', 'warmup']);
  const { warmup = 0 } = rest;
  const schedule = warmedUp(
    operation,
    rest,
    (step, rate) => finalRate + (rate - finalRate) * left(Math.min((step - warmup) / length, 1)),
  );
  const length = checkInteger(operation, 'steps', steps, warmup + 1) - warmup;
  checkNumber(operation, 'finalRate', finalRate, 0);
  return schedule;
}

/**
 * Falls along half a cosine to `finalRate`, 0 by default, which it reaches at step `steps` and keeps.
 * @example
 * ```ts
 * const rate = cosineSchedule({ rate: 0.5, steps: 100, warmup: 10 });
 * [4, 10, 55, 100].map(rate); // => [0.25, 0.5, 0.25, 0]
 * ```
 */
export function cosineSchedule(options: ScheduleOptions & { steps: number; finalRate?: number }): Schedule {
  return decay('cosineSchedule', options, (progress) => (1 + Math.cos(Math.PI * progress)) / 2);
}

/**
 * Falls in a straight line to `finalRate`, 0 by default, which it reaches at step `steps` and keeps.
 * @example
 * ```ts
 * [0, 25, 100, 999].map(linearSchedule({ rate: 1, steps: 100, finalRate: 0.5 })); // => [1, 0.875, 0.5, 0.5]
 * ```
 */
export function linearSchedule(options: ScheduleOptions & { steps: number; finalRate?: number }): Schedule {
  return decay('linearSchedule', options, (progress) => 1 - progress);
}

/**
 * Is multiplied by `factor`, 0.1 by default, at each of the steps that `at` lists.
 * @example
 * ```ts
 * [0, 30, 60].map(stepSchedule({ rate: 1, at: [30, 60], factor: 0.5 })); // => [1, 0.5, 0.25]
 * ```
 */
export function stepSchedule(options: ScheduleOptions & { at: readonly number[]; factor?: number }): Schedule {
  const operation = 'stepSchedule';
  const { at, factor = 0.1, ...rest } = readOptions(operation, options, ['rate', 'at', 'factor', 'warmup']);
  if (!Array.isArray(at)) throw invalidArgument(operation, 'at', 'an array of steps', at);
  const drops = Array.from(at, (step) => checkInteger(operation, 'each of at', step, 0));
  checkNumber(operation, 'factor', factor, 0);
  return warmedUp(operation, rest, (step, rate) => rate * factor ** drops.filter((drop) => drop <= step).length);
}
