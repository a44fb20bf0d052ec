/** rq1, rq2 and rq4: their definition, their estimates, and their rows. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { useBackend } from '../../src/backends/runtime.js';
import {
  arange,
  compile,
  concat,
  fromCodes,
  fromPlain,
  linear,
  prepare,
  quantize,
  randn,
  search,
  stack,
  tensor,
  zeros,
} from '../../src/index.js';
import { assertClose } from '../graph/support.js';
import { assertSameQuantized } from '../io/quantized.js';
import { availableBackends, onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { guardedTensor, range } from './support/numbers.js';
import {
  awkward,
  bytesOf,
  dot,
  everything,
  LEVELS,
  levelsIn,
  LLOYD_MAX,
  METRICS,
  split,
  vectors,
} from './support/rotation.js';

const DTYPES = ['rq1', 'rq2', 'rq4'] as const;
const random = seeded(SEED);

function assertNear(actual: number, expected: number, tolerance: number, what: string) {
  assert.ok(Math.abs(actual - expected) <= tolerance, `${what} is ${actual}, not ${expected}`);
}

/** `[queries, rows]`, in the corpus's order. */
function allScores(queries, corpus, metric) {
  const { indices, scores } = search(queries, corpus, { k: corpus.shape[0], metric });
  return scores.gather(indices.neg().topk(corpus.shape[0]).indices, { axis: 1 });
}

onEachBackend(
  'rotated codes',
  () => {
    for (const dtype of DTYPES) {
      it(`${dtype} has the levels, numbers and scores of its definition`, () => {
        const columns = random.pick([random.integer(3, 70), random.integer(257, 290), 64]);
        const [x, queries] = [vectors(19, columns), vectors(random.pick([1, 2, 7]), columns, 2)];
        const codes = quantize(guardedTensor(x.toArray() as number[][]), dtype, { seed: SEED });
        const [centre, signs, packed] = [codes.centre!, codes.signs!, codes.codes].map(
          (each) => each.toArray() as never,
        );
        const rough = dtype === 'rq1' ? 2 ** -8 : 1e-5;
        const rows = (x.toArray() as number[][]).map((row, at) => {
          const { projection, residual } = split(row, centre, signs);
          const [levels, norm] = [levelsIn(dtype, packed[at], columns), Math.hypot(...residual)];
          const step = ((norm / Math.sqrt(columns)) * LLOYD_MAX[dtype][0]) / LEVELS[dtype].at(-1)!;
          residual.forEach((value, column) => {
            const least = Math.min(...LEVELS[dtype].map((level) => Math.abs(Math.abs(value) - level * step)));
            assertNear(
              value,
              levels[column] * step,
              least + 0.01 * Math.abs(value) + 1e-5,
              `column ${column} of ${columns}`,
            );
          });
          const own = [codes.scales!, codes.projections!, codes.residualNorms!].map(
            (side) => side.take(at).item() as number,
          );
          assertNear(own[0], norm ** 2 / dot(residual, levels), rough * own[0], 'the scale');
          assertNear(own[1], projection, 1e-5 * Math.hypot(...row), 'the projection');
          assertNear(own[2], norm, rough * norm, 'the norm');
          return { levels, scale: own[0], projection, norm: own[2] };
        });
        const scores = METRICS.map((metric) => allScores(queries, codes, metric).toArray() as number[][]);
        const decoded = linear(queries, codes).toArray() as number[][];
        (queries.toArray() as number[][]).forEach((query, which) => {
          const { projection: along, residual } = split(query, centre, signs);
          const across = Math.hypot(...residual);
          rows.forEach(({ levels, scale, projection, norm }, at) => {
            const shared = scale * dot(residual, levels);
            // Six deviations of what rounding the query to bytes adds.
            const bound =
              ((6 * Math.max(...residual.map(Math.abs))) / 127 / Math.sqrt(12)) * scale * Math.hypot(...levels);
            const [product, lengths] = [
              shared + along * projection,
              Math.hypot(...query) * Math.hypot(projection, norm),
            ];
            const squared = (along - projection) ** 2 + across ** 2 + norm ** 2 - 2 * shared;
            assertNear(decoded[which][at], product, 1e-5 * lengths, 'the product with the values');
            assertNear(scores[0][which][at], product, bound, 'dot');
            assertNear(scores[1][which][at], product / lengths, bound / lengths, 'cosine');
            assertNear(scores[2][which][at] ** 2, Math.max(squared, 0), 2 * bound, 'euclidean');
          });
        });
      });
    }
  },
  { reducedFeatures: true },
);

