/** Convolution and pooling against their definitions. Values are small integers, so every sum is exact. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, configure, fromBytes, randn, tensor, valueAndGrad, zeros, type Tensor } from '../../src/index.js';
import { avgPool2d, conv2d, maxPool2d } from '../../src/nn/index.js';
import { assertClose, watch } from '../graph/support.js';
import { onEachBackend } from '../support/backends.js';
import { guarded } from '../support/guard.js';
import { seeded, type Random } from '../support/random.js';
import { sizeOf } from '../support/views.js';

const integers = (random: Random, shape: readonly number[], most = 3) =>
  tensor(
    Float64Array.from({ length: sizeOf(shape) }, () => random.integer(-most, most)),
    { shape },
  );

/** In the layout, and against a guard page. */
function laidOut(x: Tensor, layout: string, dtype: string) {
  const own = (layout === 'NHWC' ? x.transpose([0, 2, 3, 1]) : x).to(dtype);
  return fromBytes(guarded(own.toBytes()), { dtype, shape: own.shape });
}

const asNchw = (x: Tensor, layout: string) => (layout === 'NHWC' ? x.transpose([0, 3, 1, 2]) : x);

function assertExact(actual: Tensor, expected: Float64Array, shape: readonly number[], context: string) {
  assertClose(actual, tensor(expected, { shape }).to(actual.dtype), 0, context);
}

/** Visits each tap of each window that lies on a pixel. */
function forTaps([height, width], [rows, columns], { size, stride, padding, dilation = [1, 1] }, visit) {
  for (let window = 0; window < rows * columns; window++) {
    for (let tap = 0; tap < size[0] * size[1]; tap++) {
      const y = Math.floor(window / columns) * stride[0] + Math.floor(tap / size[1]) * dilation[0] - padding[0];
      const x = (window % columns) * stride[1] + (tap % size[1]) * dilation[1] - padding[1];
      if (y >= 0 && y < height && x >= 0 && x < width) visit(window, tap, y * width + x);
    }
  }
}

function checkConvolution(
  random: Random,
  { images, inputs, outputs, extent, size, layout, dtype, ...options },
  compiled,
) {
  const { groups, stride, padding, dilation } = options;
  const context = JSON.stringify({ images, inputs, outputs, extent, size, layout, dtype, compiled, ...options });
  const windows = extent.map(
    (pixels, axis) =>
      Math.floor((pixels + 2 * padding[axis] - (size[axis] - 1) * dilation[axis] - 1) / stride[axis]) + 1,
  );
  const shapes = [
    [images, groups * inputs, ...extent],
    [groups * outputs, inputs, ...size],
    [groups * outputs],
    [images, groups * outputs, ...windows],
  ];
  const operands = shapes.map((shape) => integers(random, shape));
  const [x, w, b, g] = operands.map((operand) => operand.toFloat64Array());
  const [dx, dw, db, y] = shapes.map((shape) => new Float64Array(sizeOf(shape)));
  for (let plane = 0; plane < images * groups * outputs; plane++) {
    const [filter, first] = [plane % (groups * outputs), plane * sizeOf(windows)];
    for (let at = first; at < first + sizeOf(windows); at++) [y[at], db[filter]] = [b[filter], db[filter] + g[at]];
    const source = Math.floor(plane / outputs) * inputs;
    const [pixels, taps] = [sizeOf(extent), sizeOf(size)];
    forTaps(extent, windows, { size, stride, padding, dilation }, (window, tap, pixel) => {
      for (let channel = 0; channel < inputs; channel++) {
        const [inX, inW] = [(source + channel) * pixels + pixel, (filter * inputs + channel) * taps + tap];
        y[first + window] += x[inX] * w[inW];
        dx[inX] += g[first + window] * w[inW];
        dw[inW] += g[first + window] * x[inX];
      }
    });
  }

  const both = valueAndGrad(([input, weight, bias]: Tensor[], weights: Tensor) => {
    const result = conv2d(input, weight, { ...options, bias, layout });
    return [result.to('float64').mul(weights).sum(), result];
  });
  const given = [laidOut(operands[0], layout, dtype), laidOut(operands[1], 'NCHW', dtype), operands[2].to(dtype)];
  const [[, result], gradients] = (compiled ? compile(both) : both)(given, laidOut(operands[3], layout, 'float64'));
  [asNchw(gradients[0], layout), gradients[1], gradients[2], asNchw(result, layout)].forEach((actual, at) => {
    assert.equal(actual.dtype, dtype);
    assertExact(actual, [dx, dw, db, y][at], shapes[at], `${['input', 'weight', 'bias', 'result'][at]} of ${context}`);
  });
}

