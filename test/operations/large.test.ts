/** The paths that only large tensors take: chunks for threads, rows in blocks, boxes for Wasm, slabs and transposes. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { useBackend } from '../../src/backends/runtime.js';
import { attention, configure, randn, zeros } from '../../src/index.js';
import { availableBackends, onEachBackend } from '../support/backends.js';
import { assertCodes, fromCodes, named, pack, randomCodes } from '../support/codes.js';
import { SEED, seeded } from '../support/random.js';
import { ELEMENTWISE } from './support/elementwise.js';
import { MOVING, scattering, taking } from './support/moving.js';
import { ROWS } from './support/rows.js';
import { rowsOf, Trial, type Operation } from './support/trial.js';

const OPERATIONS: Record<string, Operation> = {
  ...ELEMENTWISE,
  ...ROWS,
  ...MOVING,
  'take a few': taking([2]),
  'take many': taking([900]),
  'scatterAdd many': scattering([900]),
};

const CASES: [path: string, shape: number[], axes: number[], calls: string[]][] = [
  ['one row past 2^16', [131_075], [0], ['sum float16', 'argmax float32', 'softmax bfloat16', 'cumsum int4']],
  ['the longest row of one kernel', [65_536], [0], ['softmax float64']],
  ['rows past 2^16', [2, 65_541], [1], ['layerNorm float32', 'largestMagnitude int64', 'topk indices float16']],
  ['across past 2^12', [4200, 19], [0], ['variance float64', 'argmin uint8', 'logSoftmax float8_e4m3fn', 'any uint1']],
  ['slabs across', [65_540, 2], [0], ['cumsum float32']],
  ['axes apart, in blocks', [41, 2, 1700], [0, 2], ['mean bfloat16', 'argmax int16', 'standardize float32']],
  ['axes apart, across', [70, 2, 61, 9], [0, 2], ['std float16', 'min float6_e2m3fn', 'minMaxNormalize int8']],
  ['an inner axis past the limit', [2, 4100, 9], [0, 1], ['norm float32', 'rmsNorm float4_e2m1fn']],
  ['many rows', [601, 131], [1], ['softmax float32', 'max uint4', 'normalize float64', 'topk values uint64']],
  ['many rows, across', [67, 1201], [0], ['sum int32', 'layerNorm bfloat16', 'cumsum float16', 'topk indices int2']],
  ['maps', [263, 271], [1], ['mulAdd float32', 'where float16', 'lt int64', 'clamp int4', 'concat float64']],
  ['a large table', [310, 3, 70], [0], ['take a few float32', 'take many uint4', 'scatterAdd many bfloat16']],
  ['its last axis', [50, 1301], [1], ['take a few float64', 'take many int16', 'scatterAdd many int32']],
];

const backends = availableBackends('large tensors');

for (const [path, shape, axes, calls] of CASES) {
  it(`${path}: right, and the same bits at 1, 2 and 5 threads`, () => {
    calls.forEach((call, index) => {
      const [, name, dtype] = call.match(/(.*) (.*)/)!;
      for (const plain of [true, false]) {
        // Every backend runs the row-major layout, and they take turns at the others.
        const chosen = plain ? backends : [backends[(SEED + index + shape[0]) % backends.length]];
        const trial = new Trial(SEED + 100 * index + shape[0], named(dtype), shape, { axes, plain });
        const made = OPERATIONS[name](trial)!;
        const checked: Uint8Array[] = [];
        for (const backend of chosen) {
          useBackend(backend);
          const [first, ...others] = [1, 2, 5].map((threads) => {
            configure({ threads });
            return made.call({}).toBytes();
          });
          for (const other of others) assert.equal(Buffer.compare(first, other), 0, `${call} on ${backend.name}`);
          if (!checked.some((bytes) => Buffer.compare(bytes, first) === 0))
            trial.check(`${name} on ${backend.name}`, made);
          checked.push(first);
        }
      }
    });
  });
}

onEachBackend('large tensors', () => {
  it('copies transposed views with ragged edges, in each width', () => {
    const random = seeded(SEED);
    const layouts = [
      ['uint8', [257, 17], [1, 0]],
      ['bfloat16', [300, 513], [1, 0]],
      ['float32', [3, 37, 47], [0, 2, 1]],
      ['int64', [19, 2, 259], [2, 1, 0]],
      ['float19_e8m10', [2, 17, 9, 16], [0, 3, 1, 2]],
    ] as const;
    for (const [dtype, shape, order] of layouts) {
      const codes = randomCodes(
        random,
        named(dtype),
        shape.reduce((size: number, length) => size * length, 1),
      );
      const view = fromCodes(named(dtype), codes, [...shape]).transpose(order);
      const steps = order.map((axis) => rowsOf(shape, [axis])[0]);
      const expected = steps
        .reduce((starts, step) => starts.flatMap((start) => step.map((by) => start + by)))
        .map((at) => codes[at]);
      assertCodes(view.contiguous(), expected, () => `${dtype} [${shape}]`);
      const border = zeros(
        view.shape.map((size) => size + 1),
        { dtype },
      );
      const inside = order.reduce((cut, _, axis) => cut.slice(1, undefined, { axis }), border);
      assertCodes(inside.fill(view), expected, () => `${dtype} [${shape}], into a view`);
      assert.equal(border.ne(0).sum().item(), view.ne(0).sum().item());
    }
  });

  it('writes results of over 16 MiB, which bypass the cache, at any alignment', () => {
    const random = seeded(SEED);
    for (const dtype of ['uint8', 'int16', 'int64']) {
      const format = named(dtype);
      const [width, before] = [random.integer(1024, 3000), random.integer(1, 9)];
      const rows = Math.ceil(2 ** 27 / format.bits / width);
      const codes = randomCodes(random, format, width);
      const border = (count: number) => new Uint8Array((count * format.bits) / 8);
      const expected = Buffer.concat(new Array(rows).fill([border(before), pack(format, codes), border(2)]).flat());
      const whole = zeros([rows, before + width + 2], { dtype });
      const out = whole.slice(before, -2, { axis: 1 });
      fromCodes(format, codes).broadcastTo(out.shape).mul(1, { out });
      assert.equal(Buffer.compare(whole.toBytes(), expected), 0, `${dtype}, in rows`);
      const shifted = zeros([whole.size + 1], { dtype }).slice(1);
      assert.equal(Buffer.compare(whole.reshape([-1]).add(0, { out: shifted }).toBytes(), expected), 0, dtype);
    }
  });

  it('attends with the same bits at 1, 2 and 5 threads', () => {
    const [q, k, v] = [1, 2, 3].map((seed) => randn([3, 150, 40], { seed, dtype: 'bfloat16' }));
    const [first, ...others] = [1, 2, 5].map((threads) => {
      configure({ threads });
      return attention(q, k, v, { causal: true }).toBytes();
    });
    for (const other of others) assert.equal(Buffer.compare(first, other), 0);
  });
});
