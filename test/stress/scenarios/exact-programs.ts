/** Random programs over every dtype, of operations whose bits are the same everywhere, compiled or not. */
import { compile, concat, where, type Tensor } from '../../../src/index.js';
import { anAxis, ranked, someAxes } from '../../graph/programs.js';
import { named, randomCodes } from '../../support/codes.js';
import { seeded, type Random } from '../../support/random.js';
import { randomView } from '../../support/views.js';
import { someFormat, someRounding, someShape, sometimes } from '../draws.js';
import { agreedOutcome, assertSameOutcome, outcomeOf } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

/** `y` broadcasts with `x`, and mostly has its dtype. */
type Move = (x: Tensor, y: Tensor, random: Random) => Tensor;

const reducing = (x: Tensor, random: Random) => ({ axis: someAxes(x, random), keepDims: !sometimes(random, 3) });
const along = (x: Tensor, random: Random) => ({ axis: anAxis(ranked(x), random) });

const ARITHMETIC: Move[] = [
  (x, y, random) => x[random.pick(['add', 'mul', 'div', 'minimum', 'maximum'])](y),
  (x, y, random) => x[random.pick(['add', 'sub', 'mul'])](sometimes(random) ? y : 1),
  (x, _, random) => x[random.pick(['abs', 'neg', 'relu', 'sign', 'floor', 'round', 'trunc'])](),
  (x, y, random) => where(x[random.pick(['lt', 'ge', 'eq', 'and'])](y), x, y),
  (x, _, random) => x.to(someFormat(random).name, someRounding(random)),
];

const MOVES: Move[] = [
  ...ARITHMETIC,
  ...ARITHMETIC,
  (x, y) => x.mulAdd(y, x),
  (x, _, random) => x[random.pick(['max', 'min', 'argmax', 'argmin', 'any', 'all'])](reducing(x, random)),
  (x, _, random) => x.maximum(x.min({ axis: someAxes(x, random), keepDims: true })),
  (x, _, random) => (named(x.dtype).kind === 'float' ? x.to('int16') : x).sum(reducing(x, random)),
  (x, _, random) => ranked(x).cumsum(along(x, random)),
  (x) => x.transpose(),
  (x) => x.reshape(x.shape.toReversed()),
  (x, _, random) => ranked(x).slice(undefined, undefined, { ...along(x, random), step: random.pick([2, -1, -3]) }),
  (x, _, random) => ranked(x).take([0, -1, 0], along(x, random)),
  (x, _, random) => concat([ranked(x), ranked(x).flip()], along(x, random)),
  (x, _, random) => x.pad(x.shape.map(() => [random.integer(0, 1), 0])),
];

function exactProgram(seed: number, length: number) {
  return (...inputs: Tensor[]) => {
    const random = seeded(seed);
    const values = [...inputs];
    for (let step = 0; step < length; step++) {
      const x = sometimes(random, 3) ? random.pick(values) : values.at(-1)!;
      const other = random.pick(values.filter(({ shape }) => fits(shape, x)));
      const result = random.pick(MOVES)(x, sometimes(random, 20) ? other : other.to(x.dtype), random);
      // Only an explicit conversion must round inside compile.
      values.push(result.to(result.dtype));
    }
    return [values.at(-1)!, random.pick(values), random.pick(values)];
  };
}

const fits = (shape: readonly number[], x: Tensor) =>
  shape.every((size, axis) => size === 1 || size === x.shape.at(axis - shape.length));

export function exactPrograms(random: Random) {
  const shape = someShape(random, 70_000);
  const inputs = [shape.slice(1), shape, shape].map((each) => {
    const format = someFormat(random);
    return randomView(random, format, each, (count) => randomCodes(random, format, count)).view;
  });
  const program = exactProgram(random.uint32(), random.integer(1, 8));
  const compiled = compile(program);
  const run = () => {
    const expected = outcomeOf(() => program(...inputs));
    const actual = outcomeOf(() => compiled(...inputs));
    assertSameOutcome(actual, expected, 'compiled against eager');
    return expected;
  };
  agreedOutcome(onEverySetup(random, run, assertSameOutcome));
}