const PLAIN = {
  images: 1,
  inputs: 2,
  outputs: 3,
  groups: 1,
  size: [3, 3],
  stride: [1, 1],
  padding: [1, 1],
  dilation: [1, 1],
  layout: 'NHWC',
  dtype: 'float32',
};

let backendsSeen = 0;

onEachBackend(
  'windows',
  (backend) => {
    // Each backend draws other cases, so that few rounds reach many shapes.
    const turn = backendsSeen++;

    it('conv2d and its gradients are the defined sums, for random shapes and options', () => {
      const random = seeded(1 + 10 * turn);
      for (let round = 0; round < Number(process.env.FUZZ_ROUNDS ?? 24); round++) {
        const pair = (choices: number[]) => [random.pick(choices), random.pick(choices)];
        const [size, dilation, padding] = [pair([1, 1, 2, 3, 5]), pair([1, 1, 1, 2]), pair([0, 0, 1, 3])];
        const extent = size.map(
          (taps, axis) => Math.max((taps - 1) * dilation[axis] + 1 - 2 * padding[axis], 1) + random.integer(0, 6),
        );
        const shape = {
          images: random.pick([0, 1, 2, 3]),
          inputs: random.pick([1, 1, 3, 9, 17]),
          outputs: random.pick([1, 2, 7, 20]),
          extent,
          size,
        };
        const options = { groups: random.pick([1, 1, 2, 9]), stride: pair([1, 1, 2, 3]), padding, dilation };
        const dtype = random.pick(
          process.env.FUZZ_ROUNDS ? ['float32', 'bfloat16', 'float16', 'float64'] : ['float32', 'bfloat16'],
        );
        checkConvolution(
          random,
          { ...shape, ...options, layout: random.pick(['NCHW', 'NHWC']), dtype },
          round % 2 === 0,
        );
      }
    });

    it('conv2d is the same where it is cut into slabs of images, or of rows', () => {
      const random = seeded(2);
      const wide = { ...PLAIN, inputs: 40, outputs: 2, size: [7, 7], padding: [3, 2] };
      checkConvolution(random, { ...wide, images: 5, extent: [16, 16] }, true);
      checkConvolution(random, { ...wide, extent: [70, 30] }, true);
      checkConvolution(random, { ...wide, extent: [150, 32], stride: [3, 1], dilation: [2, 1] }, false);
      checkConvolution(
        random,
        { ...PLAIN, extent: [5, 4], size: [1, 1], padding: [0, 0], dtype: 'float64', groups: 2 },
        true,
      );
    });

    it('conv2d takes int8, fp8 and packed dtypes', () => {
      const random = seeded(3);
      const [x, weight] = [
        [2, 3, 5, 4],
        [4, 3, 2, 2],
      ].map((shape) => integers(random, shape, 2));
      const expected = conv2d(x, weight, { padding: 1 });
      assertClose(conv2d(x.to('int8'), weight.to('int4'), { padding: 1 }), expected.to('int32'), 0);
      assertClose(conv2d(x.to('float4_e2m1fn'), weight.to('float8_e4m3fn'), { padding: 1 }), expected.to('float32'), 0);
    });

    it('a bias and an activation cost a compiled convolution no pass of their own', () => {
      const [x, weight, bias] = [[2, 6, 6, 8], [8, 8, 1, 1], [8]].map((shape, seed) => randn(shape, { seed }));
      const fused = compile(() => conv2d(x, weight, { bias, layout: 'NHWC' }).relu().add(x));
      assert.equal(watch(backend, fused).jobs.length, 1);
      assertClose(fused(), conv2d(x, weight, { bias, layout: 'NHWC' }).relu().add(x), 0);
    });

    it('gives the same bits on any number of threads', () => {
      const [x, weight] = [
        [8, 16, 20, 20],
        [24, 16, 3, 3],
      ].map((shape, seed) => randn(shape, { seed }));
      const bytesOn = (threads: number) => {
        configure({ threads });
        const [, gradients] = valueAndGrad(([a, b]) => maxPool2d(conv2d(a, b), 3, { stride: 2 }).norm())([x, weight]);
        return gradients.map((gradient) => gradient.toBytes());
      };
      assert.deepEqual(bytesOn(1), bytesOn(3));
    });

    it('second derivatives pass through convolution and pooling', () => {
      const random = seeded(4);
      const point = [
        [2, 2, 6, 6],
        [3, 2, 3, 3],
      ].map((shape, seed) => randn(shape, { seed, dtype: 'float64' }));
      for (const options of [{ stride: 2, padding: 2 }, { padding: 1 }]) {
        const inner = valueAndGrad(([x, w]: Tensor[]) =>
          avgPool2d(maxPool2d(conv2d(x, w, options), 2, { stride: 1 }), 2)
            .pow(2)
            .sum(),
        );
        const outer = (at: Tensor[]) =>
          inner(at)[1].reduce((sum, gradient) => sum.add(gradient.pow(2).sum()), zeros([], { dtype: 'float64' }));
        const direction = point.map(({ shape }) => integers(random, shape));
        const moved = (by: number) => outer(point.map((x, at) => direction[at].mulAdd(by, x))).item() as number;
        const slope = valueAndGrad(outer)(point)[1].reduce(
          (sum, gradient, at) => sum + (gradient.mul(direction[at]).sum().item() as number),
          0,
        );
        assert.ok(Math.abs((moved(1e-6) - moved(-1e-6)) / 2e-6 / slope - 1) < 1e-6);
      }
    });

    it('pooling and its gradients follow the definition, for random shapes and options', () => {
      const random = seeded(5 + 10 * turn);
      for (let round = 0; round < Number(process.env.FUZZ_ROUNDS ?? 24); round++) {
        const size = [0, 1].map(() => random.integer(1, 4));
        const [stride, padding] = [
          size.map(() => random.integer(1, 3)),
          size.map((taps) => random.integer(0, taps >> 1)),
        ];
        const [ceil, layout, isMax] = [
          random.pick([true, false]),
          random.pick(['NCHW', 'NHWC'] as const),
          round % 2 === 0,
        ];
        const dtype = isMax ? random.pick(['float32', 'bfloat16', 'float64']) : 'float32';
        const extent = size.map((taps) => taps + random.integer(0, 6));
        const windows = extent.map((pixels, axis) => {
          const count = Math[ceil ? 'ceil' : 'floor']((pixels + 2 * padding[axis] - size[axis]) / stride[axis]) + 1;
          return count - Number((count - 1) * stride[axis] >= pixels + padding[axis]);
        });
        const leading = [random.integer(1, 2), random.pick([1, 3, 8, 21])];
        const [input, weights] = [extent, windows].map((rest) => integers(random, [...leading, ...rest]));
        const [x, g] = [input, weights].map((operand) => operand.toFloat64Array());
        const [dx, y] = [x, g].map(({ length }) => new Float64Array(length));
        const members = Array.from({ length: sizeOf(windows) }, (): number[] => []);
        forTaps(extent, windows, { size, stride, padding }, (window, _, pixel) => members[window].push(pixel));
        y.forEach((_, at) => {
          const own = members[at % members.length].map(
            (pixel) => Math.floor(at / members.length) * sizeOf(extent) + pixel,
          );
          const counted = isMax ? [own.reduce((best, pixel) => (x[pixel] > x[best] ? pixel : best))] : own;
          for (const pixel of counted)
            [y[at], dx[pixel]] = [y[at] + x[pixel] / counted.length, dx[pixel] + g[at] / counted.length];
        });

        const options = { stride, padding, ceil, layout } as never as { layout: 'NCHW' };
        const [[, result], gradient] = valueAndGrad((images: Tensor) => {
          const pooled = isMax
            ? maxPool2d(images, size as never, options)
            : avgPool2d(images, size as never, { ...options, countPadding: false });
          return [pooled.mul(laidOut(weights, layout, dtype)).sum(), pooled];
        })(laidOut(input, layout, dtype));
        const context = JSON.stringify({ isMax, dtype, shape: input.shape, size, ...options });
        assertClose(asNchw(result, layout), tensor(y, { shape: weights.shape }).to(dtype), 1e-6, context);
        assertClose(asNchw(gradient, layout), tensor(dx, { shape: input.shape }).to(dtype), 1e-6, context);
      }
    });

    it('pooling keeps NaN, -Inf and integers, and never picks padding', () => {
      const row = (values: number[], dtype = 'float32') => tensor(values, { shape: [1, 1, 1, -1], dtype });
      const x = row([-Infinity, -Infinity, NaN, 5, -2, -1]);
      const [[, pooled], gradient] = valueAndGrad((own: Tensor) => [
        maxPool2d(own, [1, 2]).sum(),
        maxPool2d(own, [1, 2]),
      ])(x);
      assert.deepEqual([pooled.toArray(), gradient.toArray()], [[[[[-Infinity, NaN, -1]]]], [[[[1, 0, 1, 0, 0, 1]]]]]);
      for (const dtype of ['int4', 'int8', 'int64'])
        assertClose(maxPool2d(row([-7, -3, -5, -8], dtype), [1, 2], { padding: [0, 1] }), row([-7, -3, -8], dtype), 0);
      assertClose(avgPool2d(row([3, 2, 5, 7], 'int64'), [1, 2], { padding: [0, 1] }), row([1.5, 3.5, 3.5]), 0);
    });
  },
  { reducedFeatures: true },
);