const backends = availableBackends('the same rotated codes', { reducedFeatures: true });
it('give the same bytes, values and scores on every backend', () => {
  for (const [dtype, rows, columns] of [
    ['rq1', 1100, random.integer(1, 40)],
    ['rq2', 37, random.integer(500, 1100)],
    ['rq4', 300, 384],
  ] as const) {
    const [x, queries] = [awkward(rows, columns), vectors(5, columns, 2)];
    const results = backends.map((backend) => {
      useBackend(backend);
      const [codes, values] = everything(x, dtype);
      const found = METRICS.flatMap((metric) => Object.values(search(queries, codes, { metric })));
      return [codes, values, ...found].map(bytesOf);
    });
    for (const [at, own] of results.entries())
      own.forEach((bytes, part) =>
        assert.ok(bytes === results[0][part], `${dtype} ${columns}, part ${part} on ${backends[at].name}`),
      );
  }
  useBackend(backends[0]);
});

for (const dtype of DTYPES) {
  it(`${dtype} has unbiased scores, with no more than the error of its grid`, () => {
    const [columns, seeds, distortion] = [96, 120, LLOYD_MAX[dtype][1] / (1 - LLOYD_MAX[dtype][1])];
    const x = vectors(8, columns);
    // A query that is near a row shows any shrinkage, and one in a single column any fault of the rotation.
    const queries = concat([
      x.slice(0, 3).add(vectors(3, columns, 2, 0).mul(0.5)),
      arange(columns).eq(90).to('float32').reshape([1, -1]),
    ]);
    const all = range(seeds).map((seed) => quantize(x, dtype, { seed }));
    const lengths = [queries, x].map((each) => each.norm({ axis: 1, keepDims: true }));
    const across = quantize(queries, 'rq4', { like: all[0] }).residualNorms!;
    const deviation = across.mul(all[0].residualNorms!.transpose()).mul(Math.sqrt(distortion / (columns - 1)));
    for (const metric of METRICS) {
      const power = metric === 'euclidean' ? 2 : 1;
      const own = metric === 'cosine' ? deviation.div(lengths[0].mul(lengths[1].transpose())) : deviation.mul(power);
      const errors = stack(all.map((codes) => allScores(queries, codes, metric).pow(power)))
        .sub(allScores(queries, x, metric).pow(power))
        .div(own);
      assertNear(
        errors.mean({ axis: 0 }).abs().max().item() as number,
        0,
        4 / Math.sqrt(seeds),
        `the bias of ${metric}`,
      );
      assertNear(Math.sqrt(errors.pow(2).mean().item() as number), 0.9, 0.15, `the error of ${metric}`);
    }
  });
}

it('find the same rows at any scale, and whatever mean the rows share', () => {
  const [x, queries] = [vectors(400, 64, 1, 0), vectors(20, 64, 2, 0)];
  for (const metric of METRICS) {
    const { indices, scores } = search(queries, quantize(x, 'rq4'), { metric });
    for (const size of metric === 'dot' ? [2 ** -50, 2 ** 50] : [2 ** -100, 2 ** 100]) {
      const scaled = search(queries.mul(size), quantize(x.mul(size), 'rq4'), { metric });
      assert.deepEqual(scaled.indices.toArray(), indices.toArray());
      assertClose(scaled.scores, scores.mul(size ** { dot: 2, cosine: 0, euclidean: 1 }[metric]), 1e-6);
    }
  }
  const [found, truth] = [quantize(x.add(1000), 'rq4'), x.add(1000)].map(
    (corpus) => search(queries.add(1000), corpus, { metric: 'euclidean' }).indices,
  );
  const recall = found
    .reshape([20, 10, 1])
    .eq(truth.reshape([20, 1, 10]))
    .any({ axis: 2 })
    .mean();
  assert.ok((recall.item() as number) > 0.85);
});

