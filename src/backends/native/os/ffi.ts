/** The two ways to call C from JavaScript, behind one interface. */
import type * as Koffi from 'koffi';
import { isShared } from '../../../core/buffers.js';
import { messageOf } from '../../../core/errors.js';
import { isWorkerThread, nodeProcess, requirePackage } from '../../../core/host.js';

/** User-space addresses have at most 48 bits, so numbers hold them. A `pointer` is passed as the bytes that it points to. */
export type NativeType = 'void' | 'int32' | 'int64' | 'pointer';
export interface NativeFunction {
  (...args: (number | Uint8Array)[]): number;
  /** Only koffi has it. */
  async?(...args: [...number[], done: (error: Error | null, result: number) => void]): void;
}

export interface Ffi {
  /** The address of a function of a library: by default, of any that the process has loaded. */
  symbol(name: string, library?: string): number;
  functionAt(address: number, result: NativeType, parameters: readonly NativeType[]): NativeFunction;
  /** For a live buffer that is not empty. */
  addressOf(buffer: ArrayBufferLike): number;
}

function loadKoffi(): typeof Koffi {
  try {
    return requirePackage('koffi') as typeof Koffi;
  } catch (cause) {
    throw new Error(`the optional dependency koffi did not load: ${messageOf(cause)}`, { cause });
  }
}

/** If a Worker is terminated while it does this, the process aborts. */
function openKoffi(): Ffi {
  const koffi = loadKoffi();
  // Loading comes first: a thread that calls a decoded pointer before it has loaded a library crashes.
  const libraries = new Map([[undefined as string | undefined, koffi.load(null)]]);
  const spelt = (type: NativeType): string => (type === 'pointer' ? 'const void *' : type);
  return {
    symbol(name, library) {
      if (!libraries.has(library)) libraries.set(library, koffi.load(library!));
      return Number(koffi.address(libraries.get(library)!.symbol(name)));
    },
    // The prototype has no name, since names are global and another copy of this library may have taken it.
    functionAt: (address, result, parameters) =>
      koffi.decode(BigInt(address), koffi.proto(spelt(result), parameters.map(spelt))),
    // koffi takes a shared buffer only through a view.
    addressOf: (buffer) => Number(koffi.address(isShared(buffer) ? new Uint8Array(buffer, 0, 1) : buffer)),
  };
}

interface NodeFfi {
  DynamicLibrary: new (path: string | null) => {
    getSymbol(name: string): bigint;
    toFunction(
      address: bigint,
      signature: { return: NativeType; arguments: readonly NativeType[] },
    ): (...args: unknown[]) => bigint | number | undefined;
  };
  getRawPointer(buffer: ArrayBufferLike): bigint;
}

/** Node would warn in each Worker that the module is experimental, which is nothing that a user of ours can act on. */
function loadNodeFfi(process: NodeJS.Process): NodeFfi {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return process.getBuiltinModule('node:ffi') as NodeFfi;
  } finally {
    process.emitWarning = emitWarning;
  }
}

function overNodeFfi(ffi: NodeFfi): Ffi {
  // Windows has no handle for all that a process has loaded.
  const library = new ffi.DynamicLibrary(nodeProcess!.platform === 'win32' ? 'ucrtbase.dll' : null);
  return {
    symbol: (name, path) => Number((path ? new ffi.DynamicLibrary(path) : library).getSymbol(name)),
    functionAt(address, result, parameters) {
      const call = library.toFunction(BigInt(address), { return: result, arguments: parameters });
      return (...args) => Number(call(...args.map((arg) => (typeof arg === 'number' ? BigInt(arg) : arg))));
    },
    addressOf: (buffer) => Number(ffi.getRawPointer(buffer)),
  };
}

/** Node's own FFI, where it is present and permitted. Its interface is not settled, so one call is tried first. */
function openNodeFfi(): Ffi | undefined {
  try {
    const ffi = overNodeFfi(loadNodeFfi(nodeProcess!));
    return ffi.functionAt(ffi.symbol('llabs'), 'int64', ['int64'])(-(2 ** 40)) === 2 ** 40 ? ffi : undefined;
  } catch {
    return undefined;
  }
}

/** Throws the reason why there is none. In a Worker, koffi is loaded only where native code was `asked` for. */
export function openFfi(asked: boolean): Ffi {
  if (!isWorkerThread()) return openKoffi();
  const own = openNodeFfi();
  if (own || asked) return own ?? openKoffi();
  throw new Error(
    'this Worker has no node:ffi, and the process would abort if it were terminated while it loaded koffi; ' +
      "where that cannot happen, call configure({ backend: 'native' }) in it",
  );
}
