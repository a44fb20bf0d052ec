import './webgpu.js';
import type { WebGPUBackend } from '@tensorflow/tfjs-backend-webgpu';
import '@tensorflow/tfjs-backend-webgpu';
import * as tf from '@tensorflow/tfjs-core';
import { pinned, serve, type Call, type Input } from '../contenders/serve.js';
import { BATCH } from './batches.js';

function batched(fn: (...args: tf.Tensor[]) => tf.Tensor, inputs: Input[]): Call {
  const resident = inputs.map(({ values, shape }) => tf.tensor(values, shape));
  const backend = tf.backend() as WebGPUBackend;
  let result: tf.Tensor | undefined;
  return {
    run() {
      for (let round = 0; round < BATCH; round++) {
        result?.dispose();
        result = tf.tidy(() => fn(...resident));
        // Only once its work is submitted does it use a buffer again.
        backend.endComputePassEncoder();
        backend.submitQueue();
      }
      return backend.queue.onSubmittedWorkDone();
    },
    result: () => result!.data(),
  };
}

const gelu = (x: tf.Tensor): tf.Tensor => tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1));

await serve({
  async configure() {
    if (!(await tf.setBackend('webgpu'))) throw new Error('the WebGPU backend of tfjs did not start');
    return pinned('@tensorflow/tfjs-backend-webgpu');
  },
  calls: {
    operation: (_, inputs) => batched((a, b) => gelu(tf.add(tf.mul(a, b), a)), inputs),
    product: ({ operation }, inputs) => batched((a, b) => tf.matMul(a, b, false, operation === 'linear'), inputs),
  },
});
