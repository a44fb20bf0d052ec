/** Against the scalar reference, to the bit. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import type { Format } from '../../src/formats/format.js';
import { decode, type Scalar } from '../../src/formats/reference.js';
import { ROUNDINGS } from '../../src/formats/rounding.js';
import { bernoulli, fromBytes, rand, randn, tensor } from '../../src/index.js';
import { exactly } from '../../src/ops/apply.js';
import { assertCodes, expectedCodes, FORMATS, fromCodes, named, randomCodes } from '../support/codes.js';
import { allCodes, centresOf, probes } from '../support/probes.js';
import { seeded } from '../support/random.js';
import { randomView } from '../support/views.js';
import { ALL, onGpu, run, SEED, some } from './support.js';

const NARROW = FORMATS.filter(({ bits }) => bits < 64);
const [FLOAT32, NOISE] = [named('float32'), 2 ** 40 + 7];
const OVERFLOWS = ['nonfinite', 'saturate'] as const;
const RULES = ROUNDINGS.flatMap((rounding) => OVERFLOWS.map((overflow) => ({ rounding, overflow })));

onGpu('conversions', (gpu) => {
  async function check(source: Format, codes: readonly Scalar[], target: Format, rule, offset = 0) {
    const result = await run(gpu, (x) => x.to(target.name, { ...rule, seed: NOISE, offset }), fromCodes(source, codes));
    assertCodes(
      result,
      expectedCodes(source, codes, target, rule, NOISE, offset),
      (at) => `${decode(codes[at], source)} from ${source.name} to ${target.name}, ${rule.rounding}, ${rule.overflow}`,
    );
  }

  NARROW.forEach((target, turn) => {
    const random = seeded(SEED + 100 * turn);
    const rules = RULES.filter(({ overflow }) => target.kind === 'float' || overflow === 'saturate');

    it(`to ${target.name}: every midpoint and its neighbours, from float32`, async () => {
      const all = probes(FLOAT32, centresOf(target));
      const codes =
        ALL || all.length < 50_000 ? all : all.filter((_, at) => at < 9000 || at % 16 < 3 || at > all.length - 9000);
      // The index's low word carries into its high one on the way.
      for (const rule of some(rules, target.kind === 'float' ? 5 : 4, turn))
        await check(FLOAT32, codes, target, rule, 2 ** 32 - 1000);
    });

    it(`to ${target.name}: from other formats`, async () => {
      for (const source of some(NARROW, NARROW.length, 7 * turn + 3)) {
        const codes = source.storageBits <= 16 ? allCodes(source) : probes(source, centresOf(target));
        await check(source, codes, target, random.pick(rules));
      }
    });
  });

  it('of any view and length leave the padding bits zero', async () => {
    const random = seeded(SEED);
    for (let round = 0; round < (ALL ? 300 : 20); round++) {
      const [source, target] = [random.pick(NARROW), random.pick(NARROW)];
      const shape = random.pick([[], [1], [3], [37], [5, 7], [3, 32], [2, 3, 16], [1025]]);
      const { view, codes } = randomView(random, source, shape, (count) => randomCodes(random, source, count));
      const rule = { rounding: 'nearest-even', overflow: 'saturate' } as const;
      // On the device too it is then a view: transposed, reversed, and from inside a word.
      const stored = view
        .flip()
        .transpose()
        .pad(shape.map(() => [0, 0]));
      const result = await run(gpu, (x) => x.transpose().flip().to(target.name, rule), stored);
      assertCodes(
        result,
        expectedCodes(source, codes, target, rule),
        () => `${source.name} [${shape}] to ${target.name}`,
      );
    }
  });

  it("throw on just what overflow: 'throw' refuses", async () => {
    const cases = [
      ['float16', [65519, Infinity, NaN], [65520]],
      ['float8_e4m3fn', [464, NaN], [465, Infinity]],
      ['int8', [127.4, -128.5], [127.5, NaN, -Infinity]],
    ] as const;
    for (const [dtype, fitting, refused] of cases) {
      const narrow = gpu.compile((x) => x.to(dtype, { overflow: 'throw' }));
      const row = (value: number) => tensor([1, 2, 3, 4, value]);
      for (const value of fitting)
        assert.deepEqual((await narrow(row(value)).read()).toBytes(), row(value).to(dtype).toBytes());
      for (const value of refused) await assert.rejects(narrow(row(value)).read(), { code: 'OVERFLOW' }, `${value}`);
    }
  });

  it('draw the same random values, from a number or a tensor', async () => {
    const draws = (seed) => [
      randn([5001], { seed, std: 3, mean: 0.1 }),
      rand([5001], { seed, min: -0.3, max: 7 }),
      bernoulli([5001], { seed }),
    ];
    for (const seed of some([NOISE, tensor(-5, { dtype: 'int32' })], 2)) {
      const expected = draws(typeof seed === 'number' ? seed : seed.to('int64'));
      (await run(gpu, draws, seed)).forEach((actual, at) => assert.deepEqual(actual.toBytes(), expected[at].toBytes()));
    }
  });

  it('rest on integer code that rounds as IEEE 754 does', async () => {
    const random = seeded(SEED);
    const exponent = () =>
      random.pick([0, 0, 1, 2, 24, 63, 64, 100, 126, 127, 127, 128, 150, 190, 253, 254, 255, random.integer(0, 255)]);
    const mantissa = () =>
      random.pick([
        0,
        1,
        0x7fffff,
        0x400000,
        random.uint32() << random.integer(0, 22),
        random.uint32(),
        random.uint32(),
      ]);
    const floats = () =>
      new Float32Array(
        Uint32Array.from(
          { length: ALL ? 4e6 : 1e5 },
          () => (random.uint32() << 31) | (exponent() << 23) | (mantissa() & 0x7fffff),
        ).buffer,
      );
    const [xs, ys] = [floats(), floats()];
    const inputs = [xs, ys].map((values) => fromBytes(values, { dtype: 'float32', shape: [values.length] }));
    const results = await run(
      gpu,
      (x, y) => exactly(() => [x.add(y), x.sub(y), x.mul(y), x.div(y), x.sqrt()]),
      ...inputs,
    );
    // A double has over twice the digits, so rounding through it changes nothing.
    [(x, y) => x + y, (x, y) => x - y, (x, y) => x * y, (x, y) => x / y, Math.sqrt].forEach((exact, which) => {
      const values = results[which].toFloat32Array();
      const at = values.findIndex((value, index) => !Object.is(value, Math.fround(exact(xs[index], ys[index]))));
      assert.equal(at, -1, `${exact} of ${xs[at]} and ${ys[at]} gave ${values[at]}`);
    });
  });
});
