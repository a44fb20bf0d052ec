/** How many cores this process can keep busy. More threads than that only wait for each other. */
import { environment, nodeProcess } from '../core/host.js';

/** What the count depends on. */
export interface Surroundings {
  /** The cores that this process may run on. */
  readonly ownCores: number;
  machineCores(): number;
  variable(name: string): string | undefined;
  /** A file's text, if it can be read. */
  read(path: string): string | undefined;
}

const words = (text = ''): string[] => text.trim().split(/\s+/);

/** The folders of this process's control group for a controller, and of those above it, in cgroup v1 and v2. */
function groupFolders({ read }: Surroundings, controller: string): string[] {
  const groups = Array.from((read('/proc/self/cgroup') ?? '').matchAll(/^\d+:([^:]*):(.*)$/gm));
  const mounts = (read('/proc/self/mountinfo') ?? '').matchAll(/^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm);
  const listed = (list: string): boolean => list.split(',').includes(controller);
  return Array.from(mounts).flatMap(([, root, mountPoint, type, options]) => {
    const path = groups.find(([, list]) => (type === 'cgroup2' ? list === '' : listed(list) && listed(options)))?.[2];
    if (path === undefined) return [];
    // A container has only its own part of the hierarchy mounted.
    const below = (path.startsWith(root) ? path.slice(root.length) : '').split('/').filter(Boolean);
    return [mountPoint, ...below.map((_, at) => [mountPoint, ...below.slice(0, at + 1)].join('/'))].reverse();
  });
}

/** The tightest limit on CPU time, in cores. No limit is written `max` or -1. */
function quota(surroundings: Surroundings): number {
  const { read } = surroundings;
  const limits = groupFolders(surroundings, 'cpu').map((folder) => {
    const both = read(`${folder}/cpu.max`);
    const [time, period] = both ? words(both) : ['quota', 'period'].map((name) => read(`${folder}/cpu.cfs_${name}_us`));
    return Number(time) / Number(period);
  });
  return Math.min(...limits.filter((cores) => cores > 0));
}

/** The size of the control group's set of cores, which is written as in `0-3,8`. */
function groupCores(surroundings: Surroundings): number | undefined {
  return groupFolders(surroundings, 'cpuset')
    .flatMap((folder) => [`${folder}/cpuset.cpus.effective`, `${folder}/cpuset.effective_cpus`])
    .map((path) => surroundings.read(path)?.trim())
    .find(Boolean)
    ?.split(',')
    .map((range) => range.split('-').map(Number))
    .reduce((total, [first, last = first]) => total + last - first + 1, 0);
}

/** From Open MPI, MPICH and Intel MPI, MVAPICH, and HPE's PALS. */
const LOCAL_RANKS = ['OMPI_COMM_WORLD_LOCAL_SIZE', 'MPI_LOCALNRANKS', 'MV2_COMM_WORLD_LOCAL_SIZE', 'PALS_LOCAL_SIZE'];

/** The tasks that Slurm's `srun` started on this node. It writes `4(x2),3` for two nodes of four and one of three. */
function slurmTasks({ variable }: Surroundings): number {
  let node = Number(variable('SLURM_NODEID') ?? 0);
  for (const [, tasks, nodes = 1] of (variable('SLURM_STEP_TASKS_PER_NODE') ?? '').matchAll(/(\d+)(?:\(x(\d+)\))?/g)) {
    node -= Number(nodes);
    if (node < 0) return Number(tasks);
  }
  return 1;
}

export function coresToUse(surroundings: Surroundings): number {
  const { ownCores, variable } = surroundings;
  // Under Slurm, mpiexec starts one task on each node, which then starts the ranks.
  const ranks =
    LOCAL_RANKS.map((name) => Number(variable(name))).find((count) => count >= 1) ?? slurmTasks(surroundings);
  // A launcher may have bound each rank to its share already, so it is not the rank's own cores that are divided.
  const sharedCores = (): number =>
    Math.max(
      ownCores,
      Number(variable('SLURM_CPUS_ON_NODE')) || groupCores(surroundings) || surroundings.machineCores(),
    );
  const share = Math.min(quota(surroundings), ranks > 1 ? sharedCores() : ownCores) / ranks;
  return Math.max(1, Math.min(ownCores, Math.floor(share)));
}

export function presentSurroundings(): Surroundings {
  const [os, fs] = [nodeProcess!.getBuiltinModule('node:os'), nodeProcess!.getBuiltinModule('node:fs')];
  return {
    ownCores: os.availableParallelism(),
    machineCores: () => os.cpus().length,
    variable: environment,
    read(path) {
      try {
        return fs.readFileSync(path, 'utf8');
      } catch {
        return undefined;
      }
    },
  };
}
