import { checkChoice, invalidArgument, readOptions } from '../core/arguments.js';
import { DemitensorError } from '../core/errors.js';
import { currentInterpreter, isTracing } from '../ops/apply.js';
import { asView, eager } from '../ops/eager.js';
import type { Spec } from '../ops/shapes.js';
import { BoundedCache, signatureOf } from '../runtime/cache.js';
import type { PreparedWeight } from '../tensor/prepared.js';
import type { QuantizedTensor } from '../tensor/quantized.js';
import { wrap, type Tensor } from '../tensor/tensor.js';
import {
  checkFunction,
  donatedValues,
  flattenArguments,
  MOST_SIGNATURES,
  readDonate,
  traceCall,
  type CompileOptions,
} from '../tensor/transforms.js';
import { flatten, type Flattened } from '../tensor/trees.js';
import { abilitiesOf, requestDevice } from './device.js';
import { expanding } from './expanding.js';
import { lower } from './lowering.js';
import { bytesOnDevice } from './plan.js';
import { Runner } from './runner.js';
import { Session, type Resident } from './session.js';
import { GpuTensor, holdingOf } from './tensor.js';

/** For `openGpu`. */
export interface GpuOptions {
  /** Which adapter to ask for: `high-performance` by default. */
  powerPreference?: 'high-performance' | 'low-power';
  /** A `GPUDevice` of your own, in place of a new one. `close` leaves it open. */
  device?: object;
}

/** What `Gpu.info` gives. */
export interface GpuInfo {
  /** What the adapter says it is. A browser may leave it empty. */
  readonly adapter: string;
  /** Whether the device is a CPU that imitates a GPU. */
  readonly software: boolean;
  /** Those of `shader-f16` and `subgroups` that shaders use. */
  readonly features: readonly string[];
  /** No tensor, or value inside a compiled function, may take more. */
  readonly maxTensorBytes: number;
  /** The memory of live tensors. */
  readonly usedBytes: number;
  /** The memory that is kept for later calls. */
  readonly idleBytes: number;
}

/** The same tree, with a `GpuTensor` for each tensor. */
export type OnGpu<T> = T extends Tensor | QuantizedTensor | PreparedWeight
  ? GpuTensor<T>
  : T extends ReadonlyMap<infer Key, infer Value>
    ? Map<Key, OnGpu<Value>>
    : T extends (...args: never[]) => unknown
      ? T
      : T extends object
        ? { [Key in keyof T]: OnGpu<T[Key]> }
        : T;

/** The same tree, with each tensor on the host or on the GPU. */
export type OnHostOrGpu<T> = T extends Tensor | QuantizedTensor | PreparedWeight
  ? T | GpuTensor<T>
  : T extends ReadonlyMap<infer Key, infer Value>
    ? ReadonlyMap<Key, OnHostOrGpu<Value>>
    : T extends (...args: never[]) => unknown
      ? T
      : T extends object
        ? { [Key in keyof T]: OnHostOrGpu<T[Key]> }
        : T;

/** An open device, from `openGpu`. */
export interface Gpu {
  /** What the device is, and how much of its memory is in use now. */
  info(): GpuInfo;
  /**
   * Copies a tensor to the device, or each one in a tree of arrays, plain objects and Maps.
   * @example
   * ```ts
   * const gpu = await openGpu();
   * const { weight } = gpu.upload({ weight: quantize(ones([4, 32]), 'q4_0') });
   * weight.dtype; // => 'q4_0'
   * gpu.close();
   * ```
   */
  upload<T>(tensors: T): OnGpu<T>;
  /**
   * As `compile`, but the function runs on the device, and its results stay there. A call returns at once. Tensors of
   * the host, whether arguments or captured, are uploaded at each call. Donated tensors are disposed of.
   * @example
   * ```ts
   * const gpu = await openGpu();
   * const layer = gpu.compile((x: Tensor, weight: Tensor) => linear(x, weight).relu());
   * const weight = gpu.upload(tensor([[1, 1], [1, -1]]));
   * (await layer(tensor([1, 2]), weight).read()).toArray(); // => [3, 0]
   * gpu.close();
   * ```
   */
  compile<Args extends unknown[], Result>(
    fn: (...args: Args) => Result,
    options?: CompileOptions,
  ): (...args: { [At in keyof Args]: OnHostOrGpu<Args[At]> }) => OnGpu<Result>;
  /** Waits until the device has done all the calls so far. */
  finish(): Promise<void>;
  /** Frees the device and its tensors. */
  close(): void;
  /** The same as `close`, for `using`. */
  [Symbol.dispose](): void;
}

function checkReady(operation: string, session: Session): void {
  session.checkOpen(operation);
  if (currentInterpreter() === eager) return;
  const inside = isTracing() ? 'a compiled function' : 'valueAndGrad';
  throw new DemitensorError(
    'TRACED_VALUE',
    `${operation}: not allowed inside ${inside}; give the whole function to gpu.compile`,
  );
}

