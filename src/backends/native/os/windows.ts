import { isWorkerThread } from '../../../core/host.js';
import { System, type SystemCalls } from './system.js';

const [MEM_COMMIT, MEM_RESERVE, MEM_RELEASE] = [0x1000, 0x2000, 0x8000];
const PROTECTION = { none: 1, writable: 4, executable: 0x20 };
const [INFINITE, THIS_PROCESS, FLS_OUT_OF_INDEXES] = [0xffffffff, -1, -1];
const [CREATE_SUSPENDED, WT_EXECUTELONGFUNCTION] = [4, 0x10];
const PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43;

const SYNCH = 'api-ms-win-core-synch-l1-2-0.dll';
/** All the others are in kernel32. */
const LIBRARIES: Record<string, string> = { WaitOnAddress: SYNCH, WakeByAddressAll: SYNCH, memcpy: 'ntdll.dll' };

export class Windows extends System {
  readonly pageBytes = 4096;
  readonly calls: SystemCalls = {
    imports: [
      'WaitOnAddress',
      'WakeByAddressAll',
      'SwitchToThread',
      'ResumeThread',
      'WaitForSingleObject',
      'CloseHandle',
      'FlsFree',
      'VirtualFree',
      'QueueUserWorkItem',
    ],
    wait: (address, zero) => ['WaitOnAddress', address, zero, 4, INFINITE],
    wake: (address) => ['WakeByAddressAll', address],
    yield: ['SwitchToThread'],
    join: (thread) => [
      ['ResumeThread', thread],
      ['WaitForSingleObject', thread, INFINITE],
      ['CloseHandle', thread],
    ],
    deleteKey: (key) => ['FlsFree', key],
    unmap: (address) => ['VirtualFree', address, 0, MEM_RELEASE],
    // A thread's destructors may run under a lock that other threads need in order to end.
    defer: (routine, argument) => ['QueueUserWorkItem', routine, argument, WT_EXECUTELONGFUNCTION],
  };
  readonly #alloc = this.bind('VirtualAlloc', 4, 'int64');
  readonly #free = this.bind('VirtualFree', 3);
  readonly #protect = this.bind('VirtualProtect', 4);
  readonly #flush = this.bind('FlushInstructionCache', 3);
  readonly #createThread = this.bind('CreateThread', 6, 'int64');
  readonly #resumeThread = this.bind('ResumeThread', 1);
  /** Where `VirtualProtect` puts the old protection. */
  readonly #old = new ArrayBuffer(4);

  symbol(name: string): number {
    return this.ffi.symbol(name, LIBRARIES[name] ?? 'kernel32.dll');
  }

  reserve(bytes: number): number {
    const address = this.#alloc(0, bytes, MEM_RESERVE, PROTECTION.none);
    if (address === 0) throw new Error(`there is no room for ${bytes} bytes of address space`);
    return address;
  }

  allocate(bytes: number): number | undefined {
    return this.#alloc(0, bytes, MEM_RESERVE | MEM_COMMIT, PROTECTION.writable) || undefined;
  }

  unmap(address: number): void {
    this.#free(address, 0, MEM_RELEASE);
  }

  protect(address: number, bytes: number, use: 'writable' | 'executable'): void {
    const committed = use === 'executable' || this.#alloc(address, bytes, MEM_COMMIT, PROTECTION.writable) !== 0;
    if (!committed || this.#protect(address, bytes, PROTECTION[use], this.addressOf(this.#old)) === 0)
      throw new Error(`the system refused to make memory ${use}`);
  }

  flushInstructions(address: number, bytes: number): void {
    this.#flush(THIS_PROCESS, address, bytes);
  }

  adviseHugePages(): void {}

  startThread(slot: number, routine: number, argument: number): boolean {
    // It must not run before its handle is where `release` looks, in case this Worker is terminated in between.
    const handle = this.#createThread(0, 0, routine, argument, CREATE_SUSPENDED, 0);
    this.write(slot, new Uint8Array(BigInt64Array.of(BigInt(handle)).buffer));
    if (handle !== 0) this.#resumeThread(handle);
    return handle !== 0;
  }

  atThreadEnd(routine: number, argument: number): number {
    // The main thread ends with the process, whose other threads are by then dead and can be handed nothing.
    if (!isWorkerThread()) return 0;
    const key = this.bind('FlsAlloc', 1)(routine);
    if (key === FLS_OUT_OF_INDEXES || this.bind('FlsSetValue', 2)(key, argument) === 0)
      throw new Error('no thread-specific key is left');
    return key;
  }

  hasArmDotProduct(): boolean {
    return this.bind('IsProcessorFeaturePresent', 1)(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) !== 0;
  }
}
