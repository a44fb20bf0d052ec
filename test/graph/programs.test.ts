/** Compiled against eager, over random programs. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, valueAndGrad, type DType, type Tensor } from '../../src/index.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, type Random } from '../support/random.js';
import { randomProgram } from './programs.js';
import { assertCloseAtUnitScale, uniform } from './support.js';

const PROGRAMS = Number(process.env.PROGRAMS ?? 20);
const SHAPES = [[], [1], [19], [0, 3], [3, 0], [4, 4], [5, 7], [1, 33], [33, 1], [2, 3, 5], [3, 1, 17], [70, 65]];

/** The same values, in one of several layouts. */
function laidOut(x: Tensor, random: Random) {
  return random.pick([
    () => x,
    () => x.transpose().contiguous().transpose(),
    () => x.flip().contiguous().flip(),
    () => x.shape.reduce((view, _, axis) => view.slice(1, -1, { axis }), x.pad(x.shape.map(() => [1, 1]))),
  ])();
}

function argumentsFor(shape: number[], dtype: DType, random: Random) {
  return [shape, shape, shape.slice(1)].map((each) => laidOut(uniform(random, each).to(dtype), random));
}

/** Float32 and float64 have no wider form to stay in, so only the order of a sum may differ. */
const TOLERANCES = { float64: 1e-11, float32: 1e-4 };

onEachBackend('random programs', (backend) => {
  // Each backend gets programs of its own, which tries three times as many for the time.
  const seeds = Array.from(
    { length: PROGRAMS },
    (_, at) => 100_000 * ['avx512', 'avx2', 'wasm', 'neon'].indexOf(backend.name) + at,
  );

  it('give compiled what they give eagerly, call after call', () => {
    for (const seed of seeds) {
      const random = seeded(seed);
      const [shape, dtype] = [random.pick(SHAPES), random.pick(['float32', 'float64'] as const)];
      const program = randomProgram(seed, random.integer(1, 16));
      const compiled = compile(program);
      const calls = [0, 1].map(() => argumentsFor(shape, dtype, random));
      const results = calls.map((inputs) => compiled(...inputs));
      calls.forEach((inputs, call) =>
        program(...inputs).forEach((expected, at) =>
          assertCloseAtUnitScale(
            results[call][at],
            expected,
            TOLERANCES[dtype],
            `seed ${seed}, call ${call}, result ${at}`,
          ),
        ),
      );
    }
  });

  it('have the same gradients inside and outside compile', () => {
    for (const seed of seeds.map((each) => each + 50_000)) {
      const random = seeded(seed);
      const inputs = argumentsFor(random.pick(SHAPES), 'float64', random);
      const program = randomProgram(seed, random.integer(1, 10));
      const loss = (params: Tensor[]) =>
        program(...params)
          .map((value) => value.mul(value).sum())
          .reduce((sum, term) => sum.add(term));
      const expected = valueAndGrad(loss)(inputs).flat();
      for (const transformed of [compile(valueAndGrad(loss)), valueAndGrad(compile(loss))]) {
        const actual = transformed(inputs).flat();
        expected.forEach((value, at) => assertCloseAtUnitScale(actual[at], value, 1e-10, `seed ${seed}, result ${at}`));
      }
    }
  });

  it('give the same bits in elementwise chains that are longer than one kernel', () => {
    for (const seed of seeds.slice(0, PROGRAMS / 10)) {
      const random = seeded(seed);
      const inputs = argumentsFor(
        random.pick([
          [5, 7],
          [3, 1, 17],
          [70, 65],
        ]),
        'float32',
        random,
      );
      const program = randomProgram(seed, 90, { elementwise: true });
      const [actual, expected] = [compile(program), program].map((fn) => fn(...inputs).map((x) => x.toFloat32Array()));
      assert.deepEqual(actual, expected, `seed ${seed}`);
    }
  });
});
