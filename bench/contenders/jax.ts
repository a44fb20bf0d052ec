import type { numpy } from '@jax-js/jax';
import { pinned, serve } from './serve.js';

let np: typeof numpy;

await serve({
  async configure({ threads }) {
    // In a browser it starts a Worker for each core, which it counts as it loads.
    if ('document' in globalThis) Object.defineProperty(navigator, 'hardwareConcurrency', { value: threads });
    const jax = await import('@jax-js/jax');
    await jax.init('wasm');
    jax.defaultDevice('wasm');
    np = jax.numpy;
    return pinned('@jax-js/jax');
  },
  calls: {
    product({ operation }, inputs) {
      const [left, stored] = inputs.map(({ values, shape }) => np.array(values).reshape(shape));
      const right = operation === 'linear' ? stored.transpose() : stored;
      let result: numpy.Array | undefined;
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
