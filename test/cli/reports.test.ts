/** The measuring and the plots behind `compare` and `search`, with no process. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { times } from '../../src/core/numbers.js';
import { tensor, type Tensor } from '../../src/index.js';
import { differenceOf } from '../../src/reports/differences.js';
import { figuresOf } from '../../src/reports/figures.js';
import { surveyPage } from '../../src/reports/page.js';
import { choicesOf } from '../../src/reports/planning/choices.js';
import { findSelves, outcomesOf } from '../../src/reports/recall.js';
import { sampleRows } from '../../src/search/rows/sampling.js';
import { statisticsOf } from '../../src/reports/statistics.js';
import { survey, type Subject } from '../../src/reports/survey.js';
import { onEachBackend } from '../support/backends.js';
import { seeded } from '../support/random.js';

const EXACT = { atol: 0, rtol: 0 };
const doubles = (values: number[]) => tensor(values, { dtype: 'float64' });
const padded = (values: number[], length = 32) => times(length, (at) => values[at] ?? 0);

/** A matrix that arrives a row at a time. */
function subject(name: string, rows: number[][]): Subject {
  const whole = tensor(rows);
  return {
    entry: { name, dtype: whole.dtype, shape: whole.shape, byteLength: whole.byteLength },
    kept: [],
    async *batches() {
      yield* whole.split(rows.length);
    },
  };
}

onEachBackend('reports', () => {
  it('count the values outside a tolerance, however the two sides are cut', async () => {
    const random = seeded(1);
    const pool = [0, -0, 1, 1.25, 1.5, -1, 8, 10.25, 10.5, NaN, Infinity, -Infinity];
    const cut = (whole: Tensor, step: number) =>
      times(Math.ceil(whole.size / step), (at) => whole.slice(at * step, (at + 1) * step));
    for (const { atol, rtol } of [EXACT, { atol: 0.25, rtol: 0.25 }]) {
      const a = times(300, () => random.pick(pool));
      const b = a.map((value, at) => (at < 100 ? value : random.pick(pool)));
      const outside = a.map((x, at) =>
        Number.isFinite(x + b[at]) ? Math.abs(x - b[at]) > atol + rtol * Math.abs(x) : !Object.is(x, b[at]),
      );
      const found = await differenceOf(cut(tensor(a), 90), cut(tensor(b).to('float16'), 60), { atol, rtol });
      const position = outside.indexOf(true);
      assert.deepEqual(
        [found.differing, found.first?.position, found.first?.values.map((value) => value.item())],
        [outside.filter(Boolean).length, position, [a[position], b[position]]],
      );
    }
  });

  it('tell 64-bit integers apart that are the same double', async () => {
    const a = tensor(BigInt64Array.of(2n ** 63n - 1n, -(2n ** 62n) - 1n, 2n ** 53n + 1n, -5n));
    const b = tensor(BigInt64Array.of(2n ** 63n - 2n, -(2n ** 62n) - 1n, 2n ** 53n - 1n, -5n));
    const count = async (other: Tensor, atol: number) =>
      (await differenceOf([a], [other], { atol, rtol: 0 })).differing;
    const near = doubles([2 ** 63, -(2 ** 62), 2 ** 53, -5]);
    assert.deepEqual([await count(b, 0), await count(b, 1), await count(near, 0), await count(near, 1)], [2, 1, 3, 0]);
  });

  it('give the same figures at either end of float64 as near 1', async () => {
    for (const unit of [2 ** -1020, 2 ** -540, 2 ** -452, 1, 2 ** 448, 2 ** 520, 2 ** 1020]) {
      const pieces = (...lists: number[][]) => lists.map((list) => doubles(list.map((value) => value * unit)));
      // The norm is 13, and that of the errors 5.
      const { loss } = await differenceOf(pieces([3, 4], [0], [12]), pieces([0, 4], [0], [8]), EXACT);
      assert.ok(Math.abs(figuresOf(loss, false).relativeError - 5 / 13) < 1e-15, `at ${unit}`);
      const reader = { elementsOf: () => pieces([2, 4, 4, 4], [NaN], [5, 5, 7, 9]) };
      const { mean, std } = await statisticsOf(undefined!, reader as never, () => {});
      assert.ok(Math.abs(mean! / unit - 5) + Math.abs(std! / unit - 2) < 1e-14, `${mean} and ${std} at ${unit}`);
    }
  });

  it('measure dtypes and schemes, and count magnitudes', async () => {
    // Each row's largest value makes its int8 scale a power of two.
    const rows = [padded([127 * 1024, -256]), padded([127, 1.25, 2 ** -26])];
    const { tensors } = await survey([subject('w', rows)], choicesOf('f16,int8'));
    const norm = Math.hypot(...rows.flat());
    const [half, bytes] = tensors[0].costs;
    assert.deepEqual([half.byteLength, half.overflowed, half.becameZero, half.largestError], [128, 1, 1, 64544]);
    assert.deepEqual(
      [bytes.byteLength, bytes.overflowed, bytes.becameZero, bytes.largestError],
      [72, undefined, 2, 256],
    );
    assert.ok(Math.abs(half.relativeError! - 64544 / norm) < 1e-12);
    assert.ok(Math.abs(bytes.relativeError! - Math.hypot(256, 0.25) / norm) < 1e-12);
    const counts = times(43, (at) => Number([-26, 0, 6, 8, 16].includes(at - 26)));
    assert.deepEqual(tensors[0].magnitudes, { lowest: -26, counts });
  });
});

