import { DemitensorError } from '../../core/errors.js';
import { currentLaunch } from '../../interop/mpi/launcher.js';
import { openMpi } from '../../interop/mpi/open.js';
import type { Group } from '../../nn/group.js';

/** The group that `--mpi` asks for. Several processes that each trained alone would write over each other's files. */
export function groupFor(mpi: boolean | undefined): Group | undefined {
  if (mpi) return openMpi();
  const { ranks = 1 } = currentLaunch() ?? {};
  if (ranks === 1) return undefined;
  throw new DemitensorError(
    'MPI_ERROR',
    `this is one of ${ranks} processes that were started together; give --mpi to share the training among them, or start one`,
  );
}