it('slice, take, join and update, with masks and candidates, and under compile', () => {
  const [x, queries] = [vectors(50, 45), vectors(3, 45, 2)];
  for (const dtype of DTYPES) {
    const codes = quantize(x, dtype);
    const picks = [40, 3, 3, 17];
    assertSameQuantized(codes.take(picks), quantize(x.take(picks), dtype, { like: codes.slice(0, 0) }));
    assertSameQuantized(
      concat([codes.slice(0, 7), quantize(x.slice(7), dtype, { like: fromPlain(structuredClone(codes.asPlain())) })]),
      codes,
    );
    assertSameQuantized(codes.update(x.slice(48), { at: 0 }), codes.take([48, 49, ...range(50).slice(2)]));
    const { scales, projections, residualNorms, centre, signs } = codes;
    assertSameQuantized(fromCodes(codes.codes, { dtype, scales, projections, residualNorms, centre, signs }), codes);
    assertSameQuantized(compile((rows) => quantize(rows, dtype))(x), codes);
    assertSameQuantized(quantize(x.to('float64').transpose().contiguous().transpose(), dtype), codes);
    assertClose(linear(queries, prepare(codes)), linear(queries, codes.to('float32')), 1e-6);
    for (const metric of METRICS) {
      const expected = search(queries, codes.slice(1, undefined, { step: 3 }), { metric, k: 5 });
      const mask = tensor(range(50).map((row) => row % 3 === 1));
      const candidates = arange(50, { start: 1, step: 3, dtype: 'int32' }).broadcastTo([3, 17]);
      const compiled = compile((own, corpus) => search(own, corpus, { metric, k: 5, mask }));
      for (const found of [compiled(queries, codes), search(queries, codes, { metric, k: 5, candidates })]) {
        assert.deepEqual(found.indices.toArray(), expected.indices.mul(3).add(1).toArray());
        assert.deepEqual(found.scores.toArray(), expected.scores.toArray());
      }
    }
  }
});

it('take empty, lone and very wide rows', () => {
  assert.deepEqual(quantize(zeros([0, 5]), 'rq2').to('float32').shape, [0, 5]);
  assert.deepEqual(search(zeros([0]), quantize(zeros([2, 0]), 'rq2')).scores.toArray(), [0, 0]);
  assert.deepEqual(
    quantize(zeros([2, 3]), 'rq1')
      .to('float32')
      .abs()
      .max()
      .item(),
    0,
  );
  assert.deepEqual(
    quantize(tensor([[2], [-2]]), 'rq4')
      .to('float32')
      .toArray(),
    [[2], [-2]],
  );
  assertClose(quantize(tensor([3, -4, 1]), 'rq1').to('float32'), tensor([3, -4, 1]), 1e-4);
  const wide = randn([20, 32768], { seed: 1 });
  const codes = quantize(wide, 'rq4');
  assertNear(codes.to('float32').sub(wide).pow(2).mean().item() as number, 0.0092, 0.0005, 'the squared error');
  assert.deepEqual(search(wide, codes, { k: 1 }).indices.reshape([20]).toArray(), range(20));
});

it('refuse what they cannot hold or join', () => {
  const [x, other] = [vectors(4, 8), quantize(vectors(4, 8, 2), 'rq2')];
  const withValue = (value: number) => x.update(tensor([[1, 2, value, 4, 5, 6, 7, 8]]), { at: 2 });
  for (const [act, code, message] of [
    [() => quantize(withValue(NaN), 'rq2'), 'INVALID_ARGUMENT', /row 2 has NaN in column 2/],
    [
      () => compile((rows) => quantize(rows, 'rq2'))(withValue(-Infinity)),
      'INVALID_ARGUMENT',
      /row 2 has -Infinity in column 2/,
    ],
    [() => quantize(withValue(3e38), 'rq2'), 'OVERFLOW', /row 2 .* too large for rq2/],
    [() => quantize(zeros([1, 32769]), 'rq1'), 'TOO_LARGE', /at most 32768 values/],
    [() => concat([quantize(x, 'rq2'), other]), 'INVALID_ARGUMENT', /different centres.*like/],
    [() => compile((a, b) => concat([a, b]))(quantize(x, 'rq2'), other), 'INVALID_ARGUMENT', /different centres/],
    [() => quantize(x, 'rq2').update(other, { at: 0 }), 'INVALID_ARGUMENT', /different centres/],
    [() => quantize(x, 'rq2', { like: quantize(x, 'int8') }), 'INVALID_ARGUMENT', /like must be rq1, rq2 or rq4/],
    [() => quantize(vectors(4, 9), 'rq2', { like: other }), 'INVALID_ARGUMENT', /rows of 9/],
    [() => quantize(x, 'rq2', { like: other, seed: 1 }), 'INVALID_ARGUMENT', /seed must be absent/],
    [() => quantize(x, 'int8', { like: other }), 'UNKNOWN_OPTION', /like/],
    [() => fromCodes(other.codes, { dtype: 'rq2', scales: other.scales }), 'INVALID_ARGUMENT', /residualNorms must be/],
  ] as const)
    assert.throws(act, { code, message });
});
