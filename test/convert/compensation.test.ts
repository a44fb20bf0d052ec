/** Error-compensated rounding, against GPTQ as it is usually written: in float64, by the inverse of the Hessian. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Cholesky } from '../../src/convert/calibration/cholesky.js';
import { quantizeCompensated } from '../../src/convert/calibration/compensation.js';
import { Hessian } from '../../src/convert/calibration/hessian.js';
import { SCHEMES } from '../../src/formats/schemes.js';
import { allClose, concat, quantize, randn, zeros, type Tensor } from '../../src/index.js';
import { targetOf, type SchemeTarget } from '../../src/reports/planning/target.js';
import { onEachBackend } from '../support/backends.js';
import { SEED } from '../support/random.js';

/** Of inputs that lie mostly in a few directions, and whose columns differ in size. */
function momentsOf(columns: number) {
  const common = randn([4 * columns, columns >> 3], { seed: SEED }).matmul(
    randn([columns >> 3, columns], { seed: SEED + 1 }),
  );
  const inputs = common.add(randn(common.shape, { seed: SEED + 2 })).mul(
    randn([columns], { seed: SEED + 3 })
      .mul(0.5)
      .exp(),
  );
  return inputs.transpose().matmul(inputs);
}

function lossOf(weight: Tensor, rounded: { to(dtype: string): Tensor }, moments: Tensor) {
  const errors = rounded.to('float32').sub(weight);
  return errors.matmul(moments).mul(errors).sum().item() as number;
}

const schemeTarget = (flags) => targetOf({ ...flags, pure: true }) as SchemeTarget;

/** Gauss-Jordan elimination of one column, which is also how GPTQ takes a rounded column out of the inverse. */
function sweep(matrix: number[][], k: number) {
  const [pivot, line] = [matrix[k][k], [...matrix[k]]];
  return matrix.map((row, i) =>
    row.map((value, j) =>
      i === k ? (j === k ? 1 : value) / pivot : j === k ? -value / pivot : value - (row[k] * line[j]) / pivot,
    ),
  );
}

function textbook(
  weight: number[][],
  moments: number[][],
  order: number[],
  round: (value: number, row: number) => number,
) {
  let inverse = order.reduce(sweep, moments);
  const rows = weight.map((row) => [...row]);
  order.forEach((k, turn) => {
    rows.forEach((row, at) => {
      const rounded = round(row[k], at);
      for (const j of order.slice(turn + 1)) row[j] -= ((row[k] - rounded) / inverse[k][k]) * inverse[k][j];
      row[k] = rounded;
    });
    inverse = sweep(inverse, k);
  });
  return rows;
}

const GGML = SCHEMES.filter(({ family, writable }) => family === 'ggml' && writable).map(({ name }) => name);
let turn = SEED;

onEachBackend('compensated rounding', () => {
  it('factors and solves, across blocks', async () => {
    for (const size of [8, 150]) {
      const [matrix, right] = [momentsOf(size), randn([size, 3], { seed: 1 })];
      const cholesky = await Cholesky.of(matrix);
      const [upper, scale] = [cholesky.upper.to('float64'), matrix.max().item() as number];
      assert.ok(allClose(upper.transpose().matmul(upper), matrix.to('float64'), { atol: 1e-5 * scale }));
      assert.ok(
        allClose(upper.take(size - 1).slice(0, -1), zeros([size - 1], { dtype: 'float64' }), {
          atol: 1e-3 * Math.sqrt(scale),
        }),
      );
      const solved = (await cholesky.solve(right)).to('float64');
      assert.ok(allClose(matrix.to('float64').matmul(solved), right.to('float64'), { atol: 0.01 }));
    }
  });

  for (const [to, lowest, highest] of [
    ['int4', -8, 7],
    ['uint4', 0, 15],
  ] as const) {
    it(`gives GPTQ's codes in ${to}`, async () => {
      const [weight, moments] = [randn([19, 96], { seed: SEED }), momentsOf(96)];
      const hessian = new Hessian(moments, 0);
      const rounded = await quantizeCompensated(weight, schemeTarget({ to }), hessian);
      const [scales, points] = [rounded.scales!, rounded.zeroPoints ?? zeros([19])].map(
        (each) => each.to('float32').data,
      );
      const order = Array.from((await hessian.factored(32)).order.data as Int32Array).reverse();
      const expected = textbook(weight.toArray() as never, moments.toArray() as never, order, (value, row) => {
        const code = Math.min(Math.max(Math.round(value / scales[row]) + points[row], lowest), highest);
        return (code - points[row]) * scales[row];
      });
      const actual = rounded.to('float32').toArray() as number[][];
      // A value within rounding of a tie sends the rest of its row another way.
      const same = actual.filter((row, at) =>
        row.every((value, column) => Math.abs(value - expected[at][column]) < 1e-5),
      );
      assert.ok(same.length >= 15, `${same.length} rows of 19`);
    });
  }

  // The backends share the types out, and each takes them all with DEMITENSOR_TEST_ALL.
  const share = turn++ % 3;
  for (const to of GGML.filter((_, at) => process.env.DEMITENSOR_TEST_ALL || at % 3 === share)) {
    it(`beats importance alone in ${to}, and keeps zeros`, async () => {
      const [weight, moments] = [concat([randn([20, 512], { seed: SEED }), zeros([1, 512])]), momentsOf(512)];
      const rounded = await quantizeCompensated(weight, schemeTarget({ to }), new Hessian(moments, 0.01));
      const importance = moments.reshape([-1]).slice(0, undefined, { step: 513 });
      const ratio = lossOf(weight, rounded, moments) / lossOf(weight, quantize(weight, to, { importance }), moments);
      assert.ok(ratio < 0.45, `${ratio}`);
      assert.deepEqual([rounded.dtype, rounded.shape], [to, [21, 512]]);
      assert.equal(rounded.to('float32').take(20).abs().max().item(), 0);
    });
  }
});
