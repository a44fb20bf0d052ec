/** Which backend runs, and on how many threads. Nothing is loaded until the first job or question. */
import { checkChoice, checkInteger, readOptions } from '../core/arguments.js';
import { DemitensorError, messageOf } from '../core/errors.js';
import { environment, isWorkerThread, nodeProcess } from '../core/host.js';
import { MOST_THREADS, NATIVE_BACKENDS, type Backend, type BackendName } from './backend.js';
import { coresToUse, presentSurroundings } from './cores.js';
import { createNativeBackend, fastestNativeName } from './native/index.js';
import { createWasmBackend } from './wasm/backend.js';

/** For `configure`. */
export interface ConfigureOptions {
  /** `auto` takes the fastest that is safe here, and `native` the fastest machine code. All but `auto` throw if they cannot run. */
  backend?: BackendName | 'auto' | 'native';
  /** From 1 to 256. By default this process's share of the cores, or 1 in a Worker or a browser. */
  threads?: number;
}

/** What `runtimeInfo` gives. */
export interface RuntimeInfo {
  readonly backend: BackendName;
  /** How many threads an operation may use. */
  readonly threads: number;
  /** Optional instructions in use: `bf16`, `vnni` and `vpopcntdq` on `avx512`, `vnni` on `avx2`, `dotprod` on `neon`, and `relaxed-simd` and `relaxed-dot` on `wasm`. */
  readonly features: readonly string[];
  /** Why generated machine code is not in use. Absent when it is. */
  readonly whyNotNative?: string;
  /** Why `threads` is less than was asked for. Absent when it is not. */
  readonly whyFewerThreads?: string;
}

interface Choice {
  readonly backend: Backend;
  readonly whyNotNative?: string;
}

/** Each throws the reason why it cannot run. */
const FACTORIES: Record<string, () => Backend> = {
  native: () => widestNative(true),
  ...Object.fromEntries(NATIVE_BACKENDS.map((name) => [name, () => createNativeBackend(name)])),
  wasm: createWasmBackend,
};
const BACKEND_CHOICES = ['auto', ...Object.keys(FACTORIES)];

const attempts = new Map<() => Backend, Backend | string>();
let choice: Choice | undefined;
let threadLimit: number | undefined;

/** The backend, or why there is none. */
function attempt(create: () => Backend): Backend | string {
  if (!attempts.has(create)) {
    try {
      attempts.set(create, create());
    } catch (error) {
      attempts.set(create, messageOf(error).split('\n')[0]);
    }
  }
  return attempts.get(create)!;
}

function widestNative(asked: boolean): Backend {
  const backend = attempt(FACTORIES[fastestNativeName(asked)]);
  if (typeof backend === 'string') throw new Error(backend);
  return backend;
}

const unaskedNative = (): Backend => widestNative(false);

function choose(operation: string, setting: string, value: unknown): Choice {
  const name = checkChoice(operation, setting, value, BACKEND_CHOICES);
  if (name !== 'auto') {
    const backend = attempt(FACTORIES[name]);
    if (typeof backend === 'string') {
      throw new DemitensorError('BACKEND_UNAVAILABLE', `${operation}: the ${name} backend cannot run: ${backend}`);
    }
    return name === 'wasm' ? { backend, whyNotNative: 'the wasm backend was asked for' } : { backend };
  }
  const native = attempt(unaskedNative);
  if (typeof native !== 'string') return { backend: native };
  const wasm = attempt(FACTORIES.wasm);
  if (typeof wasm !== 'string') return { backend: wasm, whyNotNative: native };
  throw new DemitensorError(
    'BACKEND_UNAVAILABLE',
    `${operation}: no backend can run. Native code: ${native}. Wasm: ${wasm}`,
  );
}

function settingOf(name: string): string | undefined {
  return environment(name)?.trim().toLowerCase() || undefined;
}

function defaultThreads(): number {
  const setting = settingOf('DEMITENSOR_THREADS');
  if (setting)
    return checkInteger(
      'demitensor',
      'DEMITENSOR_THREADS',
      /^\d+$/.test(setting) ? Number(setting) : setting,
      1,
      MOST_THREADS,
    );
  return nodeProcess && !isWorkerThread() ? Math.min(coresToUse(presentSurroundings()), MOST_THREADS) : 1;
}

export function currentRuntime(): Choice & { readonly threads: number } {
  choice ??= choose('demitensor', 'DEMITENSOR_BACKEND', settingOf('DEMITENSOR_BACKEND') ?? 'auto');
  threadLimit ??= defaultThreads();
  const { backend, whyNotNative } = choice;
  return { backend, whyNotNative, threads: Math.min(threadLimit, backend.mostThreads) };
}

/** Runs everything on a backend that `configure` has no name for, such as one held to fewer features. */
export function useBackend(backend: Backend): void {
  choice = { backend };
}

/**
 * Chooses the backend and thread count for the calling thread, in place of `DEMITENSOR_BACKEND` and
 * `DEMITENSOR_THREADS`. What is left out stays as it is.
 * @example
 * ```ts
 * configure({ threads: 1, backend: 'wasm' });
 * runtimeInfo().backend; // => 'wasm'
 * ```
 */
export function configure(options: ConfigureOptions): void {
  const { backend, threads } = readOptions('configure', options, ['backend', 'threads']);
  const limit = threads === undefined ? threadLimit : checkInteger('configure', 'threads', threads, 1, MOST_THREADS);
  if (backend !== undefined) choice = choose('configure', 'backend', backend);
  threadLimit = limit;
  // A browser starts a Worker only while its parent is idle, which a synchronous call never is.
  if (!nodeProcess && limit !== undefined && limit > 1) currentRuntime().backend.startThreads?.(limit);
}

/**
 * What operations run on.
 * @example
 * ```ts
 * const { backend, threads, whyNotNative } = runtimeInfo();
 * console.log(`${backend} on ${threads} threads`, whyNotNative ?? '');
 * ```
 */
export function runtimeInfo(): RuntimeInfo {
  const { backend, threads, whyNotNative } = currentRuntime();
  const whyFewerThreads = threads < threadLimit! ? backend.whyNoMoreThreads : undefined;
  return {
    backend: backend.name,
    threads,
    features: [...backend.features],
    ...(whyNotNative && { whyNotNative }),
    ...(whyFewerThreads && { whyFewerThreads }),
  };
}
