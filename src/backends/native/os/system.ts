/** What the native backend asks of an operating system. */
import type { Operand } from '../../../ir/expressions.js';
import type { Ffi, NativeFunction, NativeType } from './ffi.js';

export const HUGE_PAGE = 1 << 21;

export type SystemCall = readonly [name: string, ...args: Operand[]];

/** The calls that the pool's routines make. */
export interface SystemCalls {
  /** Every function that the others name. */
  readonly imports: readonly string[];
  /** Sleeps if the 32 bits at `address` are 0, as those at `zero` are. It may wake for no reason. */
  wait(address: Operand, zero: Operand): SystemCall;
  /** Wakes at least `count` of the threads that sleep on an address. */
  wake(address: Operand, count: Operand): SystemCall;
  readonly yield: SystemCall;
  join(thread: Operand): SystemCall[];
  deleteKey(key: Operand): SystemCall;
  unmap(address: Operand, bytes: number): SystemCall;
  /** Has a thread of the system's call a routine. Present where a thread that is ending may not wait for others. */
  defer?(routine: Operand, argument: Operand): SystemCall;
}

export abstract class System {
  abstract readonly pageBytes: number;
  abstract readonly calls: SystemCalls;
  #memcpy?: NativeFunction;

  constructor(protected readonly ffi: Ffi) {}

  abstract symbol(name: string): number;
  /** Address space that cannot be touched until `protect` opens it. */
  abstract reserve(bytes: number): number;
  /** Memory to read and write, or `undefined` if there is no room. */
  abstract allocate(bytes: number): number | undefined;
  abstract unmap(address: number, bytes: number): void;
  abstract protect(address: number, bytes: number, use: 'writable' | 'executable'): void;
  /** Makes every core fetch the instructions that were written. */
  abstract flushInstructions(address: number, bytes: number): void;
  /** Only advice, so failure does not matter. */
  abstract adviseHugePages(address: number, bytes: number): void;
  /** Writes the thread's handle to `slot`, and says whether it started. */
  abstract startThread(slot: number, routine: number, argument: number): boolean;
  /** Has a routine called when this thread ends, and gives the key that does it. */
  abstract atThreadEnd(routine: number, argument: number): number;
  abstract hasArmDotProduct(): boolean;

  /** A function that takes integers and addresses. */
  functionAt(address: number, arity: number, result: NativeType = 'int32'): NativeFunction {
    return this.ffi.functionAt(address, result, new Array<NativeType>(arity).fill('int64'));
  }

  /** For a live buffer that is not empty. */
  addressOf(buffer: ArrayBufferLike): number {
    return this.ffi.addressOf(buffer);
  }

  write(address: number, bytes: Uint8Array): void {
    this.#memcpy ??= this.ffi.functionAt(this.symbol('memcpy'), 'void', ['int64', 'pointer', 'int64']);
    this.#memcpy(address, bytes, bytes.length);
  }

  /** One of the system's, which is looked up when it is first called. */
  protected bind(name: string, arity: number, result?: NativeType): NativeFunction {
    let bound: NativeFunction | undefined;
    return (...args) => (bound ??= this.functionAt(this.symbol(name), arity, result))(...args);
  }
}
