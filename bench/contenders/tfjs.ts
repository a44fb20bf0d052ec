import { getThreadsCount, setThreadsCount, setWasmPaths } from '@tensorflow/tfjs-backend-wasm';
import * as tf from '@tensorflow/tfjs-core';
import { pinned, serve } from './serve.js';

await serve({
  async configure({ threads }) {
    // It has threads only in a browser, and at most half as many as it believes there are cores.
    const inBrowser = 'document' in globalThis;
    if (inBrowser) {
      setWasmPaths('/node_modules/@tensorflow/tfjs-backend-wasm/dist/');
      Object.defineProperty(navigator, 'hardwareConcurrency', { value: 2 * threads });
      setThreadsCount(threads);
    }
    if (!(await tf.setBackend('wasm'))) throw new Error('the Wasm backend of tfjs did not start');
    if (inBrowser && getThreadsCount() !== threads) throw new Error(`tfjs has ${getThreadsCount()} threads`);
    return pinned('@tensorflow/tfjs-backend-wasm');
  },
  calls: {
    product({ operation }, inputs) {
      const [left, right] = inputs.map(({ values, shape }) => tf.tensor(values, shape));
      let result: tf.Tensor | undefined;
      return {
        run() {
          result?.dispose();
          result = tf.matMul(left, right, false, operation === 'linear');
        },
        result: () => result!.dataSync(),
      };
    },
  },
});
