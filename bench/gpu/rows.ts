/** The rows that need a GPU. Each contender has a process of its own, with its inputs already on the device. */
import { spawnSync } from 'node:child_process';
import { openGpu } from '../../dist/gpu/index.js';
import { finfo } from '../../dist/index.js';
import { python } from '../../scripts/setup.js';
import { offerSoftwareGpu } from '../../scripts/vulkan.js';
import { pathOf, startAlone } from '../child.js';
import { enter, rateOf, writeInputs } from '../in-process.js';
import { faster, type Entrant, type Row } from '../measure.js';
import { problemOf, type Work } from '../work.js';
import { BATCH } from './batches.js';

const MODULES = { demitensor: 'demitensor.ts', 'jax-js': 'jax.ts', tfjs: 'tfjs.ts', 'torch CUDA': 'with_cuda.py' };
type Peer = keyof typeof MODULES;

/** A share of copy bandwidth, for work that moves so many bytes; or else the speed of the best WebGPU peer. */
type Goal = { readonly share: number; readonly bytes: number } | undefined;

let hasCuda: boolean | undefined;
const cudaIsThere = (): boolean => (hasCuda ??= spawnSync(python(), [pathOf('gpu/with_cuda.py')]).status === 0);

const perCall = (entrant: Entrant): Entrant => ({
  ...entrant,
  round: async () => ({ ms: (await entrant.round()).ms / BATCH }),
});

async function copying(bytes: number): Promise<Entrant> {
  const child = startAlone('../gpu/copy.ts');
  await child.ask('prepare', bytes);
  return { name: 'copy', round: async () => ({ ms: await child.ask('time') }) };
}

function row(name: string, work: Work, peers: readonly Peer[], goal?: Goal): Row {
  return {
    name: `GPU ${name}`,
    rounds: 5,
    targets: [goal ? faster(goal.share, ['copy']) : faster(1, ['jax-js', 'tfjs'])],
    async prepare({ backend, threads, targetsOnly, folder }) {
      const problem = problemOf(work);
      const task = { work, inputs: writeInputs(problem, folder), backend, threads };
      const wanted = peers.filter((peer) =>
        peer === 'torch CUDA' ? !targetsOnly && cudaIsThere() : !targetsOnly || !goal,
      );
      const entrants: Entrant[] = [];
      for (const peer of ['demitensor', ...wanted] as const)
        entrants.push(await enter(peer, startAlone(`../gpu/${MODULES[peer]}`, `${BATCH}`), task, problem));
      if (goal) entrants.push(await copying(goal.bytes));
      return {
        entrants: entrants.map(perCall),
        rate: rateOf(goal ? { amount: goal.bytes / 1e9, unit: 'GB/s' } : problem),
      };
    },
  };
}

/** The memory-bound rows are several times larger than any GPU's cache. Each side is divided by `shrink`. */
function rowsOf(shrink: number): Row[] {
  const [height, width] = [8192 / shrink, 16384 / shrink];
  const size = height * width;
  const bytesOf = (...dtypes: string[]): number =>
    dtypes.reduce((total, dtype) => total + (size * finfo(dtype).bits) / 8, 0);
  const peersWith = (...dtypes: string[]): Peer[] => [
    ...(dtypes.every((dtype) => dtype === 'float32') ? (['tfjs'] as const) : []),
    ...(dtypes.every((dtype) => /^float(16|32)$/.test(dtype)) ? (['jax-js'] as const) : []),
    'torch CUDA',
  ];
  const conversions = [
    ['float32', 'float16'],
    ['float32', 'bfloat16'],
    ['float32', 'float8_e4m3fn'],
    ['float16', 'float32'],
  ].map(([from, to]) =>
    row(
      `${size / 2 ** 20}M ${from} to ${to}`,
      { kind: 'conversion', from, to, size, allocates: false },
      peersWith(from, to),
      { share: 0.7, bytes: bytesOf(from, to) },
    ),
  );
  const chains = ['float32', 'bfloat16'].map((dtype) => {
    const work: Work = {
      kind: 'operation',
      operation: 'geluChain',
      dtype,
      shape: [height, width],
      allocates: false,
      repeats: 1,
    };
    return row(`${size / 2 ** 20}M ${dtype} gelu(a·b + a)`, work, peersWith(dtype), {
      share: 0.7,
      bytes: bytesOf(dtype, dtype, dtype),
    });
  });
  const packed: Work = {
    kind: 'quantizedLinear',
    scheme: 'q4_0',
    rows: 1,
    depth: width,
    columns: 4 * height,
    allocates: false,
  };
  const products = ['float32', 'float16'].flatMap((dtype) =>
    (
      [
        ['matmul', 1024],
        ['matmul', 4096],
        ['linear', 4096],
      ] as const
    ).map(([operation, whole]) => {
      const side = whole / shrink;
      const work: Work = {
        kind: 'product',
        operation,
        dtype,
        rows: side,
        depth: side,
        columns: side,
        allocates: false,
      };
      return row(`${dtype} ${operation} ${side}x${side}x${side}`, work, peersWith(dtype));
    }),
  );
  return [
    ...conversions,
    ...chains,
    row(`q4_0 linear 1x${width}x${4 * height}`, packed, [], { share: 0.5, bytes: (4 * size * 18) / 32 }),
    ...products,
  ];
}

/** The wanted rows, if there is a real GPU to run them. */
export async function gpuRows(wanted: (row: Row) => boolean, allowSoftware = false): Promise<Row[]> {
  if (!rowsOf(1).some(wanted)) return [];
  offerSoftwareGpu();
  try {
    const gpu = await openGpu();
    const { software, adapter } = gpu.info();
    gpu.close();
    if (!software || allowSoftware) return rowsOf(software ? 16 : 1).filter(wanted);
    throw new Error(`the speed of ${adapter}, which is software, would mean nothing`);
  } catch (error) {
    console.error(`The GPU rows are left out: ${(error as Error).message}`);
    return [];
  }
}
