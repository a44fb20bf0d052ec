/** What a JavaScript contender can be asked, in Node or in a browser. */
import peers from '../package.json' with { type: 'json' };
import type { Work } from '../work.js';

export interface Task {
  readonly work: Work;
  /** Files of float32 values, or of the codes of quantised ones. */
  readonly inputs: readonly { readonly path: string; readonly dtype: string; readonly shape: readonly number[] }[];
  readonly backend: string;
  readonly threads: number;
}

export interface Input {
  readonly bytes: Uint8Array;
  /** The bytes as float32. */
  readonly values: Float32Array<ArrayBuffer>;
  readonly shape: number[];
}

export interface Call {
  /** The timed work. A library that frees by hand frees the result before. */
  run(): unknown;
  /** The values of the last result. */
  result(): ArrayLike<number> | Promise<ArrayLike<number>>;
}

export interface Contender {
  /** Applies the task's settings, and says what will run. */
  configure(task: Task): string | Promise<string>;
  readonly calls: {
    readonly [Kind in Work['kind']]?: (work: Work & { kind: Kind }, inputs: Input[]) => Call | Promise<Call>;
  };
}

export interface Requests {
  /** Loads the inputs and makes the first call. */
  prepare(task: Task): Promise<{ firstMs: number; version: string }>;
  sample(indices: number[]): Promise<number[]>;
  /** The times of calls made for about `ms`. The first, which wakes threads and fills caches, counts only if alone. */
  time(ms: number): Promise<number[]>;
  /** The CPU time of all threads so far. */
  cpuMs(): number;
}

/** The name and version of one of the peers in bench/package.json, which pins them. */
export function pinned(name: keyof typeof peers.dependencies): string {
  return `${name} ${peers.dependencies[name]}`;
}

export async function timed(call: Pick<Call, 'run'>): Promise<number> {
  const start = performance.now();
  const pending = call.run();
  if (pending instanceof Promise) await pending;
  return performance.now() - start;
}

/** The answer to `time`. */
export async function timesWithin(ms: number, call: Pick<Call, 'run'>): Promise<number[]> {
  const times = [];
  for (const end = performance.now() + ms; performance.now() < end;) times.push(await timed(call));
  return times.length > 1 ? times.slice(1) : times;
}

export function requestsOf(
  contender: Contender,
  read: (path: string) => Promise<Uint8Array<ArrayBuffer>>,
): Omit<Requests, 'cpuMs'> {
  let call: Call;
  return {
    async prepare(task) {
      const version = await contender.configure(task);
      const inputs = [];
      for (const { path, shape } of task.inputs) {
        const bytes = await read(path);
        inputs.push({ bytes, values: new Float32Array(bytes.buffer), shape: [...shape] });
      }
      call = await contender.calls[task.work.kind]!(task.work as never, inputs);
      return { firstMs: await timed(call), version };
    },
    async sample(indices) {
      const values = await call.result();
      return indices.map((index) => values[index]);
    },
    time: (ms) => timesWithin(ms, call),
  };
}
