/** `update`, donated arguments, and the plans that run them. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Pool } from '../../src/backends/native/pool.js';
import { useBackend } from '../../src/backends/runtime.js';
import {
  attention,
  compile,
  compileAsync,
  full,
  prepare,
  linear,
  ones,
  quantize,
  tensor,
  valueAndGrad,
  zeros,
  type Tensor,
} from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { intercepted } from '../support/intercept.js';
import { seeded, SEED } from '../support/random.js';
import { sizeOf } from '../support/views.js';
import { randomProgram } from './programs.js';
import { assertClose, uniform, watch } from './support.js';

const position = (at: number) => tensor(at, { dtype: 'int32' });
const copyOf = (x: Tensor) => x.to(x.dtype);
const sharesMemory = (left: Tensor, right: Tensor) => left.data.buffer === right.data.buffer;

/** The same by index arithmetic. */
function updatedValues(x: Tensor, values: Tensor, axis: number, at: number) {
  const [inner, size, count] = [sizeOf(x.shape.slice(axis + 1)), x.shape[axis], values.shape[axis]];
  const written = values.toFloat64Array();
  return x.toFloat64Array().map((old, index) => {
    const [outer, place] = [Math.floor(index / inner / size), (Math.floor(index / inner) % size) - at];
    return place >= 0 && place < count ? written[(outer * count + place) * inner + (index % inner)] : old;
  });
}

