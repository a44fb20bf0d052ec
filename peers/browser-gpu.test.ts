/** The built package on Chromium's own WebGPU, against its CPU results in the same page. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { buildSync } from 'esbuild';
import { launchChromium } from '../scripts/chromium.js';
import { ROOT } from '../scripts/setup.js';
import { callInPage, callInWorker, openSite } from './support/pages.js';

const contents = `import { attention, linear, quantize, randn, search, valueAndGrad } from './dist/index.js';
  import { openGpu } from './dist/gpu/index.js';
  const [x, w] = [randn([20, 64], { seed: 1 }), randn([33, 64], { seed: 2 })];
  const EXACT = {
    float16: (x) => x.mul(2 ** -16).to('float16', { rounding: 'up' }),
    float6: (x) => x.to('float6_e3m2fn', { rounding: 'stochastic', seed: 3 }),
    q4_0: (x) => quantize(x, 'q4_0'),
    int8: (x) => quantize(x, 'int8'),
    search: (x, w) => search(x.slice(0, 1), quantize(w, 'binary')).indices,
  };
  const CLOSE = {
    product: (x, w) => linear(x.to('float16'), w.to('float16'), { dtype: 'float32' }).tanh(),
    packed: (x, w) => linear(x.slice(0, 1), quantize(w, 'q4_0')).mul(0.1),
    gradient: (x, w) => valueAndGrad((own) => attention(own, w, w).layerNorm().gelu().mean())(x)[1].mul(x.size / 10),
  };
  export async function differing() {
    const gpu = await openGpu();
    const resident = gpu.upload(w);
    const names = [];
    for (const [name, fn] of Object.entries({ ...EXACT, ...CLOSE })) {
      const [actual, expected] = [await gpu.compile(fn)(x, resident).read(), fn(x, w)];
      const same = name in EXACT ? \`\${actual.toBytes()}\` === \`\${expected.toBytes()}\` : actual.sub(expected).abs().max().item() < 1e-4;
      if (!same) names.push(name);
    }
    gpu.close();
    return names;
  }
  export const failure = () => openGpu().then(() => 'none', ({ code }) => code);`;
const [{ text }] = buildSync({
  stdin: { contents, resolveDir: ROOT },
  bundle: true,
  format: 'esm',
  write: false,
  logLevel: 'error',
}).outputFiles;

for (const [title, flags, call, name, expected] of [
  [
    "gives the CPU's results in a Worker, on SwiftShader",
    ['--enable-unsafe-webgpu', '--use-webgpu-adapter=swiftshader'],
    callInWorker,
    'differing',
    [],
  ],
  [
    'rejects where the browser has no adapter',
    ['--disable-gpu', '--disable-software-rasterizer'],
    callInPage,
    'failure',
    'BACKEND_UNAVAILABLE',
  ],
] as const) {
  it(title, async (t) => {
    const browser = await launchChromium(flags);
    t.after(() => browser.close());
    assert.deepEqual(await call(await openSite(browser, { '/main.js': text }), '/main.js', name), expected);
  });
}
