/** What a language model needs beside attention: rotary embeddings, a gather by element, and sampling. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { categorical, compile, rotary, tensor, zeros, type Tensor } from '../../src/index.js';
import { assertClose, uniform } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { threefryBlock } from '../support/threefry.js';

const integers = (values) => tensor(values, { dtype: 'int32' });

onEachBackend('decoding', () => {
  it('rotary turns each pair by its position times its frequency', () => {
    const random = seeded(SEED);
    for (let trial = 0; trial < 20; trial++) {
      const [rows, depth, interleaved] = [random.integer(1, 5), 2 * random.integer(1, 20), random.pick([true, false])];
      const [dtype, tolerance] = random.pick([
        ['float64', 1e-12],
        ['float32', 2e-5],
        ['bfloat16', 5e-3],
      ] as const);
      const given = random.pick([undefined, uniform(random, [random.integer(0, depth / 2)], 0, 1)]);
      const speeds =
        given?.toFloat64Array() ?? Array.from({ length: depth / 2 }, (_, pair) => 500 ** ((-2 * pair) / depth));
      const starts = [random.integer(0, 50), random.integer(0, 50)];
      const x = uniform(random, [2, rows, depth]).to(dtype);
      const expected = x.toFloat64Array();
      for (let row = 0; row < 2 * rows; row++) {
        speeds.forEach((speed, pair) => {
          const [i, j] = (interleaved ? [2 * pair, 2 * pair + 1] : [pair, pair + speeds.length]).map(
            (at) => row * depth + at,
          );
          const [angle, a, b] = [(starts[Math.floor(row / rows)] + (row % rows)) * speed, expected[i], expected[j]];
          [expected[i], expected[j]] = [
            a * Math.cos(angle) - b * Math.sin(angle),
            a * Math.sin(angle) + b * Math.cos(angle),
          ];
        });
      }
      const actual = rotary(x, {
        at: integers(starts),
        interleaved,
        ...(given ? { frequencies: given } : { base: 500 }),
      });
      assert.equal(actual.dtype, dtype);
      assertClose(actual.to('float64'), tensor(expected, { shape: x.shape }), tolerance, `trial ${trial}`);
    }
  });

  it('gather takes an element for each index, which broadcast on the other axes', () => {
    const x = tensor([
      [1, 2, 3],
      [4, 5, 6],
    ]);
    assert.deepEqual(x.gather(integers([[2, 0]])).toArray(), [
      [3, 1],
      [6, 4],
    ]);
    assert.deepEqual(x.gather(integers([[1, 0, 1]]), { axis: 0 }).toArray(), [[4, 2, 6]]);
    assert.deepEqual(
      x
        .transpose()
        .gather(integers([[1], [0], [1]]))
        .toArray(),
      [[4], [2], [6]],
    );
    assert.deepEqual(
      x
        .slice(0, 1)
        .gather(integers([[2], [1]]))
        .toArray(),
      [[3], [2]],
    );
  });

  it('categorical follows its formula', () => {
    const logits = uniform(seeded(SEED), [50, 9]).to('float32');
    const expected = (logits.toArray() as number[][]).map((row, index) => {
      const noisy = row.map(
        (logit, at) =>
          logit - Math.log(-Math.log((threefryBlock([7, 0], [9 * index + at, 4 << 24])[0] >>> 8) / 2 ** 24)),
      );
      return noisy.indexOf(Math.max(...noisy));
    });
    assert.deepEqual(categorical(logits, { seed: 7 }).toArray(), expected);
    assert.deepEqual(compile((seed: Tensor) => categorical(logits, { seed }))(integers(7)).toArray(), expected);
  });

  it('categorical draws in proportion to the softmax, however large the logits', () => {
    const [count, logits] = [200_000, [0, -Infinity, 1, -4]];
    const drawn = categorical(
      tensor(logits)
        .add(2 ** 23 + 8)
        .broadcastTo([count, 4]),
      { seed: 1 },
    );
    const total = logits.reduce((sum, logit) => sum + Math.exp(logit), 0);
    zeros([4])
      .scatterAdd(drawn, 1)
      .toFloat64Array()
      .forEach((seen, at) => {
        const mean = (count * Math.exp(logits[at])) / total;
        assert.ok(Math.abs(seen - mean) <= 4 * Math.sqrt(mean), `${seen} of class ${at}, for ${mean}`);
      });
  });
});
