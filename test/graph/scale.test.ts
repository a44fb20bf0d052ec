/** Large graphs and long loops. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { describe, it } from 'node:test';
import { compile, stack, tensor, valueAndGrad, type Tensor } from '../../src/index.js';
import { availableBackends } from '../support/backends.js';

describe('a graph of tens of thousands of nodes', () => {
  const COUNT = 5000;
  const x = tensor([1, 2], { dtype: 'float64' });

  it('may be deep, with every activation kept for the backward pass', () => {
    const deep = (start: Tensor) => {
      let y = start;
      for (let layer = 0; layer < COUNT; layer++) y = y.flip().add(1).abs();
      return y.mul(y).sum();
    };
    assert.deepEqual(compile(valueAndGrad(deep))(x)[1].toArray(), [2 * (COUNT + 1), 2 * (COUNT + 2)]);
  });

  it('may be wide, with one value used by all', () => {
    const wide = (start: Tensor) => {
      const shared = start.mul(start);
      return stack(Array.from({ length: COUNT }, (_, at) => shared.mul(at))).sum();
    };
    assert.deepEqual(compile(valueAndGrad(wide))(x)[1].toArray(), [COUNT * (COUNT - 1), 2 * COUNT * (COUNT - 1)]);
  });

  it('may use each value twice, so that it has 2^1000 paths', () => {
    const doubling = (start: Tensor) =>
      Array.from({ length: 1000 })
        .reduce((y: Tensor) => y.add(y), start)
        .sum();
    assert.deepEqual(compile(valueAndGrad(doubling))(x)[1].toArray(), [2 ** 1000, 2 ** 1000]);
  });
});

/** The peak resident memory of a new process, in MB, after a fifth of 10,000 calls and after all of them. */
function peaksOf(backend: string, setup: string, call: string) {
  const script = `import * as d from '${new URL('../../dist/index.js', import.meta.url)}';
    const x = d.ones([128, 128]); ${setup};
    for (let n = 1; n <= 10000; n++) { ${call}; if (n === 2000 || n === 10000) console.log(process.resourceUsage().maxRSS / 1024); }`;
  const env = { ...process.env, DEMITENSOR_BACKEND: backend, DEMITENSOR_THREADS: '1' };
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], { env, encoding: 'utf8' })
    .trim()
    .split('\n')
    .map(Number);
}

describe('resident memory over 10,000 allocating calls in a synchronous loop', () => {
  const backends = availableBackends('resident memory').map(({ name }) => name);
  // Each call makes at least 64 KB, so keeping the results would take 500 MB more.
  const LOOPS = [
    ...[...new Set([backends[0], 'wasm'])].map((backend) => ['an eager operation', backend, '', 'x.add(n)']),
    ['a compiled gradient', backends[0], 'const f = d.compile(d.valueAndGrad((x) => x.mul(x).sum()))', 'f(x)'],
    [
      'a new signature at each call',
      backends[0],
      'const f = d.compile((x, n) => x.add(d.tensor(new Float32Array(x.size), { shape: x.shape })).add(n))',
      'f(x, n)',
    ],
    [
      'training on new batches',
      backends[0],
      `const nn = await import('${new URL('../../dist/nn/index.js', import.meta.url)}');
      const model = nn.layers.linear('only', 128, 8);
      const loss = (batch, context) => model.apply(batch.x, context).sigmoid().mean();
      const trainer = new nn.Trainer({ ...model.init({ seed: 1 }), loss, optimizer: nn.adamW({ rate: 1e-4 }), dtype: 'bfloat16', seed: 1 });
      const batchAt = nn.batches({ x }, { size: 128, seed: 1 })`,
      'trainer.step(batchAt(n))',
    ],
  ];
  for (const [name, backend, setup, call] of LOOPS) {
    it(`stays flat for ${name} on ${backend}`, () => {
      const [early, late] = peaksOf(backend, setup, call);
      assert.ok(late < early + 100, `${early} MB, then ${late} MB`);
    });
  }
});
