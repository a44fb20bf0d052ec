import { roundUp } from '../../core/numbers.js';
import { FRAME_BYTES } from '../../kernels/frame.js';
import type { NativeFunction } from './ffi.js';
import { HUGE_PAGE, PAGE, PROTECTION, type System } from './system.js';
import { assemble } from './x64/assemble.js';
import { label } from './x64/instruction.js';
import { CONTROL, routines, type RoutineName } from './x64/routines.js';

export const SCRATCH_BYTES = 2 * HUGE_PAGE;
/** Room for tens of thousands of kernels. */
const CODE_BYTES = 1 << 27;

/**
 * The native side of one JavaScript thread: its pool threads, and one mapping that holds a control block, the
 * routines, the kernels and the caller's scratch memory. Each pool thread has scratch of its own, which it unmaps as it
 * ends. When the JavaScript thread ends, however it ends, a thread-specific destructor joins the pool and unmaps the rest.
 */
export class Pool {
  /** The argument block of the next `run`. */
  readonly frame = new Int32Array(new ArrayBuffer(FRAME_BYTES));
  readonly routines = {} as Record<RoutineName, number>;
  readonly codeStart: number;
  readonly codeEnd: number;
  readonly #frameAddress: number;
  readonly #createThread: NativeFunction;
  readonly #control: number;
  readonly #run: NativeFunction;
  readonly #runList: NativeFunction;
  #helpers = 0;

  constructor(readonly system: System) {
    this.#frameAddress = system.addressOf(this.frame.buffer);
    this.#createThread = system.bind('pthread_create', 'int32', 4);
    const mappingBytes = 2 * PAGE + CODE_BYTES + HUGE_PAGE + SCRATCH_BYTES;
    const mapping = (this.#control = system.reserve(mappingBytes));
    this.codeStart = mapping + 2 * PAGE;
    this.codeEnd = this.codeStart + CODE_BYTES;
    const callerScratch = roundUp(this.codeEnd, HUGE_PAGE);
    system.protect(mapping, PAGE, PROTECTION.readWrite);
    system.protect(callerScratch, SCRATCH_BYTES, PROTECTION.readWrite);
    system.adviseHugePages(callerScratch, SCRATCH_BYTES);

    const bodies = routines({
      mapping,
      mappingBytes,
      callerScratch,
      scratchBytes: SCRATCH_BYTES,
      symbol: (name) => system.symbol(name),
    });
    const entries = Object.entries(bodies).map(([name, lines]) => ({
      name: name as RoutineName,
      start: label(),
      lines,
    }));
    const { code, labels } = assemble(
      entries.flatMap(({ start, lines }) => [start, ...lines]),
      false,
    );
    system.writeCode(mapping + PAGE, [code]);
    for (const { name, start } of entries) this.routines[name] = mapping + PAGE + labels.get(start)!;
    this.#run = system.functionAt(this.routines.run, 3);
    this.#runList = system.functionAt(this.routines.runList, 1);

    const key = new Uint32Array(new ArrayBuffer(4));
    const keyed =
      system.bind('pthread_key_create', 'int32', 2)(system.addressOf(key.buffer), this.routines.release) === 0;
    if (!keyed || system.bind('pthread_setspecific', 'int32', 2)(key[0], mapping) !== 0)
      throw new Error('no thread-specific key is left');
    system.write(mapping + CONTROL.key, new Uint8Array(key.buffer));
  }

  /** Calls a kernel once for each chunk, on at most so many threads, and returns when all are done. */
  run(kernel: number, chunks: number, threads: number): void {
    this.#staff(chunks, threads);
    this.#run(kernel, this.#frameAddress, chunks);
  }

  /** The same for the list of entries at an address. It gives the index of the exit that was taken. */
  runList(list: number, mostChunks: number, threads: number): number {
    this.#staff(mostChunks, threads);
    return this.#runList(list);
  }

  #staff(chunks: number, threads: number): void {
    if (this.#helpers >= threads) {
      this.#run(this.routines.stop, 0, 1);
      this.#helpers = 0;
    }
    while (this.#helpers + 1 < Math.min(threads, chunks) && this.#addHelper());
  }

  /** False when the system has no thread or memory to give. The work then goes to the threads that there are. */
  #addHelper(): boolean {
    const scratch = this.system.mapHugePages(SCRATCH_BYTES);
    if (scratch === undefined) return false;
    const handle = this.#control + CONTROL.threads + 8 * this.#helpers;
    if (this.#createThread(handle, 0, this.routines.work, scratch) === 0) {
      this.#helpers++;
      return true;
    }
    this.system.write(handle, new Uint8Array(8));
    this.system.unmap(scratch, SCRATCH_BYTES);
    return false;
  }
}
