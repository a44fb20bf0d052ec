/** Linux and macOS. */
import { roundUp } from '../../../core/numbers.js';
import type { Ffi } from './ffi.js';
import { HUGE_PAGE, System, type SystemCalls } from './system.js';

const PROTECTION = { none: 0, writable: 3, executable: 5 };

const THREAD_CALLS = {
  yield: ['sched_yield'],
  join: (thread) => [['pthread_join', thread, 0]],
  deleteKey: (key) => ['pthread_key_delete', key],
  unmap: (address, bytes) => ['munmap', address, bytes],
} satisfies Partial<SystemCalls>;
const THREAD_IMPORTS = ['sched_yield', 'pthread_join', 'pthread_key_delete', 'munmap'];

abstract class Posix extends System {
  readonly pageBytes = this.bind('getpagesize', 0)();
  /** For private, anonymous memory. */
  protected abstract readonly mapFlags: number;
  readonly #mmap = this.bind('mmap', 6, 'int64');
  readonly #munmap = this.bind('munmap', 2);
  readonly #mprotect = this.bind('mprotect', 3);
  readonly #createThread = this.bind('pthread_create', 4);

  symbol(name: string): number {
    return this.ffi.symbol(name);
  }

  reserve(bytes: number): number {
    const address = this.#mmap(0, bytes, PROTECTION.none, this.mapFlags, -1, 0);
    if (address === -1) throw new Error(`there is no room for ${bytes} bytes of address space; see ulimit -v`);
    return address;
  }

  /** It gives whole huge pages. */
  allocate(bytes: number): number | undefined {
    const mapped = this.#mmap(0, bytes + HUGE_PAGE, PROTECTION.writable, this.mapFlags, -1, 0);
    if (mapped === -1) return undefined;
    const start = roundUp(mapped, HUGE_PAGE);
    if (start > mapped) this.unmap(mapped, start - mapped);
    this.unmap(start + bytes, mapped + HUGE_PAGE - start);
    this.adviseHugePages(start, bytes);
    return start;
  }

  unmap(address: number, bytes: number): void {
    this.#munmap(address, bytes);
  }

  protect(address: number, bytes: number, use: 'writable' | 'executable'): void {
    if (this.#mprotect(address, bytes, PROTECTION[use]) !== 0)
      throw new Error(`the system refused to make memory ${use}`);
  }

  startThread(slot: number, routine: number, argument: number): boolean {
    return this.#createThread(slot, 0, routine, argument) === 0;
  }

  atThreadEnd(routine: number, argument: number): number {
    // A key has 4 bytes on Linux, and 8 on macOS.
    const key = new Uint32Array(new ArrayBuffer(8));
    const created = this.bind('pthread_key_create', 2)(this.addressOf(key.buffer), routine) === 0;
    if (!created || this.bind('pthread_setspecific', 2)(key[0], argument) !== 0)
      throw new Error('no thread-specific key is left');
    return key[0];
  }
}

const [FUTEX_WAIT_PRIVATE, FUTEX_WAKE_PRIVATE, MADV_HUGEPAGE] = [128, 129, 14];
const [AT_HWCAP, HWCAP_ASIMDDP] = [16, 1 << 20];

export class Linux extends Posix {
  protected readonly mapFlags = 0x4022;
  readonly calls: SystemCalls;
  readonly #madvise = this.bind('madvise', 3);
  readonly #clearCache = this.bind('__clear_cache', 2, 'void');

  constructor(
    ffi: Ffi,
    private readonly isArm: boolean,
  ) {
    super(ffi);
    const futex = isArm ? 98 : 202;
    this.calls = {
      ...THREAD_CALLS,
      imports: [...THREAD_IMPORTS, 'syscall'],
      wait: (address) => ['syscall', futex, address, FUTEX_WAIT_PRIVATE, 0, 0],
      wake: (address, count) => ['syscall', futex, address, FUTEX_WAKE_PRIVATE, count],
    };
  }

  flushInstructions(address: number, bytes: number): void {
    if (this.isArm) this.#clearCache(address, address + bytes);
  }

  adviseHugePages(address: number, bytes: number): void {
    const start = address - (address % this.pageBytes);
    this.#madvise(start, address + bytes - start, MADV_HUGEPAGE);
  }

  hasArmDotProduct(): boolean {
    return (this.bind('getauxval', 1)(AT_HWCAP) & HWCAP_ASIMDDP) !== 0;
  }
}

const [UL_COMPARE_AND_WAIT, ULF_WAKE_ALL] = [1, 0x100];

/** It does without `MAP_JIT`, whose switch between writing and running would also stop the engine's own code. */
export class MacOs extends Posix {
  protected readonly mapFlags = 0x1002;
  readonly calls: SystemCalls = {
    ...THREAD_CALLS,
    imports: [...THREAD_IMPORTS, '__ulock_wait', '__ulock_wake'],
    wait: (address) => ['__ulock_wait', UL_COMPARE_AND_WAIT, address, 0, 0],
    wake: (address) => ['__ulock_wake', UL_COMPARE_AND_WAIT | ULF_WAKE_ALL, address, 0],
  };
  readonly flushInstructions = this.bind('sys_icache_invalidate', 2, 'void');

  adviseHugePages(): void {}

  hasArmDotProduct(): boolean {
    const sysctl = this.ffi.functionAt(this.symbol('sysctlbyname'), 'int32', [
      'pointer',
      'int64',
      'int64',
      'int64',
      'int64',
    ]);
    // The value, and then its size.
    const words = new Int32Array(new ArrayBuffer(16));
    words[2] = 4;
    const address = this.addressOf(words.buffer);
    return sysctl(Buffer.from('hw.optional.arm.FEAT_DotProd\0'), address, address + 8, 0, 0) === 0 && words[0] !== 0;
  }
}
