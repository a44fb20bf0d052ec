/** Products of whole numbers, which every order of summation gives exactly, and of packed weights. */
import { compile, linear, prepare, type Tensor } from '../../../src/index.js';
import { guardedTensor, matrix, uniform } from '../../quantized/support/numbers.js';
import { asInt8, assertProduct } from '../../quantized/support/products.js';
import { ALL, fitting, randomQuantized } from '../../quantized/support/schemes.js';
import { assertCodes, named } from '../../support/codes.js';
import { codeOf, DTYPES, exactOperand, multiply, RARE_DTYPES } from '../../support/products.js';
import type { Random } from '../../support/random.js';
import { someSize, someSizes, sometimes } from '../draws.js';
import { assertSameOutcome } from '../outcomes.js';
import { onEverySetup } from '../setups.js';

const MOST_ELEMENTS = 1 << 16;

/** Rows, depth and columns. Half of the products are large enough for Wasm's threads. */
function someSides(random: Random) {
  for (;;) {
    const sides = someSizes(random, 3, sometimes(random) ? 1 << 24 : someSize(random, 1 << 18));
    if (sides.every((side, at) => side * sides[(at + 1) % 3] <= MOST_ELEMENTS)) return sides;
  }
}

export function products(random: Random) {
  const dtypes = random.pick(random.pick([DTYPES, DTYPES, RARE_DTYPES]));
  const [leftFormat, rightFormat, resultFormat] = dtypes.map(named);
  const [rows, depth, columns] = someSides(random);
  const batch = sometimes(random, 4) ? [random.integer(1, 3)] : [];
  const leftShape = [...batch, rows, depth];
  const rightShape = [...random.pick([batch, []]), depth, columns];
  const [left, right] = [exactOperand(random, leftFormat, leftShape), exactOperand(random, rightFormat, rightShape)];
  const sums = multiply(left.values, leftShape, right.values, rightShape, batch);
  const expected = Array.from(sums, (sum) => codeOf(sum, resultFormat));
  const eager = (a: Tensor, b: Tensor) => a.matmul(b);
  const product = sometimes(random) ? eager : compile(eager);
  for (const { title, result } of onEverySetup(random, () => [product(left.view, right.view)], assertSameOutcome))
    assertCodes(result[0], expected, () => `${title}: ${dtypes}, [${leftShape}] by [${rightShape}]`);
}

export function quantizedProducts(random: Random) {
  const [dtype, activations] = [random.pick(ALL), random.pick([undefined, 'int8'] as const)];
  const [rows, least, outputs] = someSides(random).map((side) => Math.min(side, 600));
  const depth = fitting(dtype, least);
  const { quantized, values } = randomQuantized(random, dtype, [outputs, depth]);
  const inputs = matrix(Math.min(rows, 70), depth, () => uniform(random));
  const x = guardedTensor(inputs);
  const eager = (input: Tensor, weight) => [linear(input, weight, { activations })];
  const compiled = compile(eager);
  const both = () => [...eager(x, quantized), ...compiled(x, quantized), ...compiled(x, prepare(quantized))];
  const seen = activations ? asInt8(inputs) : inputs;
  const checked = onEverySetup(random, both, assertSameOutcome);
  for (const { title, result } of checked) {
    const context = `${title}: [${x.shape}] by ${dtype}[${quantized.shape}], ${activations ?? 'float'} activations`;
    assertSameOutcome([result[1]], [result[0]], `${context}, compiled`);
    assertSameOutcome([result[2]], [result[0]], `${context}, prepared`);
    assertProduct(result[0], seen, values, context);
  }
}
