/** Where a model runs: the CPU, or a GPU. What is on a device is typed as the host's tensors, and only the device may touch it. */
import { hide } from '../backends/background.js';
import { currentRuntime } from '../backends/runtime.js';
import type { Gpu } from '../gpu/gpu.js';
import type { GpuTensor } from '../gpu/tensor.js';
import type { View } from '../kernels/view.js';
import { chainAsync, type Link } from '../tensor/chaining.js';
import { prepare } from '../tensor/prepared.js';
import { QuantizedTensor } from '../tensor/quantized.js';
import { valueIn, type Tensor } from '../tensor/tensor.js';
import { compileAsync } from '../tensor/transforms.js';
import { flatten } from '../tensor/trees.js';
import type { Weight } from './architectures/layers.js';
import { inPlaceOf } from './recycling.js';

export interface Device {
  /** Whether tensors are left to the garbage collector, which makes it worth using them again. */
  readonly isCollected: boolean;
  /** Takes over a tensor that nothing else refers to. */
  settle<T extends Weight>(tensor: T, isMatrix?: boolean): T;
  /** `fn` gets `weights` ahead of each call's own arguments. `donate` counts among those. */
  compile<Held, Args extends unknown[], Result>(
    weights: Held,
    fn: (weights: Held, ...args: Args) => Result,
    donate?: readonly number[],
  ): (...args: Args) => Promise<Result>;
  /** The same for a function that only calls the links that it is made with. On the CPU, each is traced once for all its calls. */
  chain<Held, Args extends unknown[], Result>(
    weights: Held,
    make: (link: Link) => (weights: Held, ...args: Args) => Result,
    donate: readonly number[],
  ): (...args: Args) => Promise<Result>;
  /** The values of a contiguous float32 result, which is then spent. They must not reach a user but by a copy. */
  read(result: Tensor): Promise<Float32Array>;
  free(tensors: readonly Tensor[]): void;
}

/** No user sees a model's tensors, so its calls can leave the event loop without copying them. */
function hidden<T>(tree: T): T {
  const value = valueIn(tree);
  if (value) hide((value as View).storage);
  else if (Array.isArray(tree)) tree.forEach(hidden);
  else for (const each of flatten('load', tree).values) hide((each as View).storage);
  return tree;
}

const CPU: Device = {
  isCollected: true,
  settle(tensor, isMatrix) {
    const gains = isMatrix && (tensor instanceof QuantizedTensor || currentRuntime().backend.copiesOperands);
    return hidden(gains ? inPlaceOf(tensor, prepare(tensor) as typeof tensor) : tensor);
  },
  compile(weights, fn, donate = []) {
    const call = compileAsync((...args: unknown[]) => (fn as (...all: unknown[]) => never)(weights, ...args), {
      donate,
    });
    return async (...args) => hidden(await call(...args));
  },
  chain(weights, make, donate) {
    const call = chainAsync((link) => make(link).bind(undefined, weights), donate);
    return async (...args) => hidden(await call(...args));
  },
  read: async (result) => result.data as Float32Array,
  free() {},
};

function onGpu(gpu: Gpu): Device {
  const own = (tensor: Tensor): GpuTensor => tensor as unknown as GpuTensor;
  return {
    isCollected: false,
    settle: (tensor) => gpu.upload(tensor) as never,
    compile(weights, fn, donate = []) {
      const call = gpu.compile(fn as (...args: unknown[]) => unknown, { donate: donate.map((place) => place + 1) });
      return async (...args) => call(weights, ...args) as never;
    },
    chain(weights, make, donate) {
      return this.compile(
        weights,
        make((fn) => fn),
        donate,
      );
    },
    async read(result) {
      return (
        await own(result)
          .read()
          .finally(() => own(result).dispose())
      ).data as Float32Array;
    },
    free: (tensors) => tensors.forEach((tensor) => own(tensor).dispose()),
  };
}

export function deviceFor(gpu?: Gpu): Device {
  return gpu ? onGpu(gpu) : CPU;
}
