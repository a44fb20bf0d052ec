import type { Target } from '../ir/target.js';
import type { Job, Storage } from '../kernels/job.js';
import type { Command, Linked, LinkedAsync, Slots } from './commands.js';

/** `avx512`, `avx2` and `neon` are generated machine code, and `wasm` is WebAssembly SIMD. Later versions may add more. */
export type BackendName = 'avx512' | 'avx2' | 'neon' | 'wasm' | (string & {});

export const NATIVE_BACKENDS: readonly BackendName[] = ['avx512', 'avx2', 'neon'];

export const MOST_THREADS = 256;

/** Memory that a backend which copies operands uses in place. All of it is one buffer, so users must never see any. */
export interface ResidentMemory {
  /** Uninitialised bytes. Absent if there is no room. */
  take(byteLength: number): Storage | undefined;
  release(storage: Storage): void;
}

export interface Backend {
  readonly name: BackendName;
  readonly target: Target;
  /** Optional instructions that its kernels use. */
  readonly features: readonly string[];
  /** It falls if a thread turns out not to start. */
  readonly mostThreads: number;
  readonly whyNoMoreThreads?: string;
  /** Whether a job costs a copy of its regions, however little of them it touches. */
  readonly copiesOperands: boolean;
  residentMemory?(): ResidentMemory | undefined;
  /** Runs a job whose regions `launch` has checked. */
  run(job: Job, threads: number): void;
  /** Readies such jobs to run in one call. */
  link(commands: readonly Command[], slots: Slots, threads: number): Linked;
  /** The same, where that call can be made off the event loop. */
  linkAsync?(commands: readonly Command[], slots: Slots, threads: number): LinkedAsync;
  /** Starts threads ahead of the first job that needs them. */
  startThreads?(threads: number): void;
  /** Tells the system that a new, large buffer is about to be filled, and gives the offset of its first aligned byte. */
  prepareBuffer?(buffer: ArrayBuffer, alignment: number): number;
}
