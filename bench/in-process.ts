/** Rows that time calls inside the contenders' processes. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mean, median } from 'simple-statistics';
import { childInChromium, childOf, untilIdle, versions, type Child, type ContenderName } from './child.js';
import type { Task } from './contenders/serve.js';
import { faster, type Entrant, type Row } from './measure.js';
import { problemOf, type Problem, type Work } from './work.js';

interface Goal {
  /** The least that our speed may be, as a multiple of the fastest of `against`. */
  readonly speed: number;
  readonly against: readonly ContenderName[];
}

interface Lineup extends Goal {
  /** A second target. */
  readonly also?: Goal;
  /** Peers that are timed for comparison only. */
  readonly listed?: readonly ContenderName[];
  readonly backend?: string;
  readonly threads?: number;
  readonly inChromium?: boolean;
}

const ROUND_MS = 60;
const CHECKED_ELEMENTS = 251;

export async function enter(name: string, child: Child, task: Task, problem: Problem): Promise<Entrant> {
  const { firstMs, version } = await child.ask('prepare', task);
  versions.add(version);

  const step = (problem.resultSize - 1) / (CHECKED_ELEMENTS - 1);
  const spread = Array.from({ length: CHECKED_ELEMENTS }, (_, position) => Math.round(position * step));
  const indices = [...new Set(problem.checked ?? spread)];
  const values = await child.ask('sample', indices);
  indices.forEach((index, position) => {
    const { value, tolerance } = problem.expected(index);
    const element = values[position] ?? NaN;
    const actual = problem.meaning?.(index, element) ?? element;
    if (!(Math.abs(actual - value) <= tolerance)) throw new Error(`${name} gave ${actual} at ${index}, not ${value}`);
  });
  await untilIdle(child);

  // Collecting garbage is part of allocating, and a median would miss the few calls that pay for it.
  const typical = task.work.allocates ? mean : median;
  return {
    name,
    firstMs,
    async round() {
      const times = await child.ask('time', ROUND_MS);
      await untilIdle(child);
      return { ms: typical(times) };
    },
  };
}

export function writeInputs(problem: Problem, folder: string): Task['inputs'] {
  const tensors = [...problem.inputs.map((input) => input.to('float32')), ...(problem.codes ?? [])];
  return tensors.map((input, position) => {
    const path = join(folder, `input-${position}`);
    writeFileSync(path, input.toBytes());
    return { path, dtype: input.dtype, shape: input.shape };
  });
}

export const rateOf =
  ({ amount, unit }: Pick<Problem, 'amount' | 'unit'>) =>
  (ms: number): string =>
    `${Number(((1000 * amount) / ms).toPrecision(3))} ${unit}`;

export function inProcessRow(name: string, work: Work, lineup: Lineup): Row {
  const { speed, against, also, listed = [], inChromium, ...fixed } = lineup;
  const goals = [{ speed, against }, ...(also ? [also] : [])];
  return {
    name,
    rounds: 9,
    targets: goals.map((goal) => faster(goal.speed, goal.against)),
    runsOnAvx2: !fixed.backend && work.kind !== 'vespa',
    async prepare({ backend, threads, targetsOnly, folder }) {
      const problem = problemOf(work);
      const inputs = writeInputs(problem, folder);
      const entrants: Entrant[] = [];
      for (const contender of [
        'demitensor',
        ...goals.flatMap((goal) => goal.against),
        ...(targetsOnly ? [] : listed),
      ] as const) {
        const task = { work, inputs, backend, threads, ...fixed };
        if (contender === 'demitensor on one thread') task.threads = 1;
        entrants.push(await enter(contender, (inChromium ? childInChromium : childOf)(contender), task, problem));
      }
      return { entrants, rate: rateOf(problem), demand: fixed.threads ? undefined : problem.demand };
    },
  };
}
