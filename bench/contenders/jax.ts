import { defaultDevice, init, numpy as np } from '@jax-js/jax';
import { pinned, serve } from './serve.js';

await serve({
  async configure({ threads }) {
    // In a browser it starts a Worker for each core.
    if ('document' in globalThis) Object.defineProperty(navigator, 'hardwareConcurrency', { value: threads });
    await init('wasm');
    defaultDevice('wasm');
    return pinned('@jax-js/jax');
  },
  calls: {
    product({ operation }, inputs) {
      const [left, stored] = inputs.map(({ values, shape }) => np.array(values).reshape(shape));
      const right = operation === 'linear' ? stored.transpose() : stored;
      let result: np.Array | undefined;
      return {
        async run() {
          result?.dispose();
          result = np.matmul(left.ref, right.ref);
          await result.blockUntilReady();
        },
        result: () => result!.ref.dataSync(),
      };
    },
  },
});