function upload(session: Session, tensors: unknown): unknown {
  const operation = 'upload';
  checkReady(operation, session);
  const { values, rebuild } = flattenArguments(operation, 'the argument', tensors, holdingOf(operation, session));
  if (values.length === 0 && Object(tensors) !== tensors)
    throw invalidArgument(operation, 'the argument', 'a tensor or a tree of them', tensors);
  for (const value of values) bytesOnDevice(value, session.abilities);
  const residents: Resident[] = [];
  try {
    for (const value of values as (Spec | Resident)[])
      residents.push(
        'memory' in value ? (value.memory.holders++, value) : session.upload(operation, asView(operation, value)),
      );
  } catch (error) {
    residents.forEach((resident) => session.release(resident));
    throw error;
  }
  return rebuild(residents.map(wrap));
}

function refuseCaptured(leaf: unknown): unknown {
  if (!(leaf instanceof GpuTensor)) return leaf;
  throw new DemitensorError(
    'INVALID_ARGUMENT',
    'gpu.compile: a function cannot capture a GpuTensor; pass it as an argument',
  );
}

function compile(
  session: Session,
  fn: (...args: unknown[]) => unknown,
  options?: CompileOptions,
): (...args: unknown[]) => unknown {
  const operation = 'gpu.compile';
  checkFunction(operation, fn);
  const donate = readDonate(options);
  const traces = new BoundedCache<{ runner: Runner; results: Flattened }>(MOST_SIGNATURES);
  const holding = holdingOf(operation, session);
  return (...args) => {
    checkReady(operation, session);
    const { values, structure, rebuild } = flattenArguments(operation, 'the arguments', args, {
      ...holding,
      close: (tensor) => tensor,
    });
    const inputs = values.map((value) => ('memory' in value ? (value as Resident) : asView(operation, value)));
    const { runner, results } = traces.get(structure + values.map(signatureOf).join(), () => {
      const exact = new Set<Spec>();
      const call = (parameters: Tensor[]): unknown => expanding(exact, () => fn(...(rebuild(parameters) as unknown[])));
      const { graph, results: traced } = traceCall(values, call, { ...holding, open: refuseCaptured });
      return {
        runner: new Runner(session, lower(graph, exact, session.abilities, donatedValues(args, donate, holding))),
        results: traced,
      };
    });
    const made = results.rebuild(runner.run(inputs).map(wrap));
    const dispose = (leaf: unknown): void => (leaf instanceof GpuTensor ? leaf.dispose() : undefined);
    for (const place of donate) flatten(operation, args[place], { ...holding, open: (leaf) => (dispose(leaf), leaf) });
    return made;
  };
}

function infoOf({ device, abilities, pool }: Session): GpuInfo {
  const { vendor, device: model, description, isFallbackAdapter } = device.adapterInfo;
  const { halves, subgroupSize, mostBytes } = abilities;
  return {
    adapter: [vendor, model, description].filter(Boolean).join(' '),
    software: isFallbackAdapter,
    features: [...(halves ? ['shader-f16'] : []), ...(subgroupSize ? ['subgroups'] : [])],
    maxTensorBytes: mostBytes,
    usedBytes: pool.usedBytes,
    idleBytes: pool.idleBytes,
  };
}

/**
 * Opens a WebGPU device: the browser's or, in Node, one from the package `webgpu`. It rejects if there is none.
 * @example
 * ```ts
 * const gpu = await openGpu();
 * const narrow = gpu.compile((x: Tensor) => x.to('float16'));
 * (await narrow(tensor([2049])).read()).item(); // => 2048
 * gpu.close();
 * ```
 */
export async function openGpu(options?: GpuOptions): Promise<Gpu> {
  const operation = 'openGpu';
  const asked = readOptions(operation, options, ['powerPreference', 'device']);
  const preference = checkChoice(operation, 'powerPreference', asked.powerPreference ?? 'high-performance', [
    'high-performance',
    'low-power',
  ]);
  const own = asked.device as GPUDevice | undefined;
  if (own !== undefined && typeof own?.createComputePipeline !== 'function')
    throw invalidArgument(operation, 'device', 'a GPUDevice', own);
  const device = own ?? (await requestDevice(preference));
  return gpuOver(new Session(device, abilitiesOf(device), !own));
}

/** @internal */
export function gpuOver(session: Session): Gpu {
  return {
    info: () => infoOf(session),
    upload: (tensors) => upload(session, tensors) as never,
    compile: (fn, options) => compile(session, fn as never, options) as never,
    async finish() {
      session.checkOpen('finish');
      await session.device.queue.onSubmittedWorkDone().catch(() => undefined);
      session.checkOpen('finish');
    },
    close: () => session.close(),
    [Symbol.dispose]: () => session.close(),
  };
}
