/** Runs each row of the table in docs/moving.md. Inputs are chosen to show nntrainer's quirks, were they ours. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import * as library from '../../src/index.js';
import { full, tensor, Tensor, zeros } from '../../src/index.js';
import { threefry } from '../support/threefry.js';
import { range } from './support/trial.js';

const page = readFileSync(new URL('../../docs/moving.md', import.meta.url), 'utf8');
const table = page.slice(page.indexOf('| nntrainer | Here |'));
const rows = [...table.matchAll(/^\| (.+?) \| `(.+?)`/gm)].map(([, name, code]) => [name.replaceAll('`', ''), code]);

const of = (values: number[], shape = [1, 1, 2, 2], dtype = 'float32') => tensor(values, { shape, dtype });
const batch = () => of([1, 2, 3, 4, 8, 7, 9, 9], [2, 1, 2, 2]);
const draws = (stream: number) => range(4).map((at) => (threefry(1, at, stream)[0] >>> 8) / 2 ** 24);
const halves = () => zeros([1, 1, 2, 2], { dtype: 'float16' });

/** The variables that differ from the usual ones, and the values in row-major order, with the shape if it is new. */
type Example = [variables: object, values: unknown, shape?: number[]];

const EXAMPLES: Record<string, Example[]> = {
  'add(m, α), add_strided': [
    [{}, [11, 14, 17, 20]],
    [{ alpha: 0 }, [1, 2, 3, 4]],
    [{ alpha: 1, m: of([5, 7, 6, 8]).transpose([0, 1, 3, 2]) }, [6, 8, 10, 12]],
  ],
  subtract: [[{}, [-4, -4, -4, -4]]],
  'multiply(m, out, β), multiply_strided': [[{}, [10, 17, 26, 37]]],
  divide: [[{ m: of([2, 0], [1, 1, 1, 2]) }, [0.5, Infinity, 1.5, Infinity]]],
  pow: [[{}, [1, 4, 9, 16]]],
  'getBatchSlice(start, n)': [[{ a: batch(), start: 1, n: 1 }, [8, 7, 9, 9]]],
  'getSharedDataTensor(dim, offset), makeSharedDataTensor': [[{ a: batch(), offset: 3, size: 4 }, [4, 8, 7, 9]]],
  split: [[{}, [2, 4], [1, 1, 2, 1]]],
  cat: [[{}, [1, 2, 5, 6, 3, 4, 7, 8], [1, 1, 2, 4]]],
  sum_by_batch: [[{ a: batch() }, [10, 33], [2, 1, 1, 1]]],
  'sum(axis, out, α, β)': [[{ axis: 2, out: full([1, 1, 1, 2], 10) }, [13, 17], [1, 1, 1, 2]]],
  average: [[{ axis: 3 }, [1.5, 3.5], [1, 1, 2, 1]]],
  'dot(m)': [
    [{ m: of([5, 6, 7, 8], [2, 1, 1, 2]) }, [19, 22, 43, 50]],
    [
      { a: full([1, 1, 1, 3000], 1, { dtype: 'float16' }), m: full([1, 1, 3000, 1], 1, { dtype: 'float16' }) },
      [3000],
      [1, 1, 1, 1],
    ],
  ],
  'dot(m, out, trans, trans_m, β) of matrices': [
    [{ a: of([1, 2, 3, 4], [2, 2]), m: of([5, 6, 7, 8], [2, 2]), out: full([2, 2], 10) }, [28, 36, 39, 51], [2, 2]],
  ],
  dotBatched: [[{ a: batch(), m: of([1, 0, 0, 1], [2, 1, 2, 1]) }, [1, 3, 7, 9], [2, 1, 2, 1]]],
  'transpose("0:2:1")': [[{}, [1, 3, 2, 4]]],
  'NCHW to NHWC': [[{ a: of(range(6), [1, 2, 1, 3]) }, [0, 3, 1, 4, 2, 5], [1, 1, 3, 2]]],
  'NHWC to NCHW': [[{ a: of([0, 3, 1, 4, 2, 5], [1, 1, 3, 2]) }, range(6), [1, 2, 1, 3]]],
  'dropout_mask(p)': [
    [{}, draws(3).map((u) => (u >= 0.5 ? 2 : 0))],
    [{ p: 0 }, [1, 1, 1, 1]],
  ],
  'filter_mask(len, reverse)': [
    [{ len: tensor([1, 3]), size: 3, reverse: false }, [1, 0, 0, 1, 1, 1], [2, 3]],
    [{ len: tensor([1, 9]), size: 3, reverse: true }, [0, 1, 1, 0, 0, 0], [2, 3]],
  ],
  'zoneout_mask(p)': [
    [{}, draws(3).map((u) => Number(u < 0.5))],
    [{ p: 0 }, [0, 0, 0, 0]],
  ],
  setRandNormal: [[{}, [...library.randn([4], { seed: 1 }).toFloat32Array()].map((z) => z * 0.05)]],
  setRandUniform: [[{}, draws(2).map((u) => u * 0.1 - 0.05)]],
  setRandBernoulli: [[{ a: halves() }, draws(3).map((u) => Number(u < 0.5))]],
  'LeCun, Xavier and He initialisers': [[{}, draws(2).map((u) => (2 * u - 1) * Math.sqrt(3 / 4))]],
  'setValue, setZero': [[{ a: of([NaN, Infinity, 1, 2]) }, [0, 0, 0, 0]]],
  'copy, copyData, copy_with_stride': [[{ a: halves().flip() }, [5, 6, 7, 8]]],
  clone: [[{}, [1, 2, 3, 4]]],
  argmax: [[{ a: batch() }, [3, 2], [2]]],
  l2norm: [[{ a: of([300, 0, 0, 400], undefined, 'float16') }, [500], []]],
  max_abs: [
    [{ a: of([-5, 1, 0, 0]) }, [-5], []],
    [{ a: of([1, -5, 0, 0]) }, [-5], []],
  ],
  normalization: [[{ a: batch() }, [0, 1, 2, 3, 7, 6, 8, 8].map((x) => x / 8), [2, 1, 2, 2]]],
  standardization: [
    [{}, [-3, -1, 1, 3].map((x) => x / Math.sqrt(5))],
    [{ a: of([7, 7, 7, 7], undefined, 'float16') }, [0, 0, 0, 0]],
  ],
  rotate_180: [[{}, [4, 3, 2, 1]]],
  '==': [
    [{ m: of([1, 2, 3, 4.000005]) }, true],
    [{ m: of([1, 2, 3, 4.00002]) }, false],
  ],
  print: [[{ a: tensor([1, 2]) }, 'Tensor float32 [2] [1, 2]']],
  'chain()…run()': [[{}, [12, 16, 20, 24]]],
};

it('has an example for each row of the table', () => {
  assert.deepEqual(
    rows.map(([name]) => name),
    Object.keys(EXAMPLES),
  );
});

for (const [name, code] of rows) {
  it(`maps ${name}`, () => {
    for (const [own, values, shape = [1, 1, 2, 2]] of EXAMPLES[name]) {
      const usual = { a: of([1, 2, 3, 4]), m: of([5, 6, 7, 8]), out: full([1, 1, 2, 2], 10), dim: [1, 1, 2, 2] };
      const scope = { ...library, ...usual, alpha: 2, beta: 0.5, p: 0.5, seed: 1, ...own };
      const result = [new Function(...Object.keys(scope), `return ${code}`)(...Object.values(scope))].flat().at(-1);
      if (!(result instanceof Tensor)) {
        assert.equal(result, values);
        continue;
      }
      assert.deepEqual(result.shape, shape);
      result.toFloat64Array().forEach((actual, at) => {
        const expected = (values as number[])[at];
        assert.ok(actual === expected || Math.abs(actual - expected) < 1e-6, `${actual} is not ${expected}`);
      });
    }
  });
}
