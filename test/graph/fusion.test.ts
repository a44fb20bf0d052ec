/** What compiled functions ask of the backend, and where they round. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, linear, randn, tensor, valueAndGrad, where, type Tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';
import { assertClose, uniform, watch } from './support.js';

type Fn = (...inputs: Tensor[]) => Tensor;

const FUSED: [name: string, jobs: number, fn: Fn][] = [
  ['a chain', 1, (a, b) => a.mul(b).add(a).gelu()],
  ['a chain that forks and joins', 1, (a, b) => [a.mul(b).exp()].map((y) => where(y.gt(1), y.sqrt(), y.mul(y)))[0]],
  ['a chain with conversions and noise', 1, (a, b) => a.to('bfloat16').to('float32').add(b).dropout(0.5, { seed: 1 })],
  ['a chain over views of its arguments', 1, (a, b) => a.flip().add(b.slice(0, 1)).tanh()],
  ['the end of a product', 1, (a, b) => a.matmul(b).mul(0.1).add(a).relu()],
  [
    'the end of linear',
    1,
    (a, b) =>
      linear(a, b, { bias: a.slice(0, 1).reshape([-1]) })
        .gelu()
        .add(b),
  ],
  ['the start of a sum', 1, (a, b) => a.sub(b).abs().sum()],
  ['the start of a mean along columns', 1, (a, b) => a.mul(b).exp().mean({ axis: 0 })],
  ['softmax, with what is before and after it', 1, (a, b) => a.mul(0.5).add(b).softmax().mul(b)],
  ['layer norm after a residual', 1, (a, b) => a.add(b).layerNorm().gelu()],
  ['two layers', 2, (a, b) => linear(linear(a, b).mul(0.1).gelu(), b).add(a)],
  ['a function with unused work', 1, (a, b) => (a.matmul(b).exp(), a.add(b))],
  ['a function that calls a compiled one', 1, (a, b) => compile((x: Tensor) => x.exp())(a.mul(b)).add(a)],
  ['the gradient of a chain', 1, (a, b) => valueAndGrad((x: Tensor) => x.mul(b).tanh().sum())(a)[1]],
];

onEachBackend('compile', (backend) => {
  const random = seeded(1);
  const small = [0, 1].map(() => uniform(random, [24, 24]).to('float32'));

  for (const [name, jobs, fn] of FUSED) {
    it(`runs ${name} in ${jobs === 1 ? 'one job' : `${jobs} jobs`}`, () => {
      assert.equal(watch(backend, () => compile(fn)(...small)).jobs.length, jobs);
      assert.ok(watch(backend, () => fn(...small)).jobs.length > jobs);
      assertClose(compile(fn)(...small), fn(...small), 1e-5);
    });
  }

  it('does not repeat the work on a small operand for each element that it broadcasts to', () => {
    assert.equal(watch(backend, () => compile((a, b) => a.add(b.slice(0, 1).exp()))(...small)).jobs.length, 2);
  });

  it('rounds at every explicit to(), wherever it is fused', () => {
    const thirds = tensor([[1, 2, 4]]);
    const identity = tensor([
      [1, 0, 0],
      [0, 1, 0],
      [0, 0, 1],
    ]);
    // The nearest values to 100/3.
    const nearest = { float16: 33.34375, bfloat16: 33.25, float8_e4m3fn: 32, int8: 33 };
    for (const [dtype, third] of Object.entries(nearest)) {
      const rounded = (x: Tensor) => x.mul(100).div(3).to(dtype).to('float32');
      const first = thirds.slice(0, 1, { axis: 1 });
      const places: Record<string, () => Tensor> = {
        chain: () => rounded(first).mul(1),
        'start of a sum': () =>
          rounded(first.broadcastTo([2, 1]))
            .sum()
            .div(2),
        'end of a sum': () => rounded(thirds.sum({ keepDims: true }).div(7)),
        'end of a product': () => rounded(thirds.matmul(identity)).slice(0, 1, { axis: 1 }),
      };
      for (const [place, fn] of Object.entries(places)) assert.equal(compile(fn)().item(), third, `${dtype}, ${place}`);
    }
  });

  it('keeps a 16-bit intermediate in float32, unless to() names its own dtype', () => {
    const x = tensor([256], { dtype: 'bfloat16' });
    assert.equal(compile((x: Tensor) => x.add(1).sub(256))(x).item(), 1);
    assert.equal(compile((x: Tensor) => x.add(1).to('bfloat16').sub(256))(x).item(), 0);
    const [left, right] = [[[256, 1]], [[1], [1]]].map((values) => tensor(values, { dtype: 'bfloat16' }));
    assert.equal(compile(() => left.matmul(right).to('bfloat16').sub(256))().item(), 0);
    assert.equal(compile(() => left.matmul(right, { dtype: 'bfloat16' }).sub(256))().item(), 0);
  });

  it('wraps every integer intermediate', () => {
    const x = tensor([100, -128, 7], { dtype: 'int8' });
    assert.deepEqual(compile((x: Tensor) => x.add(100).to('int32').mul(2))(x).toArray(), [-112, -56, 214]);
    assert.equal(compile((x: Tensor) => x.mul(2).sum())(x).item(), -42n);
    assert.deepEqual(compile((x: Tensor) => x.to('int4').add(1).lt(0))(x).toArray(), [true, true, true]);
  });

  it('fuses a chain of more operands than a kernel takes', () => {
    const operands = Array.from({ length: 200 }, (_, at) => tensor([at, 2 * at]));
    const total = compile((xs: Tensor[]) => xs.reduce((sum, x) => sum.mulAdd(tensor(1), x)));
    assert.deepEqual(total(operands).toArray(), [19900, 39800]);
    assert.equal(watch(backend, () => total(operands)).jobs.length, 5);
  });

  const SIDE = 128;
  const BYTES = 4 * SIDE * SIDE;
  const large = [0, 1].map(() => uniform(random, [SIDE, SIDE], -0.1, 0.1).to('float32'));
  /** In matrices. Buffers carry a little slack for alignment. */
  const allocatedBy = (body: () => unknown) => watch(backend, body).buffers.map((bytes) => Math.floor(bytes / BYTES));
  const layers = (count: number) => (x: Tensor, w: Tensor) => {
    for (let layer = 0; layer < count; layer++) x = linear(x, w).gelu().layerNorm();
    return x;
  };

  it('allocates only its results once it is warm', () => {
    const functions: [results: number, fn: (...inputs: Tensor[]) => unknown][] = [
      [1, layers(3)],
      [1, (a, b) => a.matmul(b).transpose().reshape([-1])],
      [
        1,
        (a, b) =>
          a
            .transpose()
            .reshape([-1])
            .cumsum()
            .add(b.reshape([-1])),
      ],
      [2, (a, b) => valueAndGrad(([x, w]: Tensor[]) => layers(3)(x, w).sin().mean())([a, b])],
    ];
    for (const [results, fn] of functions) {
      const compiled = compile(fn);
      for (let call = 0; call < 3; call++) allocatedBy(() => compiled(...large));
      assert.deepEqual(
        allocatedBy(() => compiled(...large)),
        Array(results).fill(1),
        `${fn}`,
      );
    }
  });

  it('replays steps on new arguments, changed captures and another workspace', () => {
    const weight = randn([40, 40], { seed: 1 });
    const fn = (x: Tensor) => {
      const hidden = linear(linear(x, weight).gelu(), weight.transpose().contiguous()).softmax();
      return [linear(hidden, weight), hidden.exp().reshape([-1]), linear(weight, weight).sum()];
    };
    const compiled = compile(fn);
    const calls = [3, 3, 3, 200, 3, 200, 200, 3].map((rows, seed) => {
      const x = randn([rows, 40], { seed });
      randn(weight.shape, { seed, std: 0.2, out: weight });
      return [compiled(x), fn(x)];
    });
    for (const [actual, expected] of calls) actual.forEach((result, at) => assertClose(result, expected[at], 1e-4));
  });

  it('notices that a captured buffer has gone, in a step that it replays', () => {
    const values = new Float32Array(64).fill(1);
    const weight = tensor(values, { shape: [8, 8] });
    const compiled = compile((x: Tensor) => linear(weight, weight).sum({ axis: 0 }).add(x));
    for (let call = 0; call < 4; call++) assert.equal(compiled(tensor(call)).max().item(), 64 + call);
    structuredClone(values.buffer, { transfer: [values.buffer] });
    assert.throws(() => compiled(tensor(0)), { code: 'BUFFER_GONE' });
  });

  it('reuses the memory of dead intermediates', () => {
    for (let call = 0; call < 3; call++) compile(layers(2))(...large);
    assert.deepEqual(
      allocatedBy(() => compile(layers(20))(...large)),
      [2, 1],
    );
    assertClose(compile(layers(4))(...large), layers(4)(...large), 1e-4);
  });
});