onEachBackend('state', (backend) => {
  it('update writes a run of slices, eagerly, into out and compiled', () => {
    const random = seeded(SEED);
    for (let trial = 0; trial < 60; trial++) {
      const dtype = random.pick(['float32', 'bfloat16', 'int8', 'int4', 'float64']);
      const shape = Array.from({ length: random.integer(1, 4) }, () => random.integer(1, 9));
      const axis = random.integer(0, shape.length - 1);
      const count = random.integer(0, shape[axis]);
      const at = random.integer(0, shape[axis] - count);
      const [x, values] = [shape, shape.with(axis, count)].map((each) => uniform(random, each, -7, 7).to(dtype));
      const [before, expected] = [x.toFloat64Array(), updatedValues(x, values, axis, at)];
      const fn = (table: Tensor, place: Tensor) => table.update(values, { axis, at: place });
      const own = copyOf(x);
      for (const result of [
        x.update(values, { axis, at }),
        own.update(values, { axis, at, out: own }),
        compile(fn)(x, position(at)),
        compile(fn, { donate: [0] })(copyOf(x), position(at)),
      ])
        assert.deepEqual(result.toFloat64Array(), expected, `${dtype} [${shape}], ${count} at ${at} of axis ${axis}`);
      assert.deepEqual(x.toFloat64Array(), before);
    }
  });

  it('a donated cache is filled in place, by one trace', () => {
    let traces = 0;
    const append = compile(
      (cache: { keys: Tensor }, row: Tensor, at: Tensor) => {
        traces++;
        const keys = cache.keys.update(row, { axis: 1, at });
        return { keys, total: keys.sum() };
      },
      { donate: [0] },
    );
    const first = zeros([2, 4096, 8]);
    let keys = first;
    for (let at = 0; at < 5; at++) {
      const next = append({ keys }, ones([2, 1, 8]), position(at));
      assert.equal(next.total.item(), 16 * (at + 1));
      keys = next.keys;
    }
    assert.deepEqual([traces, sharesMemory(keys, first)], [1, true]);
  });

  it('a warm call names a position that is out of range, and writes nothing', () => {
    const append = compile((cache: Tensor, at: Tensor) => cache.update(ones([2]), { at }), { donate: [0] });
    const cache = append(zeros([4]), position(0));
    for (const at of [3, -1])
      assert.throws(() => append(cache, position(at)), {
        code: 'INDEX_OUT_OF_RANGE',
        message: `update: at must be from 0 to 2, not ${at}`,
      });
    assert.deepEqual(cache.toArray(), [1, 1, 0, 0]);
  });

  it('what reads the old state sees the old values', () => {
    const fn = (x: Tensor) => {
      const next = x.update(x.slice(0, 2).add(10), { at: 1 });
      return [next, x.mul(2), next.add(x)].map(copyOf);
    };
    const results = compile(fn, { donate: [0] })(tensor([1, 2, 3]));
    assert.deepEqual(
      results.map((each) => each.toArray()),
      [
        [1, 11, 12],
        [2, 4, 6],
        [2, 13, 15],
      ],
    );
    const transposed = compile((x: Tensor) => x.add(x.transpose()), { donate: [0] });
    assert.deepEqual([...transposed(tensor([1, 2, 3, 4], { shape: [2, 2] })).toFloat64Array()], [2, 5, 5, 8]);
  });

  it('memory that another argument or a capture shows is left alone', () => {
    const x = tensor([1, 2, 3]);
    const step = compile((state: Tensor, other: Tensor) => state.add(other), { donate: [0] });
    assert.deepEqual(step(x, x).toArray(), [2, 4, 6]);
    assert.deepEqual(compile((state: Tensor) => state.add(x), { donate: [0] })(x).toArray(), [2, 4, 6]);
    assert.deepEqual(x.toArray(), [1, 2, 3]);
  });

  it('donating changes no bit of a random program', () => {
    for (let seed = 100 * SEED; seed < 100 * SEED + 40; seed++) {
      const random = seeded(seed);
      const shape = random.pick([[19], [4, 4], [2, 3, 5]]);
      const inputs = [shape, shape, shape.slice(1)].map((each) => uniform(random, each).to('float32'));
      const program = randomProgram(seed, random.integer(1, 10));
      const bytes = (results: Tensor[]) => results.map((each) => each.toBytes());
      assert.deepEqual(
        bytes(compile(program, { donate: [0, 1] })(...inputs.map(copyOf))),
        bytes(compile(program)(...inputs)),
        `seed ${seed}`,
      );
    }
  });

  it('results that replace several tensors take one pass, and keep their places', () => {
    const rule = ([weight, mean, square]: Tensor[], gradient: Tensor) => {
      const [first, second] = [mean.mulAdd(0.9, gradient), square.mulAdd(0.99, gradient.mul(gradient))];
      return [weight.sub(first.div(second.sqrt())), first, second];
    };
    const [gradient, ...state] = [1, 2, 3, 4].map((seed) => uniform(seeded(seed), [70, 70], 1, 2).to('float32'));
    const expected = rule(state, gradient);
    let results;
    assert.equal(watch(backend, () => (results = compile(rule, { donate: [0] })(state, gradient))).jobs.length, 1);
    results.forEach((result, at) => {
      assert.ok(sharesMemory(result, state[at]));
      assertClose(result, expected[at], 1e-6);
    });
  });

  it('async calls give the same bits, may overlap, and let timers run', async () => {
    const weight = uniform(seeded(SEED), [256, 256], -0.1, 0.1).to('float32');
    const fn = (x: Tensor, ids: Tensor) =>
      Array.from({ length: 150 }).reduce<Tensor>((y) => linear(y, weight).tanh(), x.take(ids));
    const [slow, ids] = [compileAsync(fn), tensor(Int32Array.from({ length: 256 }, (_, at) => at))];
    await slow(weight, ids);
    let ticks = 0;
    const timer = setInterval(() => ticks++, 1);
    const inputs = [weight, weight.neg()];
    const [bad, ...results] = await Promise.allSettled([slow(weight, ids.add(1)), ...inputs.map((x) => slow(x, ids))]);
    clearInterval(timer);
    assert.equal(bad.reason.code, 'INDEX_OUT_OF_RANGE');
    assert.deepEqual(
      results.map(({ value }) => value.toBytes()),
      inputs.map((x) => compile(fn)(x, ids).toBytes()),
    );
    assert.ok(ticks > 4, `${ticks} ticks`);
  });

  it('an async call survives the transfer of its argument: it fails, or has a copy', async () => {
    const slow = compileAsync((x: Tensor) => Array.from({ length: 50 }).reduce<Tensor>((y) => y.add(x).flip(), x));
    for (const size of [1 << 20, 5 << 20]) {
      const gone = ones([size]);
      const pending = slow(gone);
      setImmediate(() => structuredClone(gone.data.buffer, { transfer: [gone.data.buffer as ArrayBuffer] }));
      if (backend.linkAsync && size === 1 << 20)
        assert.deepEqual((await pending).toBytes(), full([size], 51).toBytes());
      else await assert.rejects(pending, { code: 'BUFFER_GONE' });
    }
  });

  it('async calls update donated state, read captured tensors afresh, and take any alignment', async () => {
    const bytes = tensor(Int8Array.from({ length: 300 }, (_, at) => at % 7));
    const [row, captured] = [bytes.slice(3, 8), bytes.slice(201, 206)];
    const write = compileAsync((cache: Tensor, x: Tensor, at: Tensor) => cache.update(x.add(captured), { at }), {
      donate: [0],
    });
    const whole = zeros([13], { dtype: 'int8' });
    const first = await write(whole.slice(1, 12), row, position(0));
    captured.fill(10);
    assert.ok(sharesMemory(await write(first, row, position(6)), whole));
    assert.deepEqual(whole.toArray(), [0, 8, 10, 5, 7, 2, 0, 13, 14, 15, 16, 10, 0]);
  });

  if (backend.linkAsync) {
    it('one long kernel leaves the event loop free, and ordinary calls go on beside it', async () => {
      const weight = prepare(full([4096, 2048], 0.5));
      const product = compileAsync((x: Tensor) => linear(x, weight));
      const x = ones([512, 2048]);
      await product(x);
      let [turns, isDone] = [0, false];
      const pending = product(x).finally(() => (isDone = true));
      for (; !isDone; turns++) {
        assert.equal(
          ones([1 << 16])
            .sum()
            .item(),
          1 << 16,
        );
        await new Promise(setImmediate);
      }
      assert.ok(turns > 3, `${turns} turns`);
      assert.ok((await pending).eq(1024).all().item());
    });

    it('a loop of brief calls gives the event loop its turns', async () => {
      const next = compileAsync((x: Tensor) => x.add(1));
      let x = zeros([4]);
      for (let call = 0; call < 50; call++) {
        let hasTurned = false;
        setImmediate(() => (hasTurned = true));
        x = await next(x);
        x = await next(x);
        assert.ok(hasTurned, `call ${call}`);
      }
      assert.deepEqual(x.toArray(), [100, 100, 100, 100]);
    });

    it('calls that were brief for a short length, or for a bad index, keep no later one on the event loop', async (t) => {
      const x = ones([1, 8, 16]);
      const attend = compileAsync((length: Tensor) => attention(x, x, x, { length }));
      const pick = compileAsync((ids: Tensor) => x.take(ids).neg());
      const elsewhere = t.mock.method(Pool.prototype, 'runListAsync');
      for (const [call, brief, long] of [
        [attend, position(1), position(8)],
        [pick, tensor(Int32Array.of(7)), tensor(Int32Array.of(0))],
      ] as const) {
        for (let round = 0; round < 20; round++) await Promise.allSettled([call(brief)]);
        elsewhere.mock.resetCalls();
        await call(long);
        assert.equal(elsewhere.mock.callCount(), 1);
      }
    });
  }

  it('packed rows are replaced by the bytes that quantising them gives', () => {
    const rows = uniform(seeded(SEED), [3, 64]).to('float32');
    const append = compile((cache, row: Tensor, at: Tensor) => cache.update(row, { at }), { donate: [0] });
    let cache = quantize(zeros([3, 64]), 'q8_0');
    for (let at = 0; at < 3; at++) cache = append(cache, rows.slice(at, at + 1), position(at));
    assert.deepEqual(cache.toBytes(), quantize(rows, 'q8_0').toBytes());
  });

  it('the gradient of update goes to whichever value was kept', () => {
    const [, gradients] = valueAndGrad(([x, values]: Tensor[]) =>
      x
        .update(values, { at: 1 })
        .mul(tensor([1, 2, 3, 4]))
        .sum(),
    )([zeros([4]), zeros([2])]);
    assert.deepEqual(
      gradients.map((each) => each.toArray()),
      [
        [1, 0, 0, 4],
        [2, 3],
      ],
    );
  });

  it('valueAndGrad of a compiled function is traced once, and fused', () => {
    let traces = 0;
    const fn = (x: Tensor) => (traces++, x.mul(x).add(1).tanh().sum());
    const [compiled, x] = [compile(fn), tensor([0.5, -1])];
    const jobsOf = (call: (x: Tensor) => unknown) => watch(backend, () => call(x)).jobs.length;
    const fused = [1, 2].map(() => jobsOf(valueAndGrad(compiled)));
    assert.equal(traces, 1);
    assert.deepEqual(fused, Array(2).fill(jobsOf(compile(valueAndGrad(fn)))));
    assertClose(valueAndGrad(compiled)(x)[1], valueAndGrad(fn)(x)[1], 1e-6);
  });

  it('a warm call on new arguments enters the backend once', (t) => {
    let entries = 0;
    const link = (...args) => {
      const linked = backend.link(...args);
      return (bindings) => (first, end) => (entries++, linked(bindings)(first, end));
    };
    const run = t.mock.fn((job, threads) => backend.run(job, threads));
    useBackend({ ...intercepted(backend, run), link });
    t.after(() => useBackend(backend));
    const fn = (table: Tensor, ids: Tensor, weight: Tensor) =>
      linear(linear(table.take(ids), weight).gelu().layerNorm(), weight).softmax();
    const compiled = compile(fn);
    const random = seeded(SEED);
    for (const id of [1, 5]) {
      const [table, weight] = [0, 1].map(() => uniform(random, [32, 32]).to('float32'));
      const args = [table, tensor([id, 2], { dtype: 'int32' }), weight] as const;
      const expected = fn(...args);
      entries = 0;
      run.mock.resetCalls();
      const actual = compiled(...args);
      assert.deepEqual([entries, run.mock.callCount()], [1, 0]);
      assertClose(actual, expected, 1e-4);
    }
  });
});

it('donate takes the places of arguments', () => {
  for (const donate of [1, [-1], ['0']])
    assert.throws(() => compile((x) => x, { donate }), { code: 'INVALID_ARGUMENT' });
  assert.throws(() => compile((x) => x, { donate: [1] })(ones([1])), /a call with 1 arguments/);
});
