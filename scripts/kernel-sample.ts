/** Work that generates kernels of every family, from the sources in the folder that it is given. `kernel-diff.js` runs it. */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const source = (path: string) => import(pathToFileURL(join(process.argv[2], 'src', path)).href);
const { attention, compile, linear, quantize, randn, search, valueAndGrad } = await source('index.ts');
const { conv2d, maxPool2d } = await source('nn/index.ts');

const values = (shape: number[], dtype = 'float32') => randn(shape, { seed: 1 }).to(dtype);

for (const dtype of ['float64', 'float32', 'float16', 'bfloat16', 'float8_e4m3fn', 'int8']) {
  const x = values([100, 256], dtype);
  for (const rows of [1, 8, 100]) {
    linear(x.slice(0, rows), x);
    x.slice(0, rows).matmul(values([256, 100], dtype));
  }
  compile(() => [
    x.add(x).gelu(),
    x.layerNorm(),
    x.softmax(),
    x.sum({ axis: 0 }),
    x.cumsum(),
    x.topk(3),
    x.take([1]),
  ])();
  x.transpose().contiguous();
  x.to('float4_e2m1fn', { rounding: 'stochastic', seed: 1 });
  for (const rows of [1, 100]) attention(x.slice(0, rows), x, x, { causal: true });
}

for (const scheme of ['int8', 'int4', 'binary', 'mxfp4', 'nvfp4', 'q8_0', 'q4_0', 'q4_k', 'q6_k', 'iq4_nl']) {
  const weight = quantize(values([100, 256]), scheme);
  weight.to('float32');
  for (const x of [values([1, 256]), values([20, 256])]) {
    for (const activations of [undefined, 'int8']) linear(x, weight, { activations });
    search(x, weight, { k: 3, metric: scheme === 'binary' ? 'hamming' : 'cosine' });
  }
}

valueAndGrad(([images, weight]) => maxPool2d(conv2d(images, weight), 2).sum())([
  values([2, 8, 8, 8]),
  values([8, 8, 3, 3]),
]);
