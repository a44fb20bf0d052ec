import { isWorkerThread, nodeProcess } from '../../core/host.js';
import { roundUp } from '../../core/numbers.js';
import { openKoffi, openNodeFfi, type Ffi, type NativeFunction, type NativeType } from './ffi.js';

export const PAGE = 4096;
export const HUGE_PAGE = 1 << 21;
export const PROTECTION = { none: 0, readWrite: 3, readExecute: 5 };
const PRIVATE_ANONYMOUS_UNRESERVED = 0x4022;
const MADV_HUGEPAGE = 14;

const integers = (count: number): NativeType[] => new Array<NativeType>(count).fill('int64');

/** Throws the reason why there is none. In a Worker, koffi is loaded only where native code was `asked` for. */
function openFfi(asked: boolean): Ffi {
  if (nodeProcess?.platform !== 'linux' || nodeProcess.arch !== 'x64')
    throw new Error('machine code is generated only for Node.js 20.19 or later on x86-64 Linux');
  if (!isWorkerThread()) return openKoffi();
  const own = openNodeFfi();
  if (own || asked) return own ?? openKoffi();
  throw new Error(
    'this Worker has no node:ffi, and the process would abort if it were terminated while it loaded koffi; ' +
      "where that cannot happen, call configure({ backend: 'native' }) in it",
  );
}

/** The C library. */
export class System {
  readonly #ffi: Ffi;
  readonly #mmap: NativeFunction;
  readonly #munmap: NativeFunction;
  readonly #mprotect: NativeFunction;
  readonly #madvise: NativeFunction;
  readonly #memcpy: NativeFunction;

  constructor(asked = true) {
    this.#ffi = openFfi(asked);
    this.#mmap = this.bind('mmap', 'int64', 6);
    this.#munmap = this.bind('munmap', 'int32', 2);
    this.#mprotect = this.bind('mprotect', 'int32', 3);
    this.#madvise = this.bind('madvise', 'int32', 3);
    this.#memcpy = this.#ffi.functionAt(this.symbol('memcpy'), 'void', ['int64', 'pointer', 'int64']);
  }

  /** A function of the C library that takes integers and addresses. */
  bind(name: string, result: 'int32' | 'int64', arity: number): NativeFunction {
    return this.#ffi.functionAt(this.symbol(name), result, integers(arity));
  }

  functionAt(address: number, arity: number): NativeFunction {
    return this.#ffi.functionAt(address, 'int32', integers(arity));
  }

  symbol(name: string): number {
    return this.#ffi.symbol(name);
  }

  /** For a live buffer that is not empty. */
  addressOf(buffer: ArrayBufferLike): number {
    return this.#ffi.addressOf(buffer);
  }

  /** Address space that cannot be touched until `protect` opens it. */
  reserve(bytes: number): number {
    const address = this.#mmap(0, bytes, PROTECTION.none, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0);
    if (address === -1) throw new Error(`there is no room for ${bytes} bytes of address space; see ulimit -v`);
    return address;
  }

  /** Whole huge pages to read and write, or `undefined` if there is no room. */
  mapHugePages(bytes: number): number | undefined {
    const mapped = this.#mmap(0, bytes + HUGE_PAGE, PROTECTION.readWrite, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0);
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

  protect(address: number, bytes: number, protection: number): void {
    if (this.#mprotect(address, bytes, protection) === 0) return;
    throw new Error(
      `the system refused to make memory ${protection === PROTECTION.readExecute ? 'executable' : 'writable'}`,
    );
  }

  /** Only advice, so failure does not matter. */
  adviseHugePages(address: number, bytes: number): void {
    const start = address - (address % PAGE);
    this.#madvise(start, address + bytes - start, MADV_HUGEPAGE);
  }

  write(address: number, bytes: Uint8Array): void {
    this.#memcpy(address, bytes, bytes.length);
  }

  /** Fills pages that no thread is running, and makes them executable. They are never both that and writable. */
  writeCode(address: number, parts: readonly Uint8Array[]): void {
    const bytes = Buffer.concat(parts);
    this.protect(address, bytes.length, PROTECTION.readWrite);
    this.write(address, bytes);
    this.protect(address, bytes.length, PROTECTION.readExecute);
  }
}
