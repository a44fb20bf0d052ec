/** Run by ../newer-node.test.ts, on an engine with `Float16Array` and relaxed SIMD. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { times } from '../../src/core/numbers.js';
import {
  compile,
  configure,
  fromBytes,
  linear,
  quantize,
  randn,
  runtimeInfo,
  tensor,
  type Tensor,
} from '../../src/index.js';
import { assertClose } from '../../test/graph/support.js';
import { onEachBackend } from '../../test/support/backends.js';
import { seeded } from '../../test/support/random.js';

const over = ({ data, size }: Tensor) => new Float16Array(data.buffer, data.byteOffset, size);

onEachBackend('Float16Array', () => {
  it('is shared by tensor() and fromBytes(), from its byteOffset on', () => {
    const whole = Float16Array.of(9, 1.5, -2, 65504, 2 ** -24, 9);
    const part = whole.subarray(1, 5);
    for (const x of [tensor(part), fromBytes(part, { dtype: 'float16' })]) {
      assert.deepEqual([x.dtype, x.toArray()], ['float16', [...part]]);
      x.neg({ out: x });
      assert.deepEqual([...whole], [9, ...x.toArray(), 9]);
    }
    assert.deepEqual(tensor(part, { dtype: 'float32', shape: [2, 2] }).toArray(), [
      [1.5, -2],
      [65504, 2 ** -24],
    ]);
  });

  it("views a tensor's data: small, large or a slice", () => {
    const [small, large] = [5, 100_001].map((length) => randn([length], { seed: 1, dtype: 'float16' }));
    for (const x of [small, large, large.slice(3, 10)]) {
      over(x)[1] = 0.25;
      assert.equal(x.slice(1, 2).item(), 0.25);
      assert.deepEqual([...over(x)], x.toArray());
    }
  });

  it('rounds doubles as to() does', () => {
    const random = seeded(1);
    // Ties, and their near neighbours, from the subnormals to overflow.
    const values = Float64Array.from(
      { length: 50_000 },
      () => (random.integer(-4095, 4095) + random.pick([0, 1e-9, -1e-9])) * 2 ** random.integer(-27, 5),
    );
    assert.deepEqual([...over(tensor(values).to('float16'))], [...Float16Array.from(values)]);
  });
});

describe('Wasm with relaxed SIMD', () => {
  for (const [dtype, tolerance] of Object.entries({
    float64: 1e-13,
    float32: 1e-5,
    float16: 2 ** -10,
    bfloat16: 2 ** -7,
  })) {
    it(`multiplies ${dtype}`, () => {
      configure({ backend: 'wasm' });
      assert.deepEqual(runtimeInfo().features, ['relaxed-simd', 'relaxed-dot']);
      for (const [rows, depth, columns] of [
        [1, 67, 35],
        [3, 129, 9],
        [37, 301, 45],
      ]) {
        const [left, right] = [rows, columns].map((size, seed) => randn([size, depth], { seed, dtype }));
        const [a, b] = [left.toArray(), right.toArray()] as number[][][];
        const sums = a.map((row) => b.map((column) => row.reduce((sum, value, at) => sum + value * column[at], 0)));
        const expected = tensor(sums, { dtype });
        assertClose(linear(left, right), expected, tolerance);
        assertClose(compile(() => left.matmul(right.transpose().contiguous()).relu())(), expected.relu(), tolerance);
      }
    });
  }

  for (const scheme of ['q4_0', 'q5_1', 'int4', 'q8_0'] as const) {
    it(`multiplies ${scheme} by its dot products`, () => {
      configure({ backend: 'wasm' });
      const [random, weight] = [seeded(2), quantize(randn([21, 96], { seed: 1 }), scheme)];
      const columns = weight.to('float32').toArray() as number[][];
      for (const count of [1, 7]) {
        // Each block has a scale of 1, so rounding it to int8 changes nothing.
        const rows = times(count, () => times(96, (at) => (at % 32 === 5 ? -127 : random.integer(-127, 127))));
        const sums = rows.map((row) =>
          columns.map((column) => row.reduce((sum, value, at) => sum + value * column[at], 0)),
        );
        assertClose(linear(tensor(rows), weight, { activations: 'int8' }), tensor(sums), 1e-5);
      }
    });
  }
});
