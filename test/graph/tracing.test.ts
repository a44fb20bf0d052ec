/** What is frozen, what is read at each call, and what is refused under `compile`. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import {
  allClose,
  bernoulli,
  compile,
  fromBytes,
  full,
  initWeights,
  rand,
  randn,
  tensor,
  zeros,
  type Tensor,
} from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';

/** A compiled function, and how often it has been traced. */
function counting(fn: (...args) => unknown) {
  const counted = { traces: 0, call: compile((...args) => (counted.traces++, fn(...args))) };
  return counted;
}

describe('tracing', () => {
  const x = tensor([1, 2, 3]);

  it('happens once for each signature, whatever the values and strides', () => {
    const double = counting((x) => x.mul(2));
    assert.deepEqual(
      [x, x.flip(), tensor(5).broadcastTo([3])].map((each) => double.call(each).toArray()),
      [
        [2, 4, 6],
        [6, 4, 2],
        [10, 10, 10],
      ],
    );
    assert.equal(double.traces, 1);
    for (const other of [x.to('float16'), x.reshape([3, 1]), x]) assert.equal(double.call(other).dtype, other.dtype);
    assert.equal(double.traces, 3);
  });

  it('tells apart arguments that are not tensors, and trees that differ', () => {
    const echo = counting((value) => value);
    const values = [
      0,
      -0,
      NaN,
      1,
      '1',
      1n,
      true,
      'true',
      null,
      undefined,
      'T',
      Symbol('a'),
      Symbol('a'),
      Symbol.for('a'),
      Math.sin,
      Math.cos,
    ];
    const trees = [
      [],
      {},
      new Map(),
      [1, 2],
      [[1], 2],
      [[1, 2]],
      { a: 1 },
      { b: 1 },
      new Map([['a', 1]]),
      ['1,2'],
      JSON.parse('{"__proto__": 1}'),
    ];
    for (const value of [...values, ...trees, ...values, ...trees]) assert.deepEqual(echo.call(value), value);
    assert.equal(echo.traces, values.length + trees.length);
  });

  it('does not take a tensor that is passed twice as one argument', () => {
    const sub = compile((a: Tensor, b: Tensor) => a.sub(b));
    assert.deepEqual(
      [sub(x, x).toArray(), sub(x, x.flip()).toArray()],
      [
        [0, 0, 0],
        [-2, 0, 2],
      ],
    );
  });

  it('reads captured tensors at each call, and freezes captured JavaScript values', () => {
    const values = Float32Array.of(1, 2, 3);
    let [weights, scale] = [tensor(values), 10];
    const fn = compile((x: Tensor) => x.add(weights.exp().log().round().flip().mul(scale)));
    assert.deepEqual(fn(x).toArray(), [31, 22, 13]);
    values[0] = 5;
    [weights, scale] = [zeros([3]), 0];
    assert.deepEqual(fn(x).toArray(), [31, 22, 53]);
  });

  it('reads memory at each call even where a tensor of it is a copy', () => {
    const values = Float32Array.of(1, 257);
    const misaligned = new DataView(new ArrayBuffer(9), 1);
    const fn = compile(() => [
      tensor(values, { dtype: 'bfloat16', shape: [2, 1] }).sub(1),
      tensor(values, { dtype: 'int16' }),
      fromBytes(misaligned, { dtype: 'int32', shape: [1, 2] }),
      fromBytes(misaligned, { dtype: 'int32' }).neg(),
    ]);
    const first = fn();
    values[0] = 5;
    misaligned.setInt32(4, 7, true);
    const arraysOf = (results: Tensor[]) => results.map((result) => result.toArray());
    assert.deepEqual(arraysOf(fn()), [[[4], [255]], [5, 257], [[0, 7]], [0, -7]]);
    assert.deepEqual(arraysOf(first), [[[0], [255]], [1, 257], [[0, 0]], [0, 0]]);
  });

  it('refuses to write in place', () => {
    const out = zeros([3]);
    const writes = [
      (y) => y.add(1, { out }),
      (y) => y.add(1, { out: y }),
      (y) => y.softmax({ out }),
      (y) => y.to('float32', { out }),
      (y) => y.fill(1),
      () => out.fill(1),
      () => randn([3], { seed: 1, out }),
    ];
    for (const write of writes) assert.throws(() => compile(write)(x), { code: 'TRACED_VALUE' }, `${write}`);
    assert.deepEqual(out.toArray(), [0, 0, 0]);
  });

  it('refuses to read a traced or captured value, but tells its dtype and shape', () => {
    const captured = tensor(1);
    const reads = ['item', 'toArray', 'toBytes', 'toFloat32Array', 'toFloat64Array', 'asPlain', 'toShared'].map(
      (name) => (y) => y[name](),
    );
    for (const read of [...reads, (y) => y.data, (y) => allClose(y, y)]) {
      assert.throws(() => compile(read)(tensor(1)), { code: 'TRACED_VALUE' }, `${read}`);
      assert.throws(() => compile(() => read(captured))(), { code: 'TRACED_VALUE' }, `${read}`);
      assert.throws(() => compile(() => read(x.sum()))(), { code: 'TRACED_VALUE' }, `${read}`);
    }
    assert.deepEqual(compile((y: Tensor) => [y.dtype, y.shape, y.size, y.byteLength])(x), ['float32', [3], 3, 12]);
    assert.match(compile((y: Tensor) => `${y}`)(x), /^Tensor float32 \[3\] .*no values yet/);
  });

  it('refuses a value that escaped', () => {
    const escaped: Tensor[] = [];
    compile((y: Tensor) => (escaped.push(y, y.add(1)), escaped[1]))(x);
    const uses = [
      (y) => y.toArray(),
      (y) => x.add(y),
      (y) => y.sum(),
      (y) => y.flip(),
      (y) => x.neg({ out: y }),
      compile((y) => y),
      (y) => compile(() => y)(),
      (y) => compile((z) => z.add(y))(x),
    ];
    for (const value of escaped)
      for (const use of uses) assert.throws(() => use(value), { code: 'TRACED_VALUE' }, `${use}`);
  });

  it('gives results that later calls leave alone', () => {
    const fn = compile((y: Tensor) => {
      const sums = y.reshape([3, 1]).add(y).cumsum();
      return [
        sums,
        sums.flip(),
        sums.neg().slice(1),
        sums.mul(2).transpose().reshape([-1]),
        sums.cumsum().bitcast('uint8'),
      ];
    });
    const first = fn(x);
    const before = first.map((result) => result.toArray());
    fn(x.mul(7));
    assert.deepEqual(
      first.map((result) => result.toArray()),
      before,
    );
  });

  it('gives a constant afresh at each call', () => {
    const initial = compile(() => [tensor([1, 2]), tensor([3, 4]).flip(), full([2], 5)]);
    for (const state of initial()) state.fill(0);
    assert.deepEqual(
      initial().map((state) => state.toArray()),
      [
        [1, 2],
        [4, 3],
        [5, 5],
      ],
    );
  });

  it('takes state in and out as arguments', () => {
    const step = counting(({ count, previous, current }) => ({
      count: count.add(1),
      previous: current,
      current: current.add(previous),
    }));
    let state = { count: tensor(0, { dtype: 'int32' }), previous: tensor(0), current: tensor(1) };
    for (let at = 0; at < 10; at++) state = step.call(state);
    assert.deepEqual([state.count.item(), state.previous.item(), state.current.item(), step.traces], [10, 55, 89, 1]);
  });

  it('refuses arguments whose contents it would miss a change in', () => {
    for (const opaque of [
      new (class {
        weights = x;
      })(),
      Int32Array.of(0),
      new Set([x]),
    ])
      assert.throws(() => compile((_) => _)({ opaque }), {
        code: 'INVALID_ARGUMENT',
        message: /^compile: the arguments/,
      });
  });

  it('refuses cyclic trees, asynchronous functions and other things than functions', () => {
    const cyclic: unknown[] = [];
    cyclic.push(cyclic, cyclic);
    assert.throws(() => compile((_) => _)(cyclic), { code: 'TOO_LARGE' });
    assert.throws(() => compile(() => cyclic)(), { code: 'TOO_LARGE' });
    assert.throws(() => compile(async (y) => y)(x), { code: 'INVALID_ARGUMENT' });
    assert.throws(() => compile(x), { code: 'INVALID_ARGUMENT' });
  });

  it('reports faults in the data at each call, and carries on', () => {
    const pick = compile((y: Tensor, at: Tensor) => y.mul(50).take(at).to('int8', { overflow: 'throw' }));
    const index = (at: number) => tensor(at, { dtype: 'int32' });
    assert.throws(() => pick(x, index(3)), { code: 'INDEX_OUT_OF_RANGE' });
    assert.throws(() => pick(x, index(2)), { code: 'OVERFLOW' });
    assert.throws(() => pick(x, tensor(0)), { code: 'INVALID_DTYPE' });
    assert.equal(pick(x, index(1)).item(), 100);
  });

  it('notices that a captured buffer has gone', () => {
    const values = Float32Array.of(1, 2, 3);
    const weights = tensor(values);
    const fn = compile((y: Tensor) => y.mul(weights));
    fn(x);
    structuredClone(values.buffer, { transfer: [values.buffer] });
    assert.throws(() => fn(x), { code: 'BUFFER_GONE' });
  });

  it('keeps the 64 most recently used signatures', () => {
    const scaled = counting((y, factor) => y.mul(factor));
    for (let factor = 1; factor <= 200; factor++)
      for (const each of [0, factor]) assert.equal(scaled.call(x, each).sum().item(), 6 * each);
    for (let factor = 138; factor <= 200; factor++) scaled.call(x, factor);
    assert.equal(scaled.traces, 201);
    scaled.call(x, 137);
    assert.equal(scaled.traces, 202);
  });
});

