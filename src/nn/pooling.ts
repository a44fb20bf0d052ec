import { checkFlag, invalidArgument, readOptions } from '../core/arguments.js';
import { times } from '../core/numbers.js';
import { computeFormat, floatingFormat } from '../formats/promotion.js';
import type { Spec } from '../ops/shapes.js';
import { pool } from '../ops/windows/pooling.js';
import type { Slide, Window } from '../ops/windows/window.js';
import { tensor } from '../tensor/creation.js';
import { as } from '../tensor/reductions.js';
import { applyOp, type Tensor } from '../tensor/tensor.js';
import { readSize2d, windowOver, withChannelsLast, type LayoutOptions, type Size2d } from './images.js';

/** The options of `maxPool2d` and `avgPool2d`. */
export interface PoolOptions extends LayoutOptions {
  /** The window's size by default. */
  stride?: Size2d;
  /** On each side, and at most half of the window. 0 by default. */
  padding?: Size2d;
  /** Rounds the number of windows up, so that the last may hang over the edge. */
  ceil?: boolean;
}

const POOL_OPTIONS = ['stride', 'padding', 'ceil', 'layout'] as const;

function readWindow(operation: string, images: Spec, size: Size2d, options: PoolOptions): Window {
  const taps = readSize2d(operation, 'the size', size, 1);
  const stride = readSize2d(operation, 'stride', options.stride ?? taps, 1);
  const padding = readSize2d(operation, 'padding', options.padding ?? 0, 0);
  if (padding.some((width, axis) => 2 * width > taps[axis]))
    throw invalidArgument(operation, 'padding', `at most half of the window, ${taps.join(' by ')}`, options.padding);
  return windowOver(
    operation,
    images,
    { taps, stride, padding, dilation: [1, 1] },
    checkFlag(operation, 'ceil', options.ceil),
  );
}

/**
 * The largest value in each window, or NaN if it has one. The first of several largest gets the gradient.
 * @example
 * ```ts
 * maxPool2d(tensor([1, 2, 3, 4, 5, 6], { shape: [1, 1, 2, 3] }), 2, { stride: 1 }).toArray(); // => [[[[5, 6]]]]
 * ```
 */
export function maxPool2d(x: Tensor, size: Size2d, options?: PoolOptions): Tensor {
  const operation = 'maxPool2d';
  const asked = readOptions(operation, options, POOL_OPTIONS);
  return withChannelsLast(operation, x, asked.layout, (images) => {
    const window = readWindow(operation, images, size, asked);
    return applyOp(pool, [images], { window, gives: 'max', to: 'windows', format: images.format });
  });
}

function countsAlong({ pixels, windows, taps, stride, padding }: Slide, countPadding: boolean): number[] {
  const border = countPadding ? padding : 0;
  return times(windows, (window) => {
    const start = window * stride - padding;
    return Math.min(start + taps, pixels + border) - Math.max(start, -border);
  });
}

/**
 * The mean of each window. Padding counts as zeros unless `countPadding` is false.
 * @example
 * ```ts
 * avgPool2d(tensor([1, 2, 3, 4, 5, 6], { shape: [1, 1, 2, 3] }), 2, { stride: 1 }).toArray(); // => [[[[3, 4]]]]
 * ```
 */
export function avgPool2d(x: Tensor, size: Size2d, options?: PoolOptions & { countPadding?: boolean }): Tensor {
  const operation = 'avgPool2d';
  const { countPadding = true, ...asked } = readOptions(operation, options, [...POOL_OPTIONS, 'countPadding']);
  checkFlag(operation, 'countPadding', countPadding);
  return withChannelsLast(operation, x, asked.layout, (images) => {
    const window = readWindow(operation, images, size, asked);
    const format = floatingFormat(images.format);
    const sums = applyOp(pool, [images], { window, gives: 'sum', to: 'windows', format: computeFormat(format) });
    const [rows, columns] = window.map((slide) => tensor(Float32Array.from(countsAlong(slide, countPadding))));
    return as(sums.div(rows.reshape([-1, 1, 1]).mul(columns.reshape([-1, 1]))), format);
  });
}