it('windows refuse what does not fit, and say what would', () => {
  const [x, weight] = [zeros([1, 4, 5, 5]), zeros([6, 4, 3, 3])];
  for (const [call, code, message] of [
    [
      () => conv2d(x, weight, { layout: 'NHWC' }),
      'INVALID_SHAPE',
      /NHWC input \[1, 4, 5, 5\] the weight must be \[out, 5, height/,
    ],
    [() => conv2d(x, weight, { groups: 4 }), 'INVALID_SHAPE', /multiple of 4/],
    [() => conv2d(x, weight, { dilation: 3 }), 'INVALID_SHAPE', /window of height 7 does not fit images of height 5/],
    [() => conv2d(x, weight, { stride: [1, 0] }), 'INVALID_ARGUMENT', /stride must be an integer from 1/],
    [() => conv2d(x, weight, { bias: zeros([4]) }), 'INVALID_SHAPE', /bias must have shape \[6\]/],
    [() => conv2d(zeros([4, 5, 5]), weight), 'INVALID_SHAPE', /must be \[images, channels, height, width\]/],
    [() => conv2d(x, weight, { pad: 1 } as never), 'UNKNOWN_OPTION', /"pad"/],
    [() => maxPool2d(x, 2, { padding: 2 }), 'INVALID_ARGUMENT', /at most half/],
  ] as const) {
    assert.throws(call, { code, message });
  }
});
