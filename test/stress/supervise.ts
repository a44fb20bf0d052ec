/** Runs rounds in a child process, so that a crash or a hang is reported with its round like any other fault. */
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Answer, Request } from './child.js';
import { scenarioOf } from './schedule.js';

const HANG_MILLISECONDS = 10 * 60_000;
const ROUNDS_PER_MEASURE = 50;
/** In megabytes, with every bounded cache of traces, kernels and temporaries full. */
const MOST_HELD = { live: 250, resident: 1500 };

export interface Plan {
  readonly seed: number;
  readonly first?: number;
  readonly rounds?: number;
  /** The scenario of every round, in place of the schedule's. */
  readonly only?: string;
}

function startChild() {
  return fork(new URL('child.ts', import.meta.url), {
    // An optimiser that works in the background holds a function's variables, and so buffers, while it does.
    execArgv: ['--import', import.meta.resolve('tsx'), '--expose-gc', '--no-concurrent-recompilation'],
  });
}

async function ask(child: ChildProcess, request: Request): Promise<Answer> {
  const answered = new AbortController();
  const { signal } = answered;
  const watchdog = setTimeout(() => child.kill('SIGKILL'), HANG_MILLISECONDS);
  const ending = ([code, name]) => ({ fault: child.killed ? 'it hung' : `the process ended with ${name ?? code}` });
  child.send(request);
  try {
    return await Promise.race([
      once(child, 'message', { signal }).then(([answer]) => answer),
      once(child, 'exit', { signal }).then(ending),
    ]);
  } finally {
    clearTimeout(watchdog);
    answered.abort();
  }
}

function excessOf(memory: Answer['memory']) {
  const kind = memory && Object.keys(MOST_HELD).find((each) => memory[each] > MOST_HELD[each]);
  return kind && `${kind} memory has grown to ${Math.round(memory[kind])} MB`;
}

function commandFor({ seed, only }: Plan, first: number, rounds: number) {
  return `npm run test:stress -- --seed ${seed} --first ${first} --rounds ${rounds}${only ? ` --only ${only}` : ''}`;
}

/** Gives each round's result. A `failure` says what went wrong, and how to repeat it. */
export async function* supervise(plan: Plan) {
  const { seed, first = 0, rounds = Infinity, only } = plan;
  let [child, childsFirst]: [ChildProcess | undefined, number] = [undefined, first];
  try {
    for (let round = first; round < first + rounds; round++) {
      if (!child) [child, childsFirst] = [startChild(), round];
      const scenario = only ?? scenarioOf(round);
      const measures = (round + 1) % ROUNDS_PER_MEASURE === 0;
      const { memory, fault = excessOf(memory) } = await ask(child, { seed, round, scenario, measures });
      const failure =
        fault &&
        [
          `Round ${round} (${scenario}) of seed ${seed} failed: ${fault}`,
          `To repeat it: ${commandFor(plan, round, 1)}`,
          `With the earlier rounds of its process: ${commandFor(plan, childsFirst, round - childsFirst + 1)}`,
        ].join('\n');
      // What a fault left behind must not fail later rounds.
      if (failure) child = void child.kill('SIGKILL');
      yield { scenario, memory, failure };
    }
  } finally {
    child?.kill('SIGKILL');
  }
}
