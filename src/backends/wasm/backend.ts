import type { Target } from '../../ir/target.js';
import type { Job, Storage } from '../../kernels/job.js';
import type { Backend, ResidentMemory } from '../backend.js';
import { linkOneByOne, type Command, type Linked, type Slots } from '../commands.js';
import { alone, cutIntoBoxes, runBoxes, type Boxes } from './boxes.js';
import { Heap, type Kernel } from './heap.js';
import { Pool } from './pool.js';
import { MOST_SLOTS } from './protocol.js';
import { stage } from './staging.js';
import { presentTarget } from './target.js';

/** A resident byte saves its whole copy, and shared memory slows the copy of another by about half. */
const RESIDENT_WEIGHT = 2;

/** How a job runs, given which of its regions are resident. */
interface Route {
  readonly resident: readonly boolean[];
  readonly heap: Heap;
  readonly kernel: Kernel;
  readonly boxes: Boxes;
  readonly threads: number;
}

/** V8 copies to and from shared memory more slowly, so a job that must mostly be copied, by one thread, has a private one. */
class WasmBackend implements Backend {
  readonly name = 'wasm';
  readonly copiesOperands = true;
  readonly features: readonly string[];
  readonly #private = new Heap(false);

  constructor(
    readonly target: Target,
    private readonly pool: Pool,
  ) {
    this.features = [
      ...(target.fusedMulAdd ? ['relaxed-simd'] : []),
      ...(target.dots.length > 0 ? ['relaxed-dot'] : []),
    ];
  }

  get mostThreads(): number {
    return this.pool.mostThreads;
  }

  get whyNoMoreThreads(): string | undefined {
    return this.pool.whyNoMore;
  }

  residentMemory(): ResidentMemory | undefined {
    return this.pool.heap;
  }

  startThreads(threads: number): void {
    this.pool.start(threads);
  }

  run(job: Job, threads: number): void {
    const storages = job.regions.map(({ storage }) => storage);
    this.#follow(this.#routeOf(job, this.#residentOf(storages), threads), storages);
  }

  link(commands: readonly Command[], slots: Slots, threads: number): Linked {
    const routes = new Map<Job, Route>();
    return linkOneByOne(commands, slots, (job, storages) => {
      const resident = this.#residentOf(storages);
      if (!routes.get(job)?.resident.every((was, at) => was === resident[at]))
        routes.set(job, this.#routeOf(job, resident, threads));
      this.#follow(routes.get(job)!, storages);
    });
  }

  #residentOf(storages: readonly (Storage | undefined)[]): boolean[] {
    return storages.map((storage) => storage !== undefined && this.pool.holds(storage));
  }

  #routeOf(job: Job, resident: readonly boolean[], threads: number): Route {
    const { shape, regions } = job;
    const routeIn = (heap: Heap, boxes: Boxes, busy: number): Route => {
      return { resident, heap, kernel: heap.kernelOf(job, this.target), boxes, threads: busy };
    };
    const outside = regions.map(({ storage }, at) => storage !== undefined && !resident[at]);
    const bytesOf = (chosen: readonly boolean[]): number =>
      regions.reduce((total, region, at) => total + (chosen[at] ? stage(shape, region).byteLength : 0), 0);
    const staysShared = resident.includes(true) && RESIDENT_WEIGHT * bytesOf(resident) >= bytesOf(outside);
    if (staysShared || (threads > 1 && job.cut.shared)) {
      const boxes = cutIntoBoxes(job, outside, threads);
      const atOnce = boxes.all[0].chunks * (boxes.independent ? Math.min(boxes.all.length, MOST_SLOTS) : 1);
      const busy = this.pool.start(Math.min(threads, atOnce));
      if (staysShared || busy > 1) return routeIn(this.pool.heap!, boxes, busy > 1 ? threads : 1);
      if (!resident.includes(true)) return routeIn(this.#private, boxes, 1);
    }
    const all = regions.map(({ storage }) => storage !== undefined);
    return routeIn(this.#private, cutIntoBoxes(job, all, 1), 1);
  }

  #follow({ heap, kernel, boxes, threads }: Route, storages: readonly (Storage | undefined)[]): void {
    this.pool.settle();
    const shares = threads > 1 && this.pool.mostThreads > 1;
    runBoxes(boxes, storages, shares ? this.pool.crew(kernel, boxes, threads) : alone(heap, kernel, boxes));
  }
}

/** One for each JavaScript thread, however many backends it makes. */
let sharedPool: Pool | undefined;

/** Throws the reason why it cannot run. */
export function createWasmBackend(): Backend {
  return new WasmBackend(presentTarget(), (sharedPool ??= new Pool()));
}
