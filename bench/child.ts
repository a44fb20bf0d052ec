/** Contenders' processes. contenders/requests.ts defines what they can be asked. */
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startPipe } from '../peers/support/pipe.js';
import { ggml, python } from '../scripts/setup.js';
import { javaWithVespa } from '../scripts/vespa-jars.js';
import type { Requests } from './contenders/serve.js';

export const pathOf = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

/** Without the settings that would hold OpenBLAS to the kernels of an older CPU. */
export const PEER_ENVIRONMENT = { ...process.env, OPENBLAS_CORETYPE: undefined, OPENBLAS_L2_SIZE: undefined };

/** Each library's own switch. NumKong has none, so with_numkong.py reads ours. */
const AVX2_SWITCHES = {
  ATEN_CPU_CAPABILITY: 'avx2',
  ONEDNN_MAX_CPU_ISA: 'AVX2',
  MKL_ENABLE_INSTRUCTIONS: 'AVX2',
  OPENBLAS_CORETYPE: 'Haswell',
  NPY_DISABLE_CPU_FEATURES: 'X86_V4 AVX512_ICL AVX512_SPR',
  FAISS_SIMD_LEVEL: 'AVX2',
  BENCH_AVX2: '1',
};

let heldToAvx2 = false;

/** For the processes that start from now on. onnxruntime cannot be held. */
export function holdPeersToAvx2(held: boolean): void {
  heldToAvx2 = held;
}

const environment = (): NodeJS.ProcessEnv => ({ ...PEER_ENVIRONMENT, ...(heldToAvx2 && AVX2_SWITCHES) });

/** Each contender's module, under contenders/, python/ or java/. */
const MODULES = {
  demitensor: 'demitensor.ts',
  'demitensor on one thread': 'demitensor.ts',
  'onnxruntime-node': 'onnxruntime.ts',
  '@petamoriken/float16': 'float16.ts',
  'tfjs-wasm': 'tfjs.ts',
  'jax-js': 'jax.ts',
  'numpy-ts': 'numpy-ts.ts',
  torch: 'with_torch.py',
  'torch.compile': 'with_torch_compile.py',
  numpy: 'with_numpy.py',
  ml_dtypes: 'with_ml_dtypes.py',
  ggml: 'with_ggml.py',
  'ggml repacked': 'with_ggml.py',
  faiss: 'with_faiss.py',
  numkong: 'with_numkong.py',
  vespajlib: 'WithVespajlib.java',
};

export type ContenderName = keyof typeof MODULES;

export interface Child {
  ask<Name extends keyof Requests>(
    request: Name,
    ...args: Parameters<Requests[Name]>
  ): Promise<Awaited<ReturnType<Requests[Name]>>>;
  stop(): void;
}

const running = new Map<ContenderName, Child>();
const isPython = (name: ContenderName): boolean => MODULES[name].endsWith('.py');

/** What each contender that ran says it is. */
export const versions = new Set<string>();

const commandOf = (module: string): string[] =>
  module.endsWith('.py')
    ? [python(), pathOf(`python/${module}`)]
    : [process.execPath, '--import', import.meta.resolve('tsx'), pathOf(`contenders/${module}`)];

const alone: Pick<Child, 'stop'>[] = [];

/** A process that lasts for one row, and has requests of its own. */
export function startAlone(module: string, ...args: string[]): ReturnType<typeof startPipe> {
  const child = startPipe([...commandOf(module), ...args], environment());
  alone.push(child);
  return child;
}

function start(name: ContenderName): Child {
  if (MODULES[name].endsWith('.java')) return startPipe(javaWithVespa(pathOf(`java/${MODULES[name]}`)));
  const argv = commandOf(MODULES[name]);
  if (name.startsWith('ggml')) argv.push(ggml(heldToAvx2), name);
  return startPipe(argv, environment());
}

/** A JavaScript contender in a browser of its own, for one row. Our threads need a Worker, and the peers' a page. */
export function childInChromium(name: ContenderName): Child {
  return startAlone('chromium.ts', MODULES[name], name.startsWith('demitensor') ? 'worker' : 'page');
}

export function childOf(name: ContenderName): Child {
  if (!running.has(name)) running.set(name, start(name));
  return running.get(name)!;
}

/** Node's processes are new for each row, so that no first call finds its kernel made. Python's are slow to start. */
export function stopChildren({ keepPython }: { keepPython: boolean }): void {
  for (const child of alone.splice(0)) child.stop();
  for (const [name, child] of running) {
    if (keepPython && isPython(name)) continue;
    child.stop();
    running.delete(name);
  }
}

/** Thread pools spin for a while after their work, on cores that the next contender needs. */
export async function untilIdle(child: Child): Promise<void> {
  const stepMs = 15;
  for (let steps = 0, before = await child.ask('cpuMs'); steps < 200; steps++) {
    await sleep(stepMs);
    const after = await child.ask('cpuMs');
    if (after - before < stepMs / 8) return;
    before = after;
  }
  throw new Error("a contender's threads do not go idle");
}