describe('a survey', () => {
  it('goes on when a scheme refuses a tensor, which keeps its size', async () => {
    const subjects = [subject('mask', [padded([1]), padded([-Infinity])]), subject('w', [padded([1, 0.3])])];
    const { tensors, formats } = await survey(subjects, choicesOf('q8_0,f16'));
    assert.match(tensors[0].costs[0].refused!, /^row 1 has -Infinity/);
    assert.deepEqual(
      formats.map(({ byteLength, converted, nonFiniteChanged, worst }) => [
        byteLength,
        converted,
        nonFiniteChanged,
        worst?.name,
      ]),
      [
        [256 + 34, 1, 0, 'w'],
        [192, 2, 0, 'w'],
      ],
    );
  });

  it('makes a page in which names stay text, and every coordinate is a number', async () => {
    const name = `</title></svg><img src=x onerror="alert('&')">\u202e`;
    const choices = choicesOf('f64,f16,binary');
    for (const subjects of [[], [subject(name, [[0]])], [subject(name, [[1e-44, 0.3, 3e38]])]]) {
      const page = surveyPage(name, await survey(subjects, choices), choices);
      assert.doesNotMatch(page, /<img|<script|\u202e|="[^"]*(NaN|Infinity|undefined)/);
      assert.ok(page.includes('&#60;img src=x onerror=&#34;alert(&#39;&#38;&#39;)&#34;&#62;\\u202e'));
    }
  });

  it('plots a smaller format to the left, and a worse one higher', async () => {
    const choices = choicesOf('f16,bf16,e4m3');
    const page = surveyPage('in', await survey([subject('w', [[0.1, 0.3]])], choices), choices);
    const [half, brain, byte] = choices.map(({ label }) => {
      const [, kind, x, y] = new RegExp(`class="(\\w+)" cx="([\\d.]+)" cy="([\\d.]+)".*\\n.*>${label}<`).exec(page)!;
      return { kind, x: Number(x), y: Number(y) };
    });
    assert.ok(byte.x < half.x && half.x === brain.x && byte.y < brain.y && brain.y < half.y);
    assert.deepEqual([half.kind, brain.kind, byte.kind], ['best', 'beaten', 'best']);
  });
});

describe('recall', () => {
  const random = seeded(2);
  // Small integers give exact scores, with many ties.
  const rows = times(80, () => times(16, () => random.integer(-3, 3)));
  const total = (a: number[], b: number[], term: (x: number, y: number) => number) =>
    a.reduce((sum, x, at) => sum + term(x, b[at]), 0);
  const hamming = (a: number[], b: number[]) => total(a, b, (x, y) => Number(x > 0 !== y > 0));
  const distances = {
    dot: (a: number[], b: number[]) => -total(a, b, (x, y) => x * y),
    euclidean: (a: number[], b: number[]) => total(a, b, (x, y) => (x - y) ** 2),
  };

  for (const metric of ['dot', 'euclidean'] as const) {
    it(`by ${metric} counts ties, and never the query itself`, () => {
      const [k, selves, corpus] = [5, sampleRows(rows.length, 20), tensor(rows)];
      const hits = Array.from(selves, (self) => {
        const nearest = (distance: typeof hamming) =>
          rows
            .filter((_, row) => row !== self)
            .sort((a, b) => distance(rows[self], a) - distance(rows[self], b))
            .slice(0, k);
        const own = (row: number[]) => distances[metric](rows[self], row);
        const last = own(nearest(distances[metric])[k - 1]);
        return nearest(hamming).filter((row) => own(row) <= last).length;
      });
      // A shortlist of k leaves rescoring nothing to choose.
      const experiment = { corpus, queries: corpus.take(tensor(selves)), selves, metric, k, shortlist: k };
      const [[binary, rescored]] = outcomesOf(experiment, choicesOf('binary'));
      const expected = hits.reduce((a, b) => a + b) / (k * selves.length);
      assert.deepEqual(
        [binary.recall, rescored.recall, binary.byteLength, rescored.byteLength],
        [expected, expected, 160, 1760],
      );
    });
  }

  it('finds which queries are rows', () => {
    assert.deepEqual([...findSelves(tensor([rows[7], rows[9].with(0, 0.5)]), tensor(rows))], [7, -1]);
  });

  it('samples distinct rows from all over', () => {
    assert.deepEqual([...sampleRows(5, 5)], [0, 1, 2, 3, 4]);
    const picked = [...sampleRows(1000, 100)];
    assert.ok(picked.every((row, at) => Math.floor(row / 10) === at));
    assert.equal(new Set(picked.map((row) => row % 10)).size, 10);
  });
});