onEachBackend('noise under compile', () => {
  const shape = [5, 13];
  const x = full(shape, 1.003);
  const DRAWS: Record<string, (noise: { seed: number | Tensor; offset?: number }) => Tensor> = {
    randn: (noise) => randn(shape, noise),
    rand: (noise) => rand(shape, { ...noise, dtype: 'bfloat16' }),
    bernoulli: (noise) => bernoulli(shape, noise),
    initWeights: (noise) => initWeights(shape, { ...noise, scheme: 'he' }),
    dropout: (noise) => x.dropout(0.5, noise),
    'stochastic rounding': (noise) => x.mul(1).to('bfloat16', { ...noise, rounding: 'stochastic' }),
    'noise at the end of a product': (noise) => x.matmul(full([13, 13], 0.1)).dropout(0.5, noise),
    'noise at the start of a reduction': (noise) => full(shape, 1).dropout(0.5, noise).sum({ axis: 0 }),
  };

  for (const [name, draw] of Object.entries(DRAWS)) {
    it(`${name} takes its seed at run time, and draws what it does eagerly`, () => {
      const compiled = counting((seed) => draw({ seed, offset: 2 ** 32 - 9 }));
      const results = [1, 2, 2 ** 40].map((seed) => {
        const expected = draw({ seed, offset: 2 ** 32 - 9 }).toArray();
        assert.deepEqual(compiled.call(tensor(seed, { dtype: 'int64' })).toArray(), expected);
        return expected;
      });
      assert.equal(compiled.traces, 1);
      assert.equal(new Set(results.map(String)).size, 3);
      assert.deepEqual(
        [1, 2].map((seed) => compiled.call(seed).toArray()),
        results.slice(0, 2),
      );
      assert.throws(() => compiled.call(undefined), { code: 'INVALID_ARGUMENT' });
    });
  }

  it('takes seeds that are computed or captured', () => {
    const seed = tensor([4], { dtype: 'int32' });
    const draw = compile(() => randn([3], { seed: seed.mul(2).add(1) }));
    assert.deepEqual(draw().toArray(), randn([3], { seed: 9 }).toArray());
    seed.fill(5);
    assert.deepEqual(draw().toArray(), randn([3], { seed: 11 }).toArray());
  });
});
