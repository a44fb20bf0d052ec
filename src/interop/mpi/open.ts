import { checkChoice, checkInteger, invalidArgument, readOptions } from '../../core/arguments.js';
import { DemitensorError } from '../../core/errors.js';
import { nodeProcess } from '../../core/host.js';
import { GRADIENT_DTYPES, type Group } from '../../nn/group.js';
import { averager, checkAveraged } from './averaging.js';
import { broadcast } from './collectives.js';
import { startLibrary } from './library.js';

/** The processes of an MPI job. */
export interface MpiGroup extends Group {
  /** Waits for the other ranks and ends MPI, which cannot be started again. A process that exits with 0 does this itself. */
  close(): void;
}

let group: MpiGroup | undefined;

function start(): MpiGroup {
  const library = startLibrary();
  const average = averager(library);
  let closed = false;
  const checked = <T>(operation: string, tensors: readonly T[]): T[] => {
    if (closed) throw new DemitensorError('MPI_ERROR', `${operation}: MPI has been closed`);
    if (!Array.isArray(tensors)) throw invalidArgument(operation, 'the tensors', 'an array', tensors);
    return [...tensors];
  };
  const startAverage: MpiGroup['startAverage'] = (sizes, options) => {
    const { dtype = 'float32' } = readOptions('average', options, ['dtype']);
    const own = checked('average', sizes).map((size) => checkInteger('average', 'each size', size, 0));
    return average(own, checkChoice('average', 'dtype', dtype, GRADIENT_DTYPES));
  };
  const close = (): void => {
    if (!closed) library.finalize();
    closed = true;
  };
  // After a failure the others may be waiting for this rank. Leaving without a word makes the launcher end them.
  nodeProcess!.once('exit', (code) => code === 0 && close());
  return {
    rank: library.rank,
    size: library.size,
    startAverage,
    average(tensors, options) {
      const own = checked('average', tensors);
      own.forEach(checkAveraged);
      startAverage(
        own.map(({ size }) => size),
        options,
      ).finish(own);
    },
    broadcast: (tensors) => broadcast(library, checked('broadcast', tensors)),
    close,
  };
}

/**
 * Joins the processes that `mpiexec` started, through MPICH or Open MPI. Later calls give the same group.
 * `DEMITENSOR_MPI_LIBRARY` names the library; otherwise the usual names are tried.
 * @example
 * ```ts
 * const group = openMpi();
 * const ranks = tensor(group.rank);
 * group.average([ranks]);
 * ranks.item(); // => (group.size - 1) / 2
 * ```
 */
export function openMpi(): MpiGroup {
  return (group ??= start());
}
