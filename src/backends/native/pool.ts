import { roundUp } from '../../core/numbers.js';
import { Builder } from '../../ir/builder.js';
import { FRAME_BYTES, putSlot } from '../../kernels/frame.js';
import type { Isa } from './isa.js';
import { machineCodeOf, type MachineCode } from './lower.js';
import type { NativeFunction } from './os/ffi.js';
import { HUGE_PAGE, type System } from './os/system.js';
import { CONTROL, ENTRY, routinesFor, type RoutineName } from './routines.js';

export const SCRATCH_BYTES = 2 * HUGE_PAGE;
/** Room for tens of thousands of kernels. */
const CODE_BYTES = 1 << 27;
/** The control block and the routines each get this, which is a whole number of pages on any system. */
const HEAD_BYTES = 1 << 16;
const MAPPING_BYTES = 2 * HEAD_BYTES + CODE_BYTES + HUGE_PAGE + SCRATCH_BYTES;

/**
 * The native side of one JavaScript thread: its pool threads, and one mapping that holds a control block, the
 * routines, the kernels and the caller's scratch memory. Each pool thread has scratch of its own, which it unmaps as it
 * ends. When the JavaScript thread ends, however it ends, a thread-specific destructor joins the pool and unmaps the rest.
 */
export class Pool {
  /** A list of one job, and then an exit. */
  readonly #single = new Int32Array(new ArrayBuffer(2 * ENTRY.frame + FRAME_BYTES));
  /** The argument block of the next `run`. */
  readonly frame = this.#single.subarray(ENTRY.frame / 4, (ENTRY.frame + FRAME_BYTES) / 4);
  readonly codeStart: number;
  readonly codeEnd: number;
  readonly #routines = {} as Record<RoutineName, number>;
  readonly #singleAddress: number;
  readonly #control: number;
  readonly #runList: NativeFunction;
  readonly #stop: NativeFunction;
  #helpers = 0;

  /** `cached` may have a routine's code from an earlier run. */
  constructor(
    readonly system: System,
    isa: Isa,
    cached: (name: string, generate: () => MachineCode) => MachineCode,
  ) {
    this.#single[ENTRY.next / 4] = ENTRY.frame + FRAME_BYTES;
    this.#singleAddress = system.addressOf(this.#single.buffer);
    const control = (this.#control = system.reserve(MAPPING_BYTES));
    this.codeStart = control + 2 * HEAD_BYTES;
    this.codeEnd = this.codeStart + CODE_BYTES;
    const callerScratch = roundUp(this.codeEnd, HUGE_PAGE);
    system.protect(control, HEAD_BYTES, 'writable');
    system.protect(callerScratch, SCRATCH_BYTES, 'writable');
    system.adviseHugePages(callerScratch, SCRATCH_BYTES);

    const parts: Uint8Array[] = [];
    let address = control + HEAD_BYTES;
    const builders = routinesFor(system.calls, { mappingBytes: MAPPING_BYTES, scratchBytes: SCRATCH_BYTES });
    for (const [name, build] of Object.entries(builders)) {
      const { bytes } = cached(name, () => machineCodeOf(Builder.build(name, isa.target, build), isa));
      this.#routines[name as RoutineName] = address;
      address += bytes.length;
      parts.push(bytes);
    }
    this.writeCode(control + HEAD_BYTES, Buffer.concat(parts));
    this.#runList = system.functionAt(this.#routines.runList, 2);
    this.#stop = system.functionAt(this.#routines.stop, 1);

    this.#write(control + CONTROL.callerScratch, callerScratch);
    this.#write(control + CONTROL.release, this.#routines.release);
    this.#write(control + CONTROL.imports, ...system.calls.imports.map((name) => system.symbol(name)));
    this.#write(
      control + CONTROL.key,
      system.atThreadEnd(this.#routines[system.calls.defer ? 'retire' : 'release'], control),
    );
  }

  /** Fills pages that no thread is running, and makes them executable. They are never both that and writable. */
  writeCode(address: number, bytes: Uint8Array): void {
    const { system } = this;
    system.protect(address, bytes.length, 'writable');
    system.write(address, bytes);
    system.protect(address, bytes.length, 'executable');
    system.flushInstructions(address, bytes.length);
  }

  /** Calls a kernel once for each chunk, on at most `threads` threads, and returns when all are done. */
  run(kernel: number, chunks: number, threads: number): void {
    putSlot(this.#single, ENTRY.kernel / 4, kernel);
    putSlot(this.#single, ENTRY.chunks / 4, chunks);
    this.runList(this.#singleAddress, chunks, threads);
  }

  /** The same for the list of entries at an address. It gives the index of the exit that was taken. */
  runList(list: number, mostChunks: number, threads: number): number {
    this.#adjustHelpers(mostChunks, threads);
    return this.#runList(this.#control, list);
  }

  /** The same on one of Node's threads for I/O. The pool must be left alone until it has settled. */
  runListAsync(list: number, mostChunks: number, threads: number): Promise<number> {
    this.#adjustHelpers(mostChunks, threads);
    return new Promise((resolve, reject) =>
      this.#runList.async!(this.#control, list, (error, exit) => (error ? reject(error) : resolve(exit))),
    );
  }

  /** Whether `runListAsync` can be used. */
  get hasAsyncCalls(): boolean {
    return this.#runList.async !== undefined;
  }

  #adjustHelpers(mostChunks: number, threads: number): void {
    // The count is unknown while it changes, since a time-out may interrupt that. All threads are then stopped.
    let helpers = this.#helpers;
    this.#helpers = Infinity;
    if (helpers >= threads) {
      this.#stop(this.#control);
      helpers = 0;
    }
    while (helpers + 1 < Math.min(threads, mostChunks) && this.#addHelper(helpers)) helpers++;
    this.#helpers = helpers;
  }

  /** False when the system has no thread or memory to give. The work then goes to the threads that there are. */
  #addHelper(place: number): boolean {
    const scratch = this.system.allocate(SCRATCH_BYTES);
    if (scratch === undefined) return false;
    this.#write(scratch, this.#control);
    const slot = this.#control + CONTROL.threads + 8 * place;
    if (this.system.startThread(slot, this.#routines.work, scratch)) return true;
    this.#write(slot, 0);
    this.system.unmap(scratch, SCRATCH_BYTES);
    return false;
  }

  #write(address: number, ...values: number[]): void {
    this.system.write(address, new Uint8Array(BigInt64Array.from(values, BigInt).buffer));
  }
}
