import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { fromBytes, quantize, randn, search, tensor, zeros, type Tensor } from '../../src/index.js';
import { encodeBinary, fromJson, parseLiteral, toJson, toLiteral } from '../../src/interop/vespa/index.js';
import { hexOf, refuses } from './support.js';

const hex = (values: Tensor, cell: string, options = {}) =>
  toJson(values, { type: `tensor<${cell}>(x[])`, format: 'hex', ...options }).values;

describe('bfloat16 cells', () => {
  const inputs = [0.1, 1.999, 3.4028234663852886e38, 1e39, NaN, -0, 0.9999999999, 0.2691408770292272];
  const values = tensor(inputs, { dtype: 'float64' });
  const type = `tensor<bfloat16>(x[${inputs.length}])`;

  for (const [rounding, bits] of [
    [undefined, '3DCD 4000 7F80 7F80 7FC0 8000 3F80 3E8A'],
    ['toward-zero', '3DCC 3FFF 7F7F 7F80 7FC0 8000 3F80 3E89'],
  ] as const) {
    it(rounding ? "get Vespa's own bits with toward-zero" : 'are rounded to nearest', () => {
      const expected = bits.replaceAll(' ', '');
      assert.equal(hex(values, 'bfloat16', { rounding }), expected);
      assert.equal(hexOf(encodeBinary(values, { type, rounding }).subarray(6)), expected);
      assert.equal(hex(fromJson(inputs, { type, rounding }).values, 'bfloat16'), expected);
      assert.equal(
        hex(parseLiteral(`[${inputs.join()}]`.replace(',0,', ',-0,'), { type, rounding }).values, 'bfloat16'),
        expected,
      );
    });
  }

  it('are written as exact decimals, which truncation leaves alone', () => {
    const options = { type: 'tensor<bfloat16>(x[1])' };
    assert.deepEqual(toJson(tensor([0.1]), options).values, [0.10009765625]);
    assert.equal(toLiteral(tensor([0.1]), options), 'tensor<bfloat16>(x[1]):[0.10009765625]');
  });

  it("take the rest of to's options", () => {
    const [x, options] = [randn([64], { seed: 1 }), { rounding: 'stochastic', seed: 2, offset: 3 }] as const;
    assert.equal(hex(x, 'bfloat16', options), hex(x.to('bfloat16', options), 'bfloat16'));
    assert.equal(hex(values.slice(3, 4), 'bfloat16', { overflow: 'saturate' }), '7F7F');
    refuses(() => hex(x, 'float', { rounding: 'truncate' }), 'INVALID_ARGUMENT', /^toJson: rounding/);
  });
});

describe('int8 cells', () => {
  it('refuse every value that Vespa would wrap or cut', () => {
    const type = 'tensor<int8>(x[2])';
    for (const value of [1.9, 0.7, 128, -129, 200, 2 ** 32, NaN, Infinity, -Infinity]) {
      const message = new RegExp(`: ${value} at index \\[1\\] does not fit an int8 cell`);
      const values = tensor([1, value], { dtype: 'float64' });
      for (const write of [encodeBinary, toJson, toLiteral])
        refuses(() => write(values, { type }), 'OVERFLOW', message);
      refuses(() => fromJson([1, value], { type }), 'OVERFLOW', message);
      refuses(() => parseLiteral(`[1,${value}]`, { type }), 'OVERFLOW', message);
    }
    refuses(() => hex(tensor(Uint8Array.of(200)), 'int8'), 'OVERFLOW', /bitcast\('int8'\)/);
  });

  it('take whole numbers of any dtype', () => {
    for (const dtype of ['float64', 'float16', 'int64', 'int16']) {
      assert.equal(hex(tensor([-128, 127, 0], { dtype }), 'int8'), '807F00');
    }
    assert.equal(hex(tensor([true, false]), 'int8'), '0100');
  });
});

describe('packed bits', () => {
  const x = tensor([0.5, -1, 0, 0, 0, 0, 0, 2, 3, 1]);

  it("are in Vespa's order, whichever order they were packed in", () => {
    for (const bitOrder of ['big', 'little'] as const) {
      assert.deepEqual(toJson(quantize(x, 'binary', { bitOrder }), { type: 'tensor<int8>(x[2])' }).values, [-127, -64]);
      const values = quantize(tensor([[1, 1, 0, 0, 0, 0, 0, 1]]), 'binary', { bitOrder });
      assert.deepEqual(toJson({ type: 'tensor<int8>(k{},x[1])', labels: [['a']], values }, { format: 'hex' }).blocks, {
        a: 'C1',
      });
    }
  });

  it('come back as cells that search takes for hamming', () => {
    const [query, corpus] = [
      fromJson('81C0', { type: 'tensor<int8>(x[2])' }),
      parseLiteral('tensor<int8>(k{},x[2]):{a:7EC0,b:8140}'),
    ];
    assert.deepEqual(search(query.values, corpus.values, { k: 2, metric: 'hamming' }).scores.toArray(), [1, 8]);
  });

  it('need int8 cells, one for each byte, and no scale is ever dropped', () => {
    refuses(() => toJson(quantize(x, 'binary'), { type: 'tensor<float>(x[2])' }), 'INVALID_DTYPE', /need int8/);
    refuses(() => toJson(quantize(x, 'binary'), { type: 'tensor<int8>(x[10])' }), 'INVALID_SHAPE', /not \[2\]/);
    refuses(() => toJson(quantize(x, 'int8'), { type: 'tensor<int8>(x[10])' }), 'INVALID_DTYPE', /scales/);
  });
});

