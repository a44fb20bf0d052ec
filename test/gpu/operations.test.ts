/** The table of operations with its plain references, and the tolerances that docs/gpu.md states. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { inspect } from 'node:util';
import { tensor } from '../../src/index.js';
import { argumentsFor, errorAgainstDouble } from '../operations/support/accuracy.js';
import { DOUBLES, FUNCTION_NAMES } from '../operations/support/doubles.js';
import { ELEMENTWISE } from '../operations/support/elementwise.js';
import { MOVING } from '../operations/support/moving.js';
import { ROWS } from '../operations/support/rows.js';
import { agrees, Trial, type Expected } from '../operations/support/trial.js';
import { FORMATS, named, valuesOf } from '../support/codes.js';
import { seeded } from '../support/random.js';
import { ALL, BARE, onGpu, run, SEED, some } from './support.js';

const SHAPES = [[], [0], [1], [3, 0], [37], [1100], [5, 19], [33, 4], [17, 1, 32], [3, 4, 5], [2, 9, 3, 8]];
const OTHERS = FORMATS.filter(({ bits, name }) => bits < 64 && name !== 'float32');
const [ULPS, SMALLEST_NORMAL, FLUSHED] = [8, 2 ** -126, 2 ** -120];
const ROUNDS_ITS_OWN_WAY = new Set(['div', 'mul', 'add', 'sub', 'mulAdd', ...FUNCTION_NAMES]);

/** A few more ulps, and a tiny result may be zero. */
function loosened(name: string, expected: Expected, all: readonly Expected[]): Expected {
  // The CPU's running sums are float64, and so its reference allows nothing for their order.
  if (name === 'cumsum')
    return {
      value: Number(expected),
      slack: 2 ** -19 * Math.max(...all.map((each) => Math.abs(Number(each))).filter(Number.isFinite)),
    };
  if (typeof expected !== 'object' && !ROUNDS_ITS_OWN_WAY.has(name)) return expected;
  const { value, slack } = typeof expected === 'object' ? expected : { value: Number(expected), slack: 0 };
  const ulps = typeof expected === 'object' || name === 'div' ? ULPS : 0;
  return { value, slack: slack + Math.abs(value) * ulps * 2 ** -23 + FLUSHED };
}

/** As docs/gpu.md lists them: these work in 64 bits on integers and bools. */
const WIDE_ON_INTEGERS =
  /^(sum|cumsum|mean|variance|std|norm|normalize|standardize|minMaxNormalize|layerNorm|rmsNorm|softmax|logSoftmax|attention)\b/;

function needs64Bits(name: string, { format, operands }: Trial, made) {
  const formats = [format, named(made.dtype), ...operands.map(({ dtype }) => named(dtype))];
  const mixesSigns =
    formats.some((each) => each.name === 'uint32') && formats.some((each) => each.kind === 'integer' && each.signed);
  return (
    formats.some(({ bits }) => bits === 64) || mixesSigns || (format.kind !== 'float' && WIDE_ON_INTEGERS.test(name))
  );
}

onGpu('operations', (gpu, limited) => {
  const bare = limited(BARE);

  /** Says whether it had elements to check. Results and working in 64 bits must be refused. */
  async function check(name: string, operation, trial: Trial, device = gpu) {
    const made = operation(trial);
    if (!made) return false;
    const label = `${name} of ${trial.format.name} [${trial.shape}], seed ${trial.seed}`;
    const result = await run(device, () => made.call({})).catch((error) => {
      if (error.code !== 'UNSUPPORTED_DTYPE' || !needs64Bits(name, trial, made))
        throw new Error(`${label}: ${error.message}`, { cause: error });
    });
    if (!result) return false;
    assert.deepEqual([result.dtype, result.shape], [made.dtype, made.shape], label);
    const format = named(made.dtype);
    valuesOf(result).forEach((actual, at) => {
      const expected = format.kind === 'float' ? loosened(name, made.values[at], made.values) : made.values[at];
      if (!agrees(actual, expected, format))
        assert.fail(`${label}: element ${at} is ${inspect(actual)}, not ${inspect(expected)}`);
    });
    return result.size > 0;
  }

  Object.entries({ ...ELEMENTWISE, ...ROWS, ...MOVING }).forEach(([name, operation], turn) => {
    // It writes in place, which no trace may.
    if (name === 'fill') return;
    it(name, async () => {
      const random = seeded(1000 * SEED + turn);
      const attempt = (format) =>
        check(
          name,
          operation,
          new Trial(random.uint32(), format, random.pick(SHAPES), { normal: true }),
          random.pick([gpu, bare]),
        );
      let tries = 0;
      while (!(await attempt(named('float32')))) assert.ok(++tries < 40, 'float32 was always refused');
      for (const format of some(OTHERS, OTHERS.length, 5 * turn)) await attempt(format);
    });
  });

  it('reduce long rows, along memory and across it', async () => {
    const cases = [
      ['sum', 'float16', [70_001], [0]],
      ['softmax', 'bfloat16', [2, 20_000], [1]],
      ['max', 'int8', [3000, 37], [0]],
      ['layerNorm', 'float16', [40, 1024], [1]],
      ['variance', 'float32', [700, 3, 41], [0, 2]],
      ['argmax', 'float32', [3, 17_001], [1]],
      ['topk indices', 'float32', [2, 700], [1]],
    ] as const;
    for (const [name, dtype, shape, axes] of cases)
      for (const device of some([gpu, bare], 2, shape[0])) {
        // A trial may draw a result of 64 bits, which is refused.
        const trial = (turn: number) =>
          new Trial(SEED + turn, named(dtype), shape, { axes, plain: true, normal: true });
        for (let tries = 0; !(await check(name, ROWS[name], trial(tries), device)); tries++)
          assert.ok(tries < 20, name);
      }
  });

  for (const name of FUNCTION_NAMES) {
    it(`${name} is within ${ULPS} ulps, and right at the edges`, async (t) => {
      const normal = (value: number) => value === 0 || !(Math.abs(value) < SMALLEST_NORMAL);
      const cases = argumentsFor(name, 'float32', ALL ? 200_000 : 2000, SEED).filter((pair) => pair.every(normal));
      const [xs, ys] = [0, 1].map((at) => tensor(Float32Array.from(cases, (pair) => pair[at])));
      const results = (await run(gpu, (x, y) => (name === 'pow' ? x.pow(y) : x[name]()), xs, ys)).toFloat32Array();
      let worst = 0;
      cases.forEach(([x, y], at) => {
        const [actual, exact] = [results[at], DOUBLES[name](x, y)];
        if (Object.is(actual, exact) || Math.abs(actual - exact) < FLUSHED) return;
        worst = Math.max(worst, errorAgainstDouble(actual, exact));
        assert.ok(worst <= ULPS, `${name}(${x}, ${y}) is ${actual}, not ${exact}`);
      });
      t.diagnostic(`${name}: ${worst.toFixed(2)} ulps at worst`);
    });
  }
});
