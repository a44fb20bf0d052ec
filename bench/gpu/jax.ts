import './webgpu.js';
import { setImmediate } from 'node:timers/promises';
import { defaultDevice, init, jit, nn, numpy as np } from '@jax-js/jax';
import { pinned, serve, type Call, type Input } from '../contenders/serve.js';
import { BATCH } from './batches.js';

function batched(fn: (...args: np.Array[]) => np.Array, inputs: Input[], dtype: string): Call {
  const compiled = jit(fn);
  const resident = inputs.map(({ values, shape }) =>
    np
      .array(values)
      .reshape(shape)
      .astype(dtype as np.DType),
  );
  let result: np.Array | undefined;
  let prepared = false;
  return {
    async run() {
      let ready: Promise<unknown> | undefined;
      for (let round = 0; round < BATCH; round++) {
        result?.dispose();
        result = compiled(...resident.map(({ ref }) => ref));
        // Its arrays are lazy. Asking for one submits its work within a turn of the event loop, once its shaders exist.
        ready = result.blockUntilReady();
        await (prepared ? setImmediate() : ready);
        prepared = true;
      }
      await ready;
    },
    result: () => result!.ref.astype(np.float32).data(),
  };
}

await serve({
  async configure() {
    await init('webgpu');
    defaultDevice('webgpu');
    return pinned('@jax-js/jax');
  },
  calls: {
    conversion: ({ from, to }, inputs) => batched((x) => x.astype(to as np.DType), inputs, from),
    operation: ({ dtype }, inputs) =>
      batched((a, b) => nn.gelu(a.ref.mul(b).add(a), { approximate: false }), inputs, dtype),
    product: ({ operation, dtype }, inputs) =>
      batched((a, b) => np.matmul(a, operation === 'linear' ? b.transpose() : b), inputs, dtype),
  },
});
