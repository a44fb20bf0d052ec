/** An MPI library, through koffi. Only bytes are sent, so an `Abi` is all that differs between libraries. */
import type * as Koffi from 'koffi';
import { DemitensorError, messageOf, show } from '../../core/errors.js';
import { requirePackage } from '../../core/host.js';
import { currentLaunch, hasLostLauncher, libraryNames, type Family } from './launcher.js';
import { Exchanges, type Request } from './waiting.js';

export interface Library {
  readonly rank: number;
  readonly size: number;
  broadcast(bytes: Uint8Array): void;
  /** Part `r` of `sent` goes to rank `r`, and part `r` of `received` comes from it. */
  allToAll(sent: Uint8Array, received: Uint8Array): Request;
  allGather(sent: Uint8Array, received: Uint8Array): Request;
  finalize(): void;
}

/** The type of a handle, `MPI_COMM_WORLD`, `MPI_BYTE` and `MPI_THREAD_FUNNELED`. */
interface Abi {
  readonly handle: string;
  readonly world: number | bigint;
  readonly byte: number | bigint;
  readonly funneled: number;
}

/** Intel MPI and MVAPICH share it. */
const MPICH_ABI: Abi = { handle: 'int', world: 0x44000000, byte: 0x4c00010d, funneled: 1 };
/** That of MPI 5, in a libmpi_abi. */
const STANDARD_ABI: Abi = { handle: 'uintptr_t', world: 0x101, byte: 0x247, funneled: 1024 };
const MPICH_FAMILY = /MPICH|MVAPICH|Intel\(R\) MPI/;
const LONGEST_VERSION = 8192;
const RTLD_LAZY = 1;
/** UCX and Open MPI would rewrite `madvise` and its kin in the C library, which crashes a thread of V8's that is inside one. */
const NO_PATCHING = { UCX_MEM_EVENTS: 'no', OMPI_MCA_memory: '^patcher' };
const USE_OWN_LIBRARY = "set DEMITENSOR_MPI_LIBRARY to the launcher's own libmpi";

function failure(problem: string, cause?: unknown): DemitensorError {
  return new DemitensorError('MPI_ERROR', `openMpi: ${problem}`, { cause });
}

function loadFirst(koffi: typeof Koffi, names: readonly string[]): { name: string; library: Loaded } {
  let cause: unknown;
  for (const name of names) {
    try {
      // Open MPI's plug-ins look for its symbols among the global ones.
      return { name, library: koffi.load(name, { global: true }) };
    } catch (error) {
      cause ??= error;
    }
  }
  throw failure(
    `no MPI library loaded from ${show(names)} (${messageOf(cause)}); install MPICH or Open MPI, or set DEMITENSOR_MPI_LIBRARY to its libmpi`,
    cause,
  );
}

/** Open MPI and UCX may redirect `munmap` into themselves, and the process would crash once koffi unloaded them. */
function keepLoaded(koffi: typeof Koffi, name: string): void {
  koffi.load(null).func('dlopen', 'void *', ['str', 'int'])(name, RTLD_LAZY);
}

function loadKoffi(): typeof Koffi {
  try {
    return requirePackage('koffi') as typeof Koffi;
  } catch (cause) {
    throw failure(`it needs Node.js and the optional dependency koffi: ${messageOf(cause)}`, cause);
  }
}

type Loaded = ReturnType<typeof Koffi.load>;

/** A library with the standard ABI has the same version text as its sibling, and aborts on the sibling's handles. */
function hasStandardAbi(library: Loaded): boolean {
  const major = new Int32Array(1);
  try {
    library.func('MPI_Abi_get_version', 'int', ['void *', 'void *'])(major, new Int32Array(1));
  } catch {
    // It is older than MPI 5.
  }
  return major[0] > 0;
}

function abiOf(koffi: typeof Koffi, library: Loaded, family: Family): Abi {
  if (hasStandardAbi(library)) return STANDARD_ABI;
  if (family === 'MPICH') return MPICH_ABI;
  const [world, byte] = ['ompi_mpi_comm_world', 'ompi_mpi_byte'].map((name) => koffi.address(library.symbol(name)));
  return { handle: 'uintptr_t', world, byte, funneled: 1 };
}

