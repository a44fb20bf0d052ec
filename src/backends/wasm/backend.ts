import { nodeProcess } from '../../core/host.js';
import { product } from '../../core/numbers.js';
import { Builder } from '../../ir/builder.js';
import type { Target } from '../../ir/target.js';
import type { Job } from '../../kernels/job.js';
import type { Backend } from '../backend.js';
import { alone, runBoxes, type Crew } from './boxes.js';
import { lower } from './lower.js';
import { Pool } from './pool.js';
import { MOST_SLOTS } from './protocol.js';
import { boxShape } from './staging.js';
import { Workspace } from './workspace.js';

/** Before version 13, V8 moves a loop's loads to its top, where they take registers that the largest tiles need. */
const HOISTS_LOADS = parseInt(nodeProcess?.versions.v8 ?? '') < 13;

function simdTarget(fusedMulAdd: boolean): Target {
  return {
    vectorBytes: 16,
    vectorRegisters: HOISTS_LOADS ? 15 : 16,
    fusedMulAdd,
    partialMemory: false,
    controlsCache: false,
    scale: false,
    rotate: false,
    halfConversion: false,
    dots: [],
    countBits: false,
    tuning: {
      // Wasm is slow enough to be fed from the next level where the cache is smaller.
      cacheBytes: 1 << 20,
      tiles: [
        { rows: 8, vectors: 1 },
        { rows: fusedMulAdd && !HOISTS_LOADS ? 6 : 4, vectors: 2 },
      ],
      tileWithPartials: { rows: 2, vectors: 2 },
      interleaving: 2,
      costlyLoops: true,
    },
  };
}

function probeOf(target: Target): Uint8Array<ArrayBuffer> {
  const probe = Builder.build('probe', target, (b) => b.store(b.frame, b.op('mulAdd', b.load(b.frame, 'f32'), 2, 3)));
  return lower(probe, target, false);
}

/** V8 copies more slowly to and from shared memory, so work that is not shared has a memory of its own. */
class WasmBackend implements Backend {
  readonly name = 'wasm';
  readonly copiesOperands = true;
  readonly features: readonly string[];
  readonly #workspace: Workspace;

  constructor(
    readonly target: Target,
    private readonly pool: Pool,
  ) {
    this.features = target.fusedMulAdd ? ['relaxed-simd'] : [];
    this.#workspace = new Workspace(target, false);
  }

  get mostThreads(): number {
    return this.pool.mostThreads;
  }

  get whyNoMoreThreads(): string | undefined {
    return this.pool.whyNoMore;
  }

  startThreads(threads: number): void {
    this.pool.start(threads);
  }

  run(job: Job, threads: number): void {
    const box = boxShape(job);
    runBoxes(job, box, this.#sharing(job, box, threads) ?? alone(this.#workspace, job));
  }

  #sharing(job: Job, box: readonly number[], threads: number): Crew | undefined {
    if (threads === 1 || !job.cut.shared) return undefined;
    const boxes = product(box.map((size, axis) => Math.ceil(job.shape[axis] / size)));
    const busy = Math.min(threads, job.plan(box, threads).chunks * Math.min(boxes, MOST_SLOTS));
    if (busy === 1) return undefined;
    this.pool.start(busy);
    return this.pool.crew(job, threads);
  }
}

/** One for each JavaScript thread, however many backends it makes. */
let sharedPool: Pool | undefined;

/** Throws the reason why it cannot run. */
export function createWasmBackend(): Backend {
  if (typeof WebAssembly === 'undefined') throw new Error('this engine has no WebAssembly, as under --jitless');
  const target = [true, false].map(simdTarget).find((each) => WebAssembly.validate(probeOf(each)));
  if (!target) throw new Error('this engine has no WebAssembly SIMD');
  // A Content-Security-Policy lets a module be validated that it does not let be compiled.
  new WebAssembly.Module(probeOf(target));
  return new WasmBackend(target, (sharedPool ??= new Pool(target)));
}
