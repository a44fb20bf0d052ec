/** Over a thousand shapes and values through one compiled function. The later ones must need no more code or memory. */
import assert from 'node:assert/strict';
import { compile, linear, quantize, rand, search, valueAndGrad, type Tensor } from '../../../src/index.js';
import { assertCloseAtUnitScale, watch } from '../../graph/support.js';
import type { Random } from '../../support/random.js';
import { memoryHeld } from '../memory.js';
import { BACKENDS, using } from '../setups.js';

/** More than any cache of traces holds. */
const SHAPES_PER_HALF = 600;
/** A rare class of layout may first turn up late, but code for each size or value would take hundreds. */
const MOST_LATE_KERNELS = 15;
const MOST_LATE_MEGABYTES = 3;

/** Each takes `[rows, columns]` values, and a number that differs from call to call. */
const PROGRAMS: Record<string, (x: Tensor, n: number) => Tensor> = {
  'a chain': (x, n) =>
    x
      .mul(1 / n)
      .gelu()
      .clamp(-n, n)
      .pow(2)
      .to('bfloat16', { rounding: 'stochastic', seed: n })
      .isNaN()
      .sum(),
  normalising: (x, n) =>
    x
      .layerNorm({ eps: 1 / n })
      .softmax({ axis: 0 })
      .add(x.variance({ axis: 1, keepDims: true })),
  products: (x, n) =>
    linear(x, x, { bias: x.mean({ axis: 1 }) })
      .div(n)
      .tanh()
      .matmul(x),
  moving: (x, n) =>
    x
      .pad(
        [
          [n % 7, 0],
          [0, n % 50],
        ],
        { value: 1 / n },
      )
      .transpose()
      .take([n % 2, -1])
      .cumsum()
      .topk(1 + (n % 2)).values,
  gradients: (x, n) =>
    valueAndGrad((w: Tensor) =>
      w
        .dropout(1 / (n + 1), { seed: n })
        .logSoftmax()
        .mean(),
    )(x)[1],
  'quantised weights': (x, n) => linear(x, quantize(x, 'int8', { scale: 0.01 + 1 / n }), { activations: 'int8' }),
  'quantised blocks': (x, n) => quantize(x, 'uint4', { blockSize: 1 + (n % 300) }).to('float32'),
  searching: (x, n) => search(x, quantize(x, 'binary'), { k: 1 + (n % 100) }).scores,
};

export function shapes(random: Random) {
  const [name, program] = random.pick(Object.entries(PROGRAMS));
  const [titled, compiled] = [random.pick(BACKENDS), compile(program)];
  const [seen, kernels] = [new Set<string>(), new Set<string>()];
  const step = () => {
    const shape = [random.integer(2, 40), random.integer(2, 700)];
    if (seen.has(`${shape}`)) return;
    const n = seen.add(`${shape}`).size;
    const x = rand(shape, { seed: n });
    assertCloseAtUnitScale(compiled(x, n), program(x, n), 1e-4, `${name} of [${shape}]`);
  };
  const half = () => {
    const last = seen.size + SHAPES_PER_HALF;
    while (seen.size < last) for (const job of watch(titled.backend, step).jobs) kernels.add(job);
    return { kernels: kernels.size, megabytes: memoryHeld().live };
  };
  using(random, titled, 1, () => {
    let [early, late] = [half(), half()];
    // A cache that only some shapes enter may still be filling. A leak goes on growing.
    if (late.megabytes - early.megabytes > MOST_LATE_MEGABYTES) [early, late] = [late, half()];
    const context = `${name}: ${JSON.stringify(early)}, then ${JSON.stringify(late)}`;
    assert.ok(late.kernels - early.kernels <= MOST_LATE_KERNELS, `${context}, such as ${[...kernels].at(-1)}`);
    assert.ok(late.megabytes - early.megabytes <= MOST_LATE_MEGABYTES, context);
  });
}
