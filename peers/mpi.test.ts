/** Jobs under the real launchers and libraries, all on this machine. */
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { tensor } from '../dist/index.js';
import { load } from '../dist/io/index.js';
import { mpich, openmpi } from '../scripts/setup.js';
import { COMMAND, commandAfter, fails, start } from '../test/cli/command.js';
import { assertClose } from '../test/graph/support.js';
import { folderWith } from '../test/io/files.js';
import { writeLlama } from '../test/models/tiny.js';
import { seeded } from '../test/support/random.js';

/** Messages go through shared memory, and each launcher talks over loopback. A job that hangs is ended. */
const LOCAL = ['env', '-u', 'DEMITENSOR_MPI_LIBRARY', 'UCX_TLS=self,sm', 'MPIEXEC_TIMEOUT=120', 'DEMITENSOR_THREADS=1'];
const LIBRARIES = [
  { name: 'MPICH', folder: mpich(), flags: '-hosts 127.0.0.1 -iface lo' },
  {
    name: 'Open MPI',
    folder: openmpi(),
    flags: '--allow-run-as-root --oversubscribe --prtemca if_include lo --mca pml ob1 --mca btl self,sm',
  },
];

const launcher =
  ({ folder, flags }: (typeof LIBRARIES)[number]) =>
  (ranks: number, command: string[], ...settings: string[]) =>
    [LOCAL, settings, join(folder, 'bin', 'mpiexec'), flags.split(' '), '-n', `${ranks}`, command].flat();

const random = seeded(1);
const rows = Array.from({ length: 45 }, () => [0, 1, 2].map(() => random.integer(0, 2)).join());
const FILES = {
  net: `layer { name: "in" type: "Data" top: "data" top: "label" data_param { batch_size: 5 } }
    layer { name: "drop" type: "Dropout" bottom: "data" top: "data" }
    layer { name: "out" type: "InnerProduct" bottom: "data" top: "out"
            inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
    layer { name: "loss" type: "SoftmaxWithLoss" bottom: "out" bottom: "label" }`,
  solver: 'base_lr: 0.05 momentum: 0.9 max_iter: 20',
  'rows.csv': ['label,x,y', ...rows].join('\n'),
};
/** It compiles soonest, which is most of a short run. The job that resumes uses the default backend. */
const WASM = 'DEMITENSOR_BACKEND=wasm';
const TRAIN = 'train net solver --train rows.csv';

async function weightsIn(folder: string) {
  const { tensors } = await load(join(folder, 'run', 'model.safetensors'));
  return [...tensors.values()].flatMap((value) => [...value.to('float32').toFloat32Array()]);
}

const alone = await (async () => {
  const folder = folderWith(FILES);
  const { stdout } = await start(folder, `${TRAIN} --batch-size 10 --out run --json`, ['env', WASM, ...COMMAND]).ended;
  return { report: JSON.parse(stdout), weights: await weightsIn(folder) };
})();

/** Only the order of the sums differs. */
async function assertAsAlone(folder: string, { loss, accuracy, batchSize }: typeof alone.report) {
  const weights = await weightsIn(folder);
  assert.equal(weights.length, alone.weights.length);
  weights.forEach((weight, at) => assert.ok(Math.abs(weight - alone.weights[at]) < 1e-5, `weight ${at}`));
  assert.ok(Math.abs(loss - alone.report.loss) < 1e-4 && Math.abs(accuracy - alone.report.accuracy) < 1e-5);
  assert.equal(batchSize, 10);
}

