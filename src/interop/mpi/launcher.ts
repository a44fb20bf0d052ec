/** What can be learnt of the `mpiexec` or `srun` that started this process, before any library is loaded. */
import { nodeProcess } from '../../core/host.js';

export type Family = 'MPICH' | 'Open MPI';

export interface Launch {
  /** Absent under another launcher, such as Slurm's. */
  readonly family?: Family;
  readonly ranks: number;
}

const NAMES: Record<Family, string[]> = {
  MPICH: ['libmpich.so.12', 'libmpi.so.12', 'libmpi.12.dylib'],
  'Open MPI': ['libmpi.so.40', 'libmpi.40.dylib'],
};
const UNVERSIONED_NAMES = ['libmpi.so', 'libmpi.dylib'];
/** A shell or `npx` may stand between the launcher and this process. */
const MOST_ANCESTORS = 8;

export function currentLaunch(): Launch | undefined {
  const { OMPI_COMM_WORLD_SIZE, PMI_SIZE, MPI_LOCALNRANKS, SLURM_STEP_NUM_TASKS } = nodeProcess!.env;
  const ranks = Number(OMPI_COMM_WORLD_SIZE ?? PMI_SIZE ?? SLURM_STEP_NUM_TASKS);
  if (!(ranks > 0)) return undefined;
  return {
    family: OMPI_COMM_WORLD_SIZE ? 'Open MPI' : MPI_LOCALNRANKS ? 'MPICH' : undefined,
    ranks,
  };
}

/** MPICH's launcher hands each process an open socket, which `npx` and the like do not pass on. */
export function hasLostLauncher(): boolean {
  const { env, getBuiltinModule } = nodeProcess!;
  try {
    return env.PMI_FD !== undefined && !getBuiltinModule('node:fs').fstatSync(Number(env.PMI_FD)).isSocket();
  } catch {
    return true;
  }
}

/** The programs of this process's parent, its parent and so on, as far as Linux tells. */
function ancestors({ ppid, getBuiltinModule }: NodeJS.Process): string[] {
  const fs = getBuiltinModule('node:fs');
  const programs: string[] = [];
  try {
    for (let id = ppid; id > 1 && programs.length < MOST_ANCESTORS;) {
      programs.push(fs.readlinkSync(`/proc/${id}/exe`));
      id = Number(/^PPid:\s*(\d+)/m.exec(fs.readFileSync(`/proc/${id}/status`, 'utf8'))?.[1]);
    }
  } catch {
    // The PATH is left to go by.
  }
  return programs;
}

/** The launcher's kind of library first, and that installed beside it before the system's. */
export function libraryNames(): string[] {
  const { env, getBuiltinModule } = nodeProcess!;
  if (env.DEMITENSOR_MPI_LIBRARY) return [env.DEMITENSOR_MPI_LIBRARY];
  const [paths, fs] = [getBuiltinModule('node:path'), getBuiltinModule('node:fs')];
  const folders = [...ancestors(nodeProcess!).map(paths.dirname), ...(env.PATH ?? '').split(paths.delimiter)];
  const beside = folders.filter((folder) => paths.isAbsolute(folder) && fs.existsSync(paths.join(folder, 'mpiexec')));
  const family = currentLaunch()?.family;
  const names = [...(family ? NAMES[family] : Object.values(NAMES).flat()), ...UNVERSIONED_NAMES];
  const installed = beside.flatMap((folder) => names.map((name) => paths.join(folder, '..', 'lib', name)));
  return [...new Set(installed.filter((path) => fs.existsSync(path))), ...names];
}
