import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { tensor, zeros } from '../../src/index.js';
import { fromJson, parseLiteral, toJson, toLiteral } from '../../src/interop/vespa/index.js';
import { hexOf, plain, refuses } from './support.js';

type Expected = [type: string, labels: string[][], values: unknown];
const expected = ([type, labels, values]: Expected) => ({ type, labels, values });

// prettier-ignore
const EXAMPLES: Record<string, Expected> = {
  scalar: ['tensor()', [], 42],
  dense: ['tensor<int8>(x[2],y[3])', [], [[1, 2, 3], [4, 0, -1]]],
  sparse: ['tensor<float>(k{})', [['a'], ['b c']], [1, 2.5]],
  sparse2: ['tensor(j{},k{})', [['p', 'q'], ['p', 'r']], [1, 2]],
  mixed: ['tensor<bfloat16>(k{},x[2])', [['a'], ['b']], [[1, -2], [0, 3]]],
  mixed2: ['tensor<int8>(a{},b[2],c{})', [['p', 'q'], ['p', 'r']], [[1, 2], [0, -1]]],
};
const example = (name: string) => {
  const [type, labels, values] = EXAMPLES[name];
  return { type, labels, values: tensor(values as number) };
};

describe('types', () => {
  it('come back sorted by character code, without spaces or <double>', () => {
    const type = ' tensor < double > ( d2 { } , d10{},\n a [ 2 ], B{} ) ';
    assert.equal(fromJson({}, { type }).type, 'tensor(B{},a[2],d10{},d2{})');
    assert.equal(fromJson([42], { type: 'double' }).type, 'tensor()');
  });

  it('list the legal cell types', () => {
    for (const cell of ['float16', 'uint8', 'Float', '', '1']) {
      const action = () => toJson(tensor([1]), { type: `tensor<${cell}>(x[1])` });
      refuses(action, 'INVALID_DTYPE', /the legal ones are double, float, bfloat16, int8$/);
    }
  });

  it('are refused when malformed', () => {
    for (const type of [
      '',
      'tensor',
      'tensor(x)',
      'tensor(x[2],)',
      'tensor(x[-1])',
      'tensor(x[1 0])',
      'tensor(a b{})',
    ].concat(['tensor(é{})', 'tensor({})', 'tensor(x{},x[2])', 'tensor(x{})x'])) {
      refuses(() => fromJson({}, { type }), 'INVALID_ARGUMENT', /^fromJson: (the type|a dimension's name)/);
    }
    for (const type of ['tensor(x[0])', 'tensor(x[2147483648])', 'tensor(k{},x[])']) {
      refuses(() => fromJson({}, { type }), 'INVALID_SHAPE', /size/);
    }
  });

  it('take unbound sizes from the values', () => {
    assert.equal(toJson(zeros([2, 3]), { type: 'tensor(y[],x[3])' }).type, 'tensor(x[3],y[2])');
    assert.equal(fromJson([[1, 2, 3]], { type: 'tensor(x[],y[])' }).type, 'tensor(x[1],y[3])');
    assert.deepEqual(plain(parseLiteral('tensor(x[]):{0:17,2:42}')), expected(['tensor(x[3])', [], [17, 0, 42]]));
    refuses(() => fromJson('01', { type: 'tensor<int8>(x[])' }), 'INVALID_SHAPE', /every size/);
  });
});

describe('literals', () => {
  for (const [name, short, hex, long, ...others] of [
    ['scalar', '{42}', '{42}', '{42}', '{{}:42}', '42', '[42]'],
    [
      'dense',
      '[[1,2,3],[4,0,-1]]',
      '0102030400FF',
      '{{x:0,y:0}:1,{x:0,y:1}:2,{x:0,y:2}:3,{x:1,y:0}:4,{x:1,y:1}:0,{x:1,y:2}:-1}',
      '[1, 2.0, +3, .4e1, 0, -1]',
      '{{y:2,x:1}:-1,{x:0,y:0}:1,{x:0,y:1}:2,{x:0,y:2}:3,{x:1,y:0}:4,}',
    ],
    ['sparse', "{a:1,'b c':2.5}", "{a:1,'b c':2.5}", "{{k:a}:1,{k:'b c'}:2.5}", '{\r\n "a" : 1 ,\t"b c":25E-1 }\n'],
    ['sparse2', ...new Array(3).fill('{{j:p,k:q}:1,{j:p,k:r}:2}'), '{p:{q:1,r:2}}'],
    [
      'mixed',
      '{a:[1,-2],b:[0,3]}',
      '{a:3F80C000,b:00004040}',
      '{{k:a,x:0}:1,{k:a,x:1}:-2,{k:b,x:0}:0,{k:b,x:1}:3}',
      '{a:[1,-2],b:00004040}',
      '{{k:a,x:0}:1,{k:b,x:1}:3,{k:a,x:1}:-2}',
    ],
    [
      'mixed2',
      '{p:{q:[1,2]},p:{r:[0,-1]}}',
      '{p:{q:0102},p:{r:00FF}}',
      '{{a:p,b:0,c:q}:1,{a:p,b:1,c:q}:2,{a:p,b:0,c:r}:0,{a:p,b:1,c:r}:-1}',
      '{p:{q:0102,r:[0,-1]}}',
    ],
  ]) {
    it(`are written and read in every form of a ${name} tensor`, () => {
      const [type] = EXAMPLES[name];
      for (const [format, text] of Object.entries({ short, hex, long }) as ['short', string][]) {
        assert.equal(toLiteral(example(name), { format }), `${type}:${text}`);
      }
      for (const text of [short, hex, long, ...others]) {
        assert.deepEqual(plain(parseLiteral(`\ufeff${type} : ${text}`)), expected(EXAMPLES[name]), text);
        assert.deepEqual(plain(parseLiteral(text, { type })), expected(EXAMPLES[name]), text);
      }
    });
  }

  it('follow the order of their own type, and sorted order without one', () => {
    const type = 'tensor<int8>(y[2],x[3])';
    const flat = (...args: Parameters<typeof parseLiteral>) => [...parseLiteral(...args).values.toFloat64Array()];
    assert.deepEqual(flat(`${type}:[[1,2,3],[4,5,6]]`), [1, 4, 2, 5, 3, 6]);
    assert.deepEqual(flat(`${type}:010203040506`, { type }), [1, 4, 2, 5, 3, 6]);
    assert.deepEqual(flat('[1,2,3,4,5,6]', { type }), [1, 2, 3, 4, 5, 6]);
    assert.deepEqual(parseLiteral('tensor(b{},a{}):{p:{q:1}}').labels, [['q', 'p']]);
  });

  it('need no type for a scalar or for mapped cells', () => {
    assert.deepEqual(plain(parseLiteral('42')), expected(EXAMPLES.scalar));
    assert.deepEqual(plain(parseLiteral('{{k:q,j:p}:1,{j:p,k:r}:2}')), expected(EXAMPLES.sparse2));
    refuses(() => parseLiteral('[1,2]'), 'INVALID_ARGUMENT', /does not say its type/);
  });

  it("tell a block of one cell in hex from Vespa's print of it", () => {
    assert.deepEqual(parseLiteral('tensor<int8>(k{},x[1]):{a:10,b:10.0}').values.toArray(), [[16], [10]]);
  });

  it("have one pair of brackets around a single cell, as Java's parser needs", () => {
    assert.equal(toLiteral(tensor([[5]]), { type: 'tensor(x[1],y[1])' }), 'tensor(x[1],y[1]):[5]');
  });

  it('round a decimal once', () => {
    const bits = (text: string) => hexOf(parseLiteral(text).values.toBytes().reverse());
    // Through the nearest double, the first would give 15AE43FE, and the others would tie.
    assert.equal(bits('tensor<float>():7.038531e-26'), '15AE43FD');
    assert.equal(bits('tensor<float>():1.0000000596046447753906250000001'), '3F800001');
    assert.equal(bits('tensor<float>():1.000000059604644775390625'), '3F800000');
    assert.equal(bits('tensor<bfloat16>():-1.01171874999999999999999'), 'BF81');
    assert.equal(bits('tensor<bfloat16>():-1.01171875'), 'BF82');
  });

  for (const [text, code, message] of [
    ['tensor(x[3]):[1,2]', 'INVALID_SHAPE', /has shape \[3\], not \[2\]/],
    ['tensor(x[2],y[3]):[[1,2],[3,4],[5,6]]', 'INVALID_SHAPE', /not \[3, 2\]/],
    ['tensor(x[2],y[2]):[[1,2,3],[4]]', 'INVALID_SHAPE', /ragged/],
    ['tensor(x[2],y[2]):[[1,2],3,4]', 'INVALID_SHAPE', /ragged/],
    ['tensor<bfloat16>(x[2]):3F80', 'INVALID_SHAPE', /takes 8 hex digits of bfloat16, not 4$/],
    ['tensor(x[2]):{{x:2}:1}', 'INVALID_SHAPE', /no index "2" in x/],
    ['tensor(x[2]):{{x:0}:1,{x:00}:1}', 'INVALID_ARGUMENT', /comes twice/],
    ['tensor(k{}):{a:1,"a":2}', 'INVALID_ARGUMENT', /come twice/],
    ['tensor(k{}):{{j:a}:1}', 'INVALID_ARGUMENT', /must name \["k"\], not \["j"\]/],
    ['tensor(x[2]):[1 2]', 'INVALID_ARGUMENT', /expected "," or "\]" at position 16, not "2\]"/],
    ['tensor(x[2]):[1,0x2]', 'INVALID_ARGUMENT', /expected a number at position 16/],
    ['tensor(x[1]):[1]]', 'INVALID_ARGUMENT', /expected the end/],
    ["tensor(k{}):{'a:1}", 'INVALID_ARGUMENT', /quote is closed/],
    ['tensor(x[1])', 'INVALID_ARGUMENT', /no ":"/],
  ] as const) {
    it(`refuse ${text}`, () => refuses(() => parseLiteral(text), code, message));
  }

  it('refuse another type than the declared one, and a label that cannot be quoted', () => {
    refuses(() => parseLiteral('tensor(x[1]):[1]', { type: 'tensor(y[1])' }), 'INVALID_ARGUMENT', /not a tensor\(y/);
    const quotes = { type: 'tensor(k{})', labels: [[`'"`]], values: tensor([1]) };
    refuses(() => toLiteral(quotes), 'INVALID_ARGUMENT', /both kinds of quote/);
  });
});

describe('JSON', () => {
  const pair = (k: string, value: number) => ({ address: { j: 'p', k }, value });
  const block = (c: string, values: unknown) => ({ address: { a: 'p', c }, values });
  // prettier-ignore
  for (const [name, key, short, hex, ...others] of [
    ['scalar', 'values', [42], '4045000000000000', 42],
    ['dense', 'values', [[1, 2, 3], [4, 0, -1]], '0102030400FF', [1, '2', '3.0', 4, 0, -1], '0102030400ff'],
    ['sparse', 'cells', { a: 1, 'b c': 2.5 }, { a: 1, 'b c': 2.5 }],
    ['sparse2', 'cells', [pair('q', 1), pair('r', 2)], [pair('q', 1), pair('r', 2)]],
    ['mixed', 'blocks', { a: [1, -2], b: [0, 3] }, { a: '3F80C000', b: '00004040' }, { a: [1, -2], b: '00004040' },
      [{ address: { k: 'a' }, values: '3F80C000' }, { address: { k: 'b' }, values: [0, 3] }]],
    ['mixed2', 'blocks', [block('q', [1, 2]), block('r', [0, -1])], [block('q', '0102'), block('r', '00FF')]],
  ] as [string, string, ...unknown[]][]) {
    it(`is written and read in every form of a ${name} tensor, wrapped and bare`, () => {
      const [type] = EXAMPLES[name];
      assert.deepEqual(toJson(example(name)), { type, [key]: short });
      assert.deepEqual(toJson(example(name), { format: 'hex' }), { type, [key]: hex });
      const { cells } = toJson(example(name), { format: 'long' });
      for (const [wrapper, content] of [...[short, hex, ...others].map((each) => [key, each]), ['cells', cells]] as [string, unknown][]) {
        const typed = { type, [wrapper]: content };
        for (const read of [fromJson(typed), fromJson(JSON.stringify(typed)), fromJson({ [wrapper]: content }, { type }), fromJson(content, { type })]) {
          assert.deepEqual(plain(read), expected(EXAMPLES[name]), JSON.stringify(content));
        }
      }
    });
  }

  it('gives indices as strings, and takes numbers for them and for labels', () => {
    const type = 'tensor(k{},x[2])';
    const read = fromJson([{ address: { x: 1, k: 7 }, value: 5 }], { type });
    assert.deepEqual(toJson(read, { format: 'long' }).cells, [
      { address: { k: '7', x: '0' }, value: 0 },
      { address: { k: '7', x: '1' }, value: 5 },
    ]);
  });

  it('tells labels from wrappers', () => {
    for (const label of ['cells', 'blocks', 'values', 'type', '__proto__']) {
      for (const [type, content] of [
        ['tensor(k{})', 1],
        ['tensor(k{})', '1'],
        ['tensor<int8>(k{},x[2])', [1, 2]],
        ['tensor<int8>(k{},x[2])', '0102'],
      ] as const) {
        const read = fromJson({ [label]: content }, { type });
        assert.deepEqual(read.labels, [[label]]);
        assert.deepEqual(plain(fromJson(toJson(read))), plain(read));
      }
    }
  });

  it('carries what JSON has no number for as strings, and reads null as NaN', () => {
    const type = 'tensor<float>(x[4])';
    const values = [NaN, Infinity, -Infinity, -0];
    assert.deepEqual(toJson(tensor(values), { type }).values, ['NaN', 'Infinity', '-Infinity', '-0.0']);
    for (const json of [
      ['-NAN', '+inf', '-Infinity', '-0'],
      [null, 1e39, '-INF', -0],
    ]) {
      assert.deepEqual(fromJson(json, { type }).values.toArray(), values);
    }
  });

  it('quotes the numbers that would be printed as integers past 64 bits', () => {
    const values = tensor([2 ** 62, -(2 ** 63), 1e21], { dtype: 'float64' });
    assert.deepEqual(toJson(values, { type: 'tensor(x[3])' }).values, [2 ** 62, '-9223372036854776000', 1e21]);
  });

  it('lets the schema decide the type, and follows its sorted order', () => {
    const read = fromJson({ type: 'tensor(z[2])', values: [1, 2, 3, 4] }, { type: 'tensor<float>(y[2],x[2])' });
    assert.equal(toLiteral(read), 'tensor<float>(x[2],y[2]):[[1,2],[3,4]]');
  });

  for (const [json, type, code, message] of [
    [[1, 2], 'tensor(x[3])', 'INVALID_SHAPE', /has shape \[3\], not \[2\]/],
    [[], 'tensor(x[3])', 'INVALID_SHAPE', /empty/],
    [{ a: [1, 2, 3] }, 'tensor(k{},x[2])', 'INVALID_SHAPE', /block \["a"\] of/],
    [[1, true], 'tensor(x[2])', 'INVALID_ARGUMENT', /must be a number, not true/],
    [[1, ''], 'tensor(x[2])', 'INVALID_ARGUMENT', /must be a number, not ""/],
    [{ value: [1] }, 'tensor(x[1])', 'INVALID_ARGUMENT', /not the keys \["value"\]/],
    [{ a: 1 }, 'tensor(j{},k{})', 'INVALID_ARGUMENT', /list of addresses/],
    [[1], 'tensor(k{})', 'INVALID_ARGUMENT', /must be an object, or a list/],
    [[{ value: 1 }], 'tensor(k{})', 'INVALID_ARGUMENT', /"address" and "value"/],
    ['[1,', 'tensor(x[1])', 'INVALID_ARGUMENT', /not valid JSON/],
    [{ values: [1] }, undefined, 'INVALID_ARGUMENT', /does not say its type/],
  ] as const) {
    it(`refuses ${JSON.stringify(json)} as ${type}`, () => refuses(() => fromJson(json, { type }), code, message));
  }
});