for (const library of LIBRARIES) {
  const [{ name }, mpiexec] = [library, launcher(library)];
  const other = LIBRARIES.find((each) => each !== library)!;

  describe(name, () => {
    it('a killed rank fails the job, and two ranks resume it to match one process with the doubled batch', async () => {
      const folder = folderWith(FILES);
      const dying = commandAfter(
        `import { existsSync } from 'node:fs';
        const doomed = (process.env.PMI_RANK || process.env.OMPI_COMM_WORLD_RANK) === '1';
        const watch = () => existsSync('run/checkpoint.safetensors') ? process.kill(process.pid, 'SIGKILL') : setImmediate(watch);
        if (doomed) watch();`.replaceAll('?', '%3F'),
      );
      const line = `${TRAIN} --mpi --out run --checkpoint-every 4`;
      assert.ok((await start(folder, line, mpiexec(2, dying, WASM)).ended).status > 0);

      const { status, stdout, stderr } = await start(folder, `${line} --resume --json`, mpiexec(2, COMMAND)).ended;
      assert.equal(status, 0, stderr);
      const report = JSON.parse(stdout);
      assert.deepEqual([report.ranks, report.resumedAt], [2, 4]);
      await assertAsAlone(folder, report);
    });

    it("three ranks of a user's script agree on exact means, also through bfloat16", async () => {
      const folder = folderWith();
      // The other jobs use MPICH's own ABI, and this one the standard's.
      const standard =
        name === 'MPICH' ? [`DEMITENSOR_MPI_LIBRARY=${join(library.folder, 'lib', 'libmpi_abi.so')}`] : [];
      const script = fileURLToPath(new URL('support/mpi-rank.js', import.meta.url));
      const { status, stderr } = await start(folder, '', mpiexec(3, [process.execPath, script], WASM, ...standard))
        .ended;
      assert.equal(status, 0, stderr);
      for (const rank of [0, 1, 2]) {
        assert.deepEqual(JSON.parse(readFileSync(join(folder, `${rank}.json`), 'utf8')), {
          size: 3,
          errors: [0, 0, 0],
          table: [-1, -2, -3, 0, -6],
          isPatched: false,
          short: [1, -2],
          firstWrong: -1,
          narrow: [258 / 3, 256],
          sent: String(2n ** 60n),
          loss: 10 * (2 + 2 ** -10),
          weight: 10 - 2,
          failures: ['FILE_NOT_FOUND', 'INVALID_DTYPE', 'NOT_CONTIGUOUS', 'MPI_ERROR'],
        });
      }
    });

    it(`refuses the library of ${other.name}`, async () => {
      const command = mpiexec(1, COMMAND, `DEMITENSOR_MPI_LIBRARY=${join(other.folder, 'lib', 'libmpi.so')}`);
      const { status, stderr } = await start(folderWith(FILES), `${TRAIN} --mpi`, command).ended;
      assert.ok(status > 0);
      assert.match(stderr, new RegExp(`libmpi.so is ${other.name}, but the launcher is ${name}'s`));
    });
  });
}

it('two ranks fine-tune as one process does with the doubled batch', async () => {
  const lines = rows.map((row, at) => JSON.stringify({ text: row.repeat(1 + (at % 5)) }));
  const folder = folderWith({ 'data.jsonl': lines.join('\n') });
  await writeLlama(join(folder, 'model'));
  const losses = async (flags: string, command: string[]) => {
    const { status, stdout, stderr } = await start(
      folder,
      `finetune model data.jsonl --steps 4 --json ${flags}`,
      command,
    ).ended;
    assert.equal(status, 0, stderr);
    const { curve, tests } = JSON.parse(stdout);
    return tensor([...curve, ...tests].map(({ loss }) => loss));
  };
  const expected = await losses('--batch-size 6 --out alone', COMMAND);
  assertClose(await losses('--batch-size 3 --out both --mpi', launcher(LIBRARIES[0])(2, COMMAND)), expected, 1e-5);
});

/** Runs its arguments in a new network namespace, with a cable to a second one, which is that of the process `FAR`. */
const TWO_NETWORKS = `set -e
  mkfifo ready
  unshare --net --mount sh -c 'echo > ready; exec sleep 200' > /dev/null 2>&1 &
  export FAR=$!
  trap 'kill $FAR' EXIT
  read _ < ready
  ip link add cable type veth peer name cable netns $FAR
  # UCX looks for devices in /sys.
  join='mount -t sysfs sysfs /sys; ip link set lo up; ip address add 192.0.2.$0/24 dev cable; ip link set cable up'
  sh -ec "$join" 1
  nsenter --target $FAR --net --mount sh -ec "$join" 2
  running='timeout 20 sh -c "until grep -q up /sys/class/net/cable/operstate; do sleep 0.1; done"'
  sh -c "$running" && nsenter --target $FAR --net --mount sh -c "$running"
  "$@"`;
const IN_NAMESPACE = ['unshare', '--map-root-user', '--net', '--mount'];
const CAN_JOIN = ['sh', '-c', 'ip link add type veth && mount -t sysfs sysfs /sys'];
const noNetworks = spawnSync(IN_NAMESPACE[0], [...IN_NAMESPACE.slice(1), ...CAN_JOIN]).status !== 0;

