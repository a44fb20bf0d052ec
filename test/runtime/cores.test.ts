/** The files are as Linux's cgroups(7) and proc(5) describe them, and the variables as the launchers' manuals do. */
import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { it } from 'node:test';
import { coresToUse } from '../../src/backends/cores.js';
import { run } from '../support/script.js';

type Texts = Record<string, string>;

function cores({ own = 64, files = {} as Texts, variables = {} as Texts }) {
  return coresToUse({
    ownCores: own,
    machineCores: () => 64,
    variable: (name) => variables[name],
    read: (path) => files[path],
  });
}

const OTHER_MOUNTS = '22 28 0:21 / /proc rw,nosuid shared:12 - proc proc rw\n';

function version2(group: string, files: Texts): Texts {
  return {
    '/proc/self/cgroup': `0::${group}\n`,
    '/proc/self/mountinfo': `${OTHER_MOUNTS}30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n`,
    ...Object.fromEntries(Object.entries(files).map(([path, text]) => [`/sys/fs/cgroup${path}`, `${text}\n`])),
  };
}

function version1(root: string, folder: string, quota: number): Texts {
  return {
    '/proc/self/cgroup': '5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/ab12\n0::/\n',
    '/proc/self/mountinfo':
      `${OTHER_MOUNTS}40 31 0:35 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n` +
      `41 31 0:36 ${root} /sys/fs/cgroup/cpu,cpuacct ro master:17 - cgroup cgroup rw,cpu,cpuacct\n`,
    [`/sys/fs/cgroup/cpu,cpuacct${folder}/cpu.cfs_quota_us`]: `${quota}\n`,
    [`/sys/fs/cgroup/cpu,cpuacct${folder}/cpu.cfs_period_us`]: '50000\n',
  };
}

it('uses every core of its own where nothing limits it', () => {
  assert.equal(cores({ own: 48 }), 48);
  assert.equal(cores({ files: version2('/', { '/cpu.max': 'max 100000' }) }), 64);
  assert.equal(cores({ files: version1('/', '/docker/ab12', -1) }), 64);
});

it('follows a quota of cgroup v2, in whole cores', () => {
  const under = (limit: string, own = 64) => cores({ own, files: version2('/', { '/cpu.max': limit }) });
  assert.deepEqual(
    [under('200000 100000'), under('250000 100000'), under('10000 100000'), under('800000 100000', 4)],
    [2, 2, 1, 4],
  );
});

it('follows the tightest quota of the groups above its own', () => {
  const limits = { '/pods/cpu.max': '900000 100000', '/pods/a/cpu.max': '300000 100000', '/pods/a/b/cpu.max': 'max 1' };
  assert.equal(cores({ files: version2('/pods/a/b', { ...limits, '/pods/c/cpu.max': '1 1' }) }), 3);
});

it('follows a quota of cgroup v1, on the host and in a container', () => {
  assert.equal(cores({ files: version1('/', '/docker/ab12', 150000) }), 3);
  assert.equal(cores({ files: version1('/docker/ab12', '', 250000) }), 5);
});

it('divides the cores among the ranks on this machine, once', () => {
  const four = { OMPI_COMM_WORLD_LOCAL_SIZE: '4' };
  assert.equal(cores({ variables: four }), 16);
  assert.equal(cores({ variables: { MPI_LOCALNRANKS: '100' } }), 1);
  // Bound to a socket, to its share, and to one core.
  assert.deepEqual(
    [32, 16, 1].map((own) => cores({ own, variables: four })),
    [16, 16, 1],
  );
  assert.equal(cores({ variables: four, files: version2('/', { '/cpu.max': '800000 100000' }) }), 2);
  assert.equal(cores({ own: 12, variables: four, files: version2('/', { '/cpuset.cpus.effective': '0-9,20,22' }) }), 3);
});

it("divides a Slurm step's cores among the tasks on this node", () => {
  const step = { SLURM_STEP_TASKS_PER_NODE: '4(x2),3,1', SLURM_CPUS_ON_NODE: '12' };
  const onNode = (node: number) => cores({ own: 12, variables: { ...step, SLURM_NODEID: String(node) } });
  assert.deepEqual([0, 1, 2, 3].map(onNode), [3, 3, 4, 12]);
  // A batch script is one process, whatever the job may start.
  assert.equal(cores({ own: 12, variables: { SLURM_TASKS_PER_NODE: '4', SLURM_CPUS_ON_NODE: '12' } }), 12);
});

it('takes its default from them, unless told otherwise', { skip: availableParallelism() === 1 }, () => {
  const threads = (variables: Texts) => run('print(d.runtimeInfo().threads)', [], variables);
  assert.equal(threads({ OMPI_COMM_WORLD_LOCAL_SIZE: '4096' }), 1);
  assert.equal(threads({ OMPI_COMM_WORLD_LOCAL_SIZE: '4096', DEMITENSOR_THREADS: '3' }), 3);
});
