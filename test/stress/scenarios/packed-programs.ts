/** Programs that quantise, then use the result. Inside `compile` they must give the same bits, or the same error. */
import { compile, linear, quantize, search, tensor, valueAndGrad } from '../../../src/index.js';
import type { QuantizedTensor, Tensor } from '../../../src/index.js';
import { range, uniform } from '../../quantized/support/numbers.js';
import { AFFINE, INTEGERS } from '../../quantized/support/reference.js';
import { fitting, WRITABLE } from '../../quantized/support/schemes.js';
import { named } from '../../support/codes.js';
import { codeOf } from '../../support/products.js';
import { seeded, type Random } from '../../support/random.js';
import { randomView } from '../../support/views.js';
import { someSize, sometimes } from '../draws.js';
import { assertSameOutcome, outcomeOf } from '../outcomes.js';
import { usingAny } from '../setups.js';

type Use = (weights: QuantizedTensor, x: Tensor, random: Random) => (Tensor | QuantizedTensor)[];

const someActivations = (random: Random) => random.pick([undefined, 'int8'] as const);

function someSearch(queries: Tensor | QuantizedTensor, corpus: QuantizedTensor, random: Random, candidates?: Tensor) {
  const metric = random.pick([undefined, 'dot', 'cosine', 'euclidean'] as const);
  return search(queries, corpus, {
    k: random.integer(0, 12),
    metric,
    activations: someActivations(random),
    candidates,
  });
}

const USES: Record<string, Use> = {
  'its parts': ({ codes, scales, zeroPoints }) => [codes, scales ?? codes, zeroPoints ?? codes],
  'some rows': (weights) => [weights.slice(undefined, undefined, { step: -2 }), weights.take([0, -1]).to('bfloat16')],
  linear: (weights, x, random) => [linear(x, weights, { activations: someActivations(random) })],
  'a gradient': (weights, x) => [valueAndGrad((own: Tensor) => linear(own, weights).sum())(x)[1]],
  search: (weights, x, random) => Object.values(someSearch(x, weights, random)),
  'a search for itself': (weights, _, random) => Object.values(someSearch(weights, weights, random)),
  rescoring: (weights, x, random) => {
    const { indices } = search(x, quantize(weights.to('float32'), 'binary'), { k: 20 });
    return [...Object.values(someSearch(x, weights, random, indices)), indices];
  },
  'the rows found': (weights, x, random) => [weights.take(someSearch(x, weights, random).indices.reshape([-1]))],
};

/** Options that are tensors, and so are read and checked at each call. */
function someSides(random: Random, dtype: string, rows: number) {
  if (!AFFINE.includes(dtype) || sometimes(random)) return {};
  const perRow = (draw: () => number, options = {}) => tensor(range(rows).map(draw), { shape: [rows, 1], ...options });
  return {
    scale: perRow(() => (sometimes(random, 8 * rows) ? random.pick([-1, NaN, 0]) : random.integer(1, 9) / 100)),
    ...(INTEGERS.includes(dtype) && sometimes(random) && { zeroPoint: perRow(() => random.integer(0, 7), { dtype }) }),
    ...(sometimes(random) && { rounding: 'stochastic', seed: tensor(random.integer(0, 99), { dtype: 'int32' }) }),
  };
}

export function packedPrograms(random: Random) {
  const [dtype, [name, use], seed] = [random.pick(WRITABLE), random.pick(Object.entries(USES)), random.uint32()];
  const sizeOrNone = (most: number) => (sometimes(random, 15) ? 0 : someSize(random, most));
  const [rows, columns] = [sizeOrNone(150), fitting(dtype, sizeOrNone(200))];
  const leading = range(random.pick([0, 1, 1, 2])).map(() => sizeOrNone(6));
  const formats = range(2).map(() => named(random.pick(['float32', 'float32', 'float16', 'float64'])));
  const program = (source: Tensor, x: Tensor, sides) => use(quantize(source, dtype, sides), x, seeded(seed));
  const compiled = compile(program);

  // A later call must not see what an earlier one read, or where it stopped.
  for (const call of range(3)) {
    const [source, x] = [[rows], leading].map((outer, at) => {
      const fill = (count: number) => {
        const values = range(count).map(() => uniform(random));
        if (sometimes(random, 6)) values[random.integer(0, count)] = random.pick([NaN, Infinity, 3.4e38]);
        return values.slice(0, count).map((value) => codeOf(value, formats[at]));
      };
      return randomView(random, formats[at], [...outer, columns], fill).view;
    });
    const sides = someSides(random, dtype, rows);
    usingAny(random, () => {
      const [eager, traced] = [program, compiled].map((each) => outcomeOf(() => each(source, x, sides)));
      assertSameOutcome(traced, eager, `${name} of ${dtype}[${source.shape}] with [${x.shape}], compiled call ${call}`);
    });
  }
}