export function startLibrary(): Library {
  const [koffi, exchanges] = [loadKoffi(), new Exchanges()];
  // A Worker's `process.env` is a copy, which C does not see.
  const setenv = koffi.load(null).func('setenv', 'int', ['str', 'str', 'int']);
  for (const [variable, value] of Object.entries(NO_PATCHING)) setenv(variable, value, 0);
  const { name, library } = loadFirst(koffi, libraryNames());
  keepLoaded(koffi, name);
  const bind = (symbol: string, parameters: readonly string[]): ((...args: unknown[]) => void) => {
    let call: (...args: unknown[]) => number;
    try {
      call = library.func(symbol, 'int', [...parameters]);
    } catch (cause) {
      throw failure(`${name} is not an MPI library: it has no ${symbol}`, cause);
    }
    return (...args) => {
      const status = call(...args);
      if (status !== 0) throw new DemitensorError('MPI_ERROR', `${symbol} failed with code ${status}`);
    };
  };

  const [text, length] = [new Uint8Array(LONGEST_VERSION), new Int32Array(1)];
  bind('MPI_Get_library_version', ['void *', 'void *'])(text, length);
  const version = new TextDecoder().decode(text.subarray(0, length[0]));
  const isOpenMpi = version.includes('Open MPI');
  if (!isOpenMpi && !MPICH_FAMILY.test(version))
    throw failure(`${name} is ${show(version)}, and neither MPICH nor Open MPI`);
  const family: Family = isOpenMpi ? 'Open MPI' : 'MPICH';
  const launch = currentLaunch();
  // In both cases, starting it would abort the process.
  if (launch?.family && launch.family !== family)
    throw failure(`${name} is ${family}, but the launcher is ${launch.family}'s; ${USE_OWN_LIBRARY}`);
  if (hasLostLauncher())
    throw failure(
      'a program between mpiexec and this one, such as npx, closed the connection; have mpiexec start node, or node_modules/.bin/demitensor, itself',
    );
  const { handle, world, byte, funneled } = abiOf(koffi, library, family);

  const started = new Int32Array(1);
  bind('MPI_Initialized', ['void *'])(started);
  // A second start would abort the process, as from a Worker or after an error below.
  if (started[0]) throw failure('MPI has been started in this process already, and starts only once');
  // Node has threads of its own, but only this one calls the library.
  bind('MPI_Init_thread', ['void *', 'void *', 'int', 'void *'])(null, null, funneled, new Int32Array(1));
  const [rank, size] = ['MPI_Comm_rank', 'MPI_Comm_size'].map((symbol) => {
    const answer = new Int32Array(1);
    bind(symbol, [handle, 'void *'])(world, answer);
    return answer[0];
  });
  if (launch && launch.ranks !== size)
    throw failure(
      `the launcher started ${launch.ranks} processes, but ${name} sees ${size}; ${launch.family ? '' : 'give srun an --mpi that the library supports, or '}${USE_OWN_LIBRARY}`,
    );

  const [test, finalize] = [bind('MPI_Test', ['void *', 'void *', 'void *']), bind('MPI_Finalize', [])];
  // A status and a request have room for those of any library.
  const [isOver, status] = [new Int32Array(1), new Int32Array(32)];
  const exchange = (buffers: Uint8Array[], begin: (request: BigInt64Array) => void): Request =>
    exchanges.start(buffers, () => {
      const request = new BigInt64Array(1);
      begin(request);
      return () => {
        test(request, isOver, status);
        return isOver[0] !== 0;
      };
    });
  const broadcast = bind('MPI_Ibcast', ['void *', 'int', handle, 'int', handle, 'void *']);
  const [allToAll, allGather] = ['MPI_Ialltoall', 'MPI_Iallgather'].map((symbol) => {
    const start = bind(symbol, ['void *', 'int', handle, 'void *', 'int', handle, handle, 'void *']);
    return (sent: Uint8Array, received: Uint8Array): Request => {
      const share = received.length / size;
      return exchange([sent, received], (request) => start(sent, share, byte, received, share, byte, world, request));
    };
  });
  return {
    rank,
    size,
    broadcast: (bytes) =>
      exchange([bytes], (request) => broadcast(bytes, bytes.length, byte, 0, world, request)).wait(),
    allToAll,
    allGather,
    // It would wait for the rank that is lost.
    finalize: () => void (exchanges.hasFailed || finalize()),
  };
}