it(
  'a rank that is cut off from the network ends the job, and the last checkpoint is whole',
  { skip: noNetworks && 'this system makes no network namespaces' },
  async () => {
    const folder = folderWith(FILES);
    const cutting = commandAfter(
      `import { execSync } from 'node:child_process';
    import { existsSync } from 'node:fs';
    const watch = () => { if (existsSync('run/checkpoint.safetensors')) execSync('ip link set cable down'); else setImmediate(watch); };
    watch();`,
    );
    const line = `${TRAIN} --mpi --out run --checkpoint-every 4`;
    const far = ['sh', '-c', 'exec nsenter --target $FAR --net --mount --wd "$@"', 'sh', ...cutting];
    const overTcp = ['UCX_TLS=tcp,self', 'UCX_NET_DEVICES=cable', 'MPIR_CVAR_NOLOCAL=1', 'DEMITENSOR_MPI_TIMEOUT=12'];
    const job = launcher(LIBRARIES[0])(1, [...COMMAND, ...`${line} : -n 1`.split(' '), ...far], WASM, ...overTcp);
    const cut = await start(folder, line, [...IN_NAMESPACE, 'bash', '-c', TWO_NETWORKS, 'bash', ...job]).ended;
    assert.ok(cut.status > 0);
    assert.match(cut.stderr, /demitensor: another rank has not answered for 12 s/);

    const { status, stdout, stderr } = await start(
      folder,
      `${line} --resume --json`,
      launcher(LIBRARIES[0])(2, COMMAND, WASM),
    ).ended;
    assert.equal(status, 0, stderr);
    assert.equal(JSON.parse(stdout).resumedAt, 4);
    await assertAsAlone(folder, JSON.parse(stdout));
  },
);

it('a rank with another plan ends the job, and does not leave the other waiting', async () => {
  const first = [...COMMAND, ...`${TRAIN} --mpi : -n 1`.split(' '), ...COMMAND];
  const { status, stderr } = await start(
    folderWith(FILES),
    `${TRAIN} --mpi --max-iter 9`,
    launcher(LIBRARIES[0])(1, first, WASM),
  ).ended;
  assert.ok(status > 0);
  assert.match(stderr, /demitensor: rank 1 has 9 steps .*, but rank 0 has 20 steps/);
});

it("says so if a program in between, as npx does, drops MPICH's connection", async () => {
  const relay =
    "process.exit(child_process.spawnSync(process.argv[1], process.argv.slice(2), { stdio: 'inherit' }).status)";
  const command = launcher(LIBRARIES[0])(1, [process.execPath, '-e', relay, ...COMMAND]);
  const { status, stderr } = await start(folderWith(FILES), `${TRAIN} --mpi`, command).ended;
  assert.ok(status > 0);
  assert.match(stderr, /such as npx, closed the connection/);
});

for (const [where, main] of [
  ['the main thread', `await import('./opens.mjs')`],
  ['a Worker', `new (await import('node:worker_threads')).Worker('./opens.mjs')`],
]) {
  it(`keeps the UCX under MPICH from patching the C library, in ${where}`, async () => {
    const program = `import { createRequire } from 'node:module';
      const entry = ${JSON.stringify(new URL('../dist/interop/mpi/index.js', import.meta.url))};
      const koffi = createRequire(entry)('koffi');
      const code = () => ['brk', 'munmap'].map((name) => koffi.decode(koffi.load('libc.so.6').symbol(name), 'uint64')).join();
      console.log(code());
      const group = await (await import(entry)).openMpi();
      console.log(code());
      group.close();`;
    const command = launcher(LIBRARIES[0])(1, [process.execPath]);
    const folder = folderWith({ 'main.mjs': main, 'opens.mjs': program });
    const { status, stdout, stderr } = await start(folder, 'main.mjs', command).ended;
    assert.equal(status, 0, stderr);
    const [before, after] = stdout.split('\n');
    assert.match(before, /^\d+,\d+$/);
    assert.equal(after, before);
  });
}

it('says so if the library is missing, or is no MPI library', async () => {
  const using = (library: string) => ['env', `DEMITENSOR_MPI_LIBRARY=${library}`, ...COMMAND];
  const folder = folderWith(FILES);
  await fails(
    folder,
    `${TRAIN} --mpi`,
    /no MPI library loaded from \["absent.so"\].*install MPICH/,
    1,
    using('absent.so'),
  );
  await fails(folder, `${TRAIN} --mpi`, /libm.so.6 is not an MPI library/, 1, using('libm.so.6'));
});
