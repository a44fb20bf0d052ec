import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  compile,
  configure,
  fromBytes,
  fromCodes,
  linear,
  ones,
  prepare,
  quantize,
  randn,
  tensor,
  valueAndGrad,
  zeros,
} from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';
import { assertSame, guardedTensor, matrix, range, uniform } from './support/numbers.js';
import { asInt8, assertProduct } from './support/products.js';
import { ALL, fitting, randomQuantized, titleOf } from './support/schemes.js';

const WEIGHTS = [
  ...ALL.map((dtype) => [dtype, {}]),
  ['int8', { scale: 'tensor' }],
  ['int8', { blockSize: 20, zeroPoint: true }],
  ['int4', { blockSize: 64 }],
  ['binary', { bitOrder: 'big' }],
] as const;

/** Batch, depth and outputs: one row, a few and many, with tails on every axis. */
const SHAPES = [
  [1, 1, 1],
  [1, 545, 19],
  [2, 33, 5],
  [3, 63, 17],
  [5, 130, 3],
  [13, 67, 35],
  [33, 290, 9],
];

function linearTests() {
  for (const [dtype, options] of WEIGHTS) {
    for (const activations of [undefined, 'int8']) {
      it(`${titleOf(dtype, options)}, with ${activations ?? 'float'} activations`, () => {
        const random = seeded(1);
        for (const [batch, least, outputs] of SHAPES) {
          const depth = fitting(dtype, least);
          const { quantized, values } = randomQuantized(random, dtype, [outputs, depth], options);
          const inputs = matrix(batch, depth, (_, at) => uniform(random) * (1 + ((at >> 5) % 3)));
          const result = linear(guardedTensor(inputs), quantized, { activations });
          assert.deepEqual([result.dtype, result.shape], ['float32', [batch, outputs]]);
          assertProduct(result, activations ? asInt8(inputs) : inputs, values, `${batch}x${depth}x${outputs}`);
        }
      });
    }

    it(`${titleOf(dtype, options)}, prepared`, () => {
      const random = seeded(2);
      for (const [batch, least, outputs, activations] of [
        [1, 768, 33, 'int8'],
        [5, 545, 17, 'int8'],
        [1, 256, 70, undefined],
        [1, 768, 70, undefined],
        [5, 768, 3, undefined],
      ] as const) {
        const depth = fitting(dtype, least);
        const { quantized, values } = randomQuantized(random, dtype, [outputs, depth], options);
        const inputs = matrix(batch, depth, () => uniform(random));
        const result = linear(tensor(inputs), prepare(quantized), { activations });
        assert.deepEqual(result.toArray(), linear(tensor(inputs), quantized, { activations }).toArray());
        assertProduct(result, activations ? asInt8(inputs) : inputs, values, `${batch}x${depth}x${outputs}`);
      }
    });
  }

  it('sums the largest codes without saturating', () => {
    for (const [dtype, code] of [
      ['int8', -128],
      ['int8', 127],
      ['uint8', 255],
    ]) {
      const weight = fromCodes(
        tensor(
          matrix(3, 512, () => code),
          { dtype },
        ),
        { scales: tensor(1) },
      );
      const inputs = matrix(2, 512, (row) => (row ? 127 : -127));
      assertProduct(
        linear(tensor(inputs), weight, { activations: 'int8' }),
        inputs,
        matrix(3, 512, () => code),
        dtype,
      );
    }
    const block = Uint8Array.of(0x00, 0x3c, ...range(32).map(() => 0x80));
    const weight = fromBytes(block, { dtype: 'q8_0', shape: [1, 32] });
    assert.deepEqual(linear(ones([32]).mul(-127), weight, { activations: 'int8' }).toArray(), [32 * 127 * 128]);
    for (const [byte, level] of [
      [0x00, -127],
      [0xff, 113],
    ]) {
      const levels = fromBytes(new Uint8Array(18).fill(byte).fill(0, 0, 1).fill(0x3c, 1, 2), {
        dtype: 'iq4_nl',
        shape: [1, 32],
      });
      assert.deepEqual(linear(ones([32]).mul(-127), levels, { activations: 'int8' }).toArray(), [-32 * 127 * level]);
    }
  });

  it('takes a bias, an out, any rank and layout of input, and slices of weights', () => {
    const random = seeded(2);
    const { quantized, values } = randomQuantized(random, 'q4_0', [9, 64]);
    const inputs = matrix(6, 64, () => uniform(random));
    const [x, bias, out] = [tensor(inputs), range(9), zeros([2, 3, 9])];
    assert.equal(linear(x.reshape([2, 3, 64]), quantized, { bias: tensor(bias), out }), out);
    assertProduct(out, inputs, values, 'bias', bias);
    assert.deepEqual(linear(tensor(inputs[0]), quantized).shape, [9]);
    assert.deepEqual(linear(x.slice(0, 0), quantized).shape, [0, 9]);
    assert.deepEqual(linear(x, quantized.slice(0, 0)).shape, [6, 0]);
    assertProduct(linear(x.transpose().contiguous().transpose(), quantized), inputs, values, 'transposed');
    assertProduct(linear(x, quantized.slice(7, 0, { step: -3 })), inputs, [values[7], values[4], values[1]], 'sliced');
  });

  it('may write over its input', () => {
    const { quantized, values } = randomQuantized(seeded(3), 'q4_0', [64, 64]);
    const x = tensor(values.slice(0, 5));
    assertProduct(linear(x, quantized, { out: x }), values.slice(0, 5), values, 'in place');
  });

  it("rounds once to the input's float dtype, or to the one asked for", () => {
    const weight = quantize(
      tensor([
        [127, 1, 0],
        [-127, 100, 31],
      ]),
      'int8',
    );
    const x = tensor([[2, 3, 4]]);
    for (const [result, dtype, values] of [
      [linear(x.to('bfloat16'), weight), 'bfloat16', [256, 170]],
      [linear(x.to('bfloat16'), weight, { dtype: 'float32' }), 'float32', [257, 170]],
      [linear(x.to('int8'), weight), 'float32', [257, 170]],
    ]) {
      assert.deepEqual([result.dtype, result.toArray()], [dtype, [values]]);
    }
  });

  it('keeps a NaN or an infinity of the input in its own row', () => {
    const weight = quantize(ones([2, 32]).mul(-8), 'q4_0');
    const x = tensor(matrix(4, 32, (row, at) => (at === 9 ? [1, NaN, Infinity, 1][row] : 0)));
    for (const activations of [undefined, 'int8']) {
      const finite = linear(x, weight, { activations })
        .toArray()
        .map(([value]) => Number.isFinite(value));
      assert.deepEqual(finite, [true, false, false, true], activations);
    }
  });

  it('takes long rows and large batches', () => {
    const random = seeded(6);
    for (const [batch, depth, outputs] of [
      [1, 70_016, 3],
      [9, 20_032, 5],
      [1100, 64, 70],
    ]) {
      const { quantized, values } = randomQuantized(random, 'q4_0', [outputs, depth]);
      const inputs = matrix(batch, depth, () => uniform(random));
      assertProduct(linear(tensor(inputs), quantized), inputs, values, `${batch}x${depth}`);
      assertProduct(
        linear(tensor(inputs), quantized, { activations: 'int8' }),
        asInt8(inputs),
        values,
        `${batch}x${depth}, int8`,
      );
    }
  });

  it('quantises zero, tiny and huge activations as `quantize` does', () => {
    const weight = quantize(tensor(matrix(2, 32, (row, at) => (at === row ? 1 : 0))), 'int8', { scale: 1 });
    const inputs = [0, 1e-45, 1e-41, 1e-37, 1, 1e38].map((size) => matrix(1, 32, (_, at) => size / (1 + 2 * at))[0]);
    const expected = asInt8(inputs).flatMap((row) => row.slice(0, 2));
    assertSame(linear(tensor(inputs), weight, { activations: 'int8' }).toFloat32Array(), expected, 'products');
  });

  it('gives the same bits at any thread count', () => {
    for (const [dtype, batch, activations] of [
      ['q4_0', 1, 'int8'],
      ['q4_k', 33, 'int8'],
      ['int8', 1],
      ['q4_0', 33],
    ]) {
      const [x, weight] = [randn([batch, 1024], { seed: 1 }), quantize(randn([701, 1024], { seed: 2 }), dtype)];
      const [alone, together] = [1, 3].map((threads) => {
        configure({ threads });
        return linear(x, weight, { activations }).toFloat32Array();
      });
      assertSame(together, alone, dtype);
      const some = weight.slice(0, undefined, { step: 100 }).to('float32').toArray();
      const sampled = tensor(together, { shape: [batch, 701] }).slice(0, undefined, { axis: 1, step: 100 });
      assertProduct(sampled, activations ? asInt8(x.toArray()) : x.toArray(), some, dtype);
    }
  });

  it('compiles, with weights captured or passed, and reads them at each call', () => {
    const random = seeded(4);
    const inputs = matrix(3, 64, () => uniform(random));
    const [first, second, other] = ['q4_0', 'q4_0', 'int8'].map((dtype) => randomQuantized(random, dtype, [5, 64]));
    const passed = compile((x, { weight }) => linear(x.neg(), weight, { activations: 'int8' }).neg());
    for (const { quantized, values } of [first, second, other]) {
      assertProduct(passed(tensor(inputs), { weight: quantized }), asInt8(inputs), values, quantized.dtype);
    }
    const captured = compile((x) => linear(x, first.quantized));
    assertProduct(captured(tensor(inputs)), inputs, first.values, 'captured');
    first.quantized.codes.data.set(second.quantized.toBytes());
    assertProduct(captured(tensor(inputs)), inputs, second.values, 'changed');
  });

  it('passes gradients to the input and the bias, and none to the weights', () => {
    const random = seeded(5);
    for (const [dtype, activations, wrap] of [
      ['q4_0', undefined, (f) => f],
      ['uint8', 'int8', compile],
    ]) {
      const { quantized, values } = randomQuantized(random, dtype, [5, 64]);
      const [inputs, upstream] = [64, 5].map((columns) => matrix(3, columns, () => random.integer(-4, 4)));
      const factors = tensor(upstream);
      const loss = ({ x, bias, weight }) => linear(x, weight, { bias, activations }).mul(factors).sum();
      const [, gradients] = wrap(valueAndGrad(loss))({ x: tensor(inputs), bias: zeros([5]), weight: quantized });
      assertProduct(
        gradients.x,
        upstream,
        matrix(64, 5, (at, output) => values[output][at]),
        dtype,
      );
      assert.deepEqual(
        gradients.bias.toArray(),
        range(5).map((at) => upstream[0][at] + upstream[1][at] + upstream[2][at]),
      );
      assert.equal(gradients.weight, null);
    }
  });
}

onEachBackend('quantised linear', linearTests, { reducedFeatures: true });
