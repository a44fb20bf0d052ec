import { FRAME_BYTES } from '../../kernels/frame.js';
import { roundUp } from '../../support/numbers.js';
import { MOST_THREADS } from '../backend.js';
import { Assembler } from './assemble.js';
import { label } from './instruction.js';
import { CONTROL, routines, type RoutineName } from './routines.js';
import { HUGE_PAGE, PAGE, PROTECTION, System, type NativeFunction } from './system.js';

export const SCRATCH_BYTES = 2 * HUGE_PAGE;
/** Room for tens of thousands of kernels. */
const CODE_BYTES = 1 << 27;

/**
 * The native side of one JavaScript thread: its pool threads, and one mapping that holds a control block, the
 * routines, the kernels and every thread's scratch memory. When the JavaScript thread ends, however it ends, a
 * thread-specific destructor joins the pool and unmaps it all.
 */
export class Pool {
  readonly system = new System();
  readonly assembler = new Assembler();
  /** The argument block of the next `run`. */
  readonly frame = new Int32Array(new ArrayBuffer(FRAME_BYTES));
  readonly routines = {} as Record<RoutineName, number>;
  readonly codeStart: number;
  readonly codeEnd: number;
  readonly #frameAddress = this.system.addressOf(this.frame.buffer);
  readonly #createThread = this.system.bind('pthread_create', 'int', 4);
  readonly #control: number;
  readonly #scratch: number;
  readonly #run: NativeFunction;
  #helpers = 0;

  constructor() {
    const { system } = this;
    const mappingBytes = 2 * PAGE + CODE_BYTES + HUGE_PAGE + MOST_THREADS * SCRATCH_BYTES;
    const mapping = (this.#control = system.reserve(mappingBytes));
    this.codeStart = mapping + 2 * PAGE;
    this.codeEnd = this.codeStart + CODE_BYTES;
    this.#scratch = roundUp(this.codeEnd, HUGE_PAGE);
    system.protect(mapping, PAGE, PROTECTION.readWrite);
    system.adviseHugePages(this.#scratch, MOST_THREADS * SCRATCH_BYTES);

    const bodies = routines({
      mapping,
      mappingBytes,
      callerScratch: this.#openScratch(0),
      symbol: (name) => system.symbol(name),
    });
    const entries = Object.entries(bodies).map(([name, lines]) => ({
      name: name as RoutineName,
      start: label(),
      lines,
    }));
    const { code, labels } = this.assembler.assemble(
      entries.flatMap(({ start, lines }) => [start, ...lines]),
      false,
    );
    system.writeCode(mapping + PAGE, [code]);
    for (const { name, start } of entries) this.routines[name] = mapping + PAGE + labels.get(start)!;
    this.#run = system.functionAt(this.routines.run, 3);

    const key = new Uint32Array(new ArrayBuffer(4));
    const keyed =
      system.bind('pthread_key_create', 'int', 2)(system.addressOf(key.buffer), this.routines.release) === 0;
    if (!keyed || system.bind('pthread_setspecific', 'int', 2)(key[0], mapping) !== 0)
      throw new Error('no thread-specific key is left');
    system.write(mapping + CONTROL.key, new Uint8Array(key.buffer));
  }

  /** Calls a kernel once for each chunk, on at most so many threads, and returns when all are done. */
  run(kernel: number, chunks: number, threads: number): void {
    if (this.#helpers >= threads) {
      this.#run(this.routines.stop, 0, 1);
      this.#helpers = 0;
    }
    while (this.#helpers + 1 < Math.min(threads, chunks) && this.#addHelper());
    this.#run(kernel, this.#frameAddress, chunks);
  }

  /** False when the system has no thread to give. The work then goes to those that there are. */
  #addHelper(): boolean {
    const handle = this.#control + CONTROL.threads + 8 * this.#helpers;
    const started = this.#createThread(handle, 0, this.routines.work, this.#openScratch(this.#helpers + 1)) === 0;
    if (started) this.#helpers++;
    else this.system.write(handle, new Uint8Array(8));
    return started;
  }

  #openScratch(thread: number): number {
    const address = this.#scratch + thread * SCRATCH_BYTES;
    this.system.protect(address, SCRATCH_BYTES, PROTECTION.readWrite);
    return address;
  }
}