describe('hex', () => {
  it('has the width of the cell type, whatever the dtype', () => {
    const x = tensor([1.2345600128173828]);
    assert.equal(hex(x, 'float'), '3F9E0610');
    assert.equal(hex(x, 'bfloat16'), '3F9E');
    assert.equal(hex(tensor([1, -2], { dtype: 'float16' }), 'bfloat16'), '3F80C000');
  });

  it('is read bare and under values', () => {
    for (const json of ['FF00118022FE', { values: 'FF00118022FE' }]) {
      assert.deepEqual(fromJson(json, { type: 'tensor<int8>(x[6])' }).values.toArray(), [-1, 0, 17, -128, 34, -2]);
    }
  });

  it('is read in another width only when told, and never as float16', () => {
    const type = 'tensor<bfloat16>(x[1])';
    refuses(() => fromJson('3F9E0610', { type }), 'INVALID_SHAPE', /not 8; if they are float, say so with hexCellType/);
    assert.equal(hex(fromJson('3F9E0610', { type, hexCellType: 'float' }).values, 'bfloat16'), '3F9E');
    refuses(() => fromJson('3F80', { type: 'tensor<bfloat16>(x[2])' }), 'INVALID_SHAPE', /takes 8 hex digits/);
    refuses(() => fromJson('3F8', { type }), 'INVALID_SHAPE', /not 3$/);
    refuses(() => fromJson('3C00', { type, hexCellType: 'float16' as never }), 'INVALID_DTYPE', /no cell type/);
  });

  it("keeps a NaN's bits beside blocks of numbers", () => {
    const read = fromJson({ a: [1], b: 'FF81', c: [2] }, { type: 'tensor<bfloat16>(k{},x[1])' });
    assert.deepEqual(toJson(read, { format: 'hex' }).blocks, { a: '3F80', b: 'FF81', c: '4000' });
  });
});

describe('what the writers are given', () => {
  const x = fromBytes(Int8Array.of(1, 2, 3, 4, 5, 6), { dtype: 'int8', shape: [2, 3] });

  it('follows the order of the type as it is written', () => {
    assert.equal(toLiteral(x, { type: 'tensor(y[2],x[3])' }), 'tensor(x[3],y[2]):[[1,4],[2,5],[3,6]]');
    const mixed = { type: 'tensor<int8>(z[2],b{},x[3],a{})', labels: [['p', 'q']], values: x.reshape([1, 2, 3]) };
    assert.equal(toLiteral(mixed, { format: 'hex' }), 'tensor<int8>(a{},b{},x[3],z[2]):{q:{p:010402050306}}');
  });

  it('may be strided, flat, or have more axes of size 1', () => {
    const type = 'tensor<int8>(x[3],y[2])';
    assert.equal(hexOf(encodeBinary(x.transpose(), { type }).subarray(-6)), '010402050306');
    for (const shape of [[6], [1, 3, 2]])
      assert.equal(toLiteral(x.reshape(shape), { type }), `${type}:[[1,2],[3,4],[5,6]]`);
    assert.equal(hex(x.reshape([6]).slice(2, 4), 'int8'), '0304');
  });

  it('may change its cell type, but not its dimensions', () => {
    const read = parseLiteral('tensor(k{}):{a:0.1}');
    assert.equal(toLiteral(read, { type: 'tensor<bfloat16>(k{})' }), 'tensor<bfloat16>(k{}):{a:0.10009765625}');
    refuses(() => toLiteral(read, { type: 'tensor(j{})' }), 'INVALID_ARGUMENT', /cannot become/);
  });

  it('is refused if anything is missing or of the wrong size', () => {
    refuses(() => toJson(x), 'INVALID_ARGUMENT', /the type must be/);
    refuses(() => toJson([1] as never, { type: 'tensor(x[1])' }), 'INVALID_ARGUMENT', /must be a Tensor/);
    refuses(() => toJson(x, { type: 'tensor(x[3],y[2])' }), 'INVALID_SHAPE', /shape \[3, 2\], not \[2, 3\]/);
    refuses(() => toJson(zeros([383]), { type: 'tensor(x[384])' }), 'INVALID_SHAPE', /\[384\], not \[383\]/);
    refuses(() => toJson(x, { type: 'tensor(x[6])', hex: true } as never), 'UNKNOWN_OPTION', /"hex"/);
    const type = 'tensor(k{},x[3])';
    refuses(() => toJson(x, { type }), 'INVALID_ARGUMENT', /labels of .* in the form \[k\]/);
    refuses(() => toJson({ type, labels: [['a']], values: x }), 'INVALID_SHAPE', /\[1, 3\], not \[2, 3\]/);
    for (const [second, message] of [
      [['a'], /come twice/],
      [[7], /not \[7\]/],
      [['b', 'c'], /not \["b", "c"\]/],
      [['\ud800'], /well-formed/],
    ] as const) {
      refuses(() => encodeBinary({ type, labels: [['a'], second as never], values: x }), 'INVALID_ARGUMENT', message);
    }
  });
});
