import './webgpu.js';
import { openGpu } from '../../dist/gpu/index.js';
import { fromBytes, linear, tensor, type DType, type Tensor } from '../../dist/index.js';
import { serve, type Call, type Input } from '../contenders/serve.js';
import { BATCH } from './batches.js';

const gpu = await openGpu();
const load = ({ values, shape }: Input, dtype: DType): Tensor => tensor(values, { shape }).to(dtype);

function batched<Args extends unknown[]>(fn: (...args: Args) => Tensor, ...args: Args): Call {
  const [compiled, resident] = [gpu.compile(fn), gpu.upload(args)];
  let result: ReturnType<typeof compiled> | undefined;
  return {
    run() {
      for (let round = 0; round < BATCH; round++) {
        result?.dispose();
        result = compiled(...(resident as never));
      }
      return gpu.finish();
    },
    result: async () => (await result!.read()).toFloat32Array(),
  };
}

await serve({
  configure: () => `WebGPU on ${gpu.info().adapter} (${gpu.info().features.join(', ')})`,
  calls: {
    conversion: ({ from, to }, [input]) => batched((x) => x.to(to), load(input, from)),
    operation: ({ dtype }, [a, b]) => batched((x, y) => x.mul(y).add(x).gelu(), load(a, dtype), load(b, dtype)),
    product: ({ operation, dtype }, [a, b]) =>
      batched((x, y) => (operation === 'linear' ? linear(x, y) : x.matmul(y)), load(a, dtype), load(b, dtype)),
    quantizedLinear: ({ scheme, columns, depth }, [input, { bytes }]) =>
      batched(
        (x, w) => linear(x, w),
        load(input, 'float32'),
        fromBytes(bytes, { dtype: scheme, shape: [columns, depth] }),
      ),
  },
});
