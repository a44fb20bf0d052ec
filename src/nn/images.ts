/** Reads the arguments of operations on batches of images. */
import { checkChoice, invalidArgument } from '../core/arguments.js';
import { show } from '../core/errors.js';
import type { Spec } from '../ops/shapes.js';
import { invalidShape } from '../ops/shapes.js';
import { spanOf, type Slide, type Window } from '../ops/windows/window.js';
import { valueOf, type Tensor } from '../tensor/tensor.js';

/** One size for both axes, or `[height, width]`. */
export type Size2d = number | readonly [height: number, width: number];

/** The order of a batch of images' axes. */
export interface LayoutOptions {
  /** `NCHW` by default. `NHWC`, with the channels last, is the faster. */
  layout?: 'NCHW' | 'NHWC';
}

const LARGEST_SIZE = 1 << 16;

export function readSize2d(operation: string, name: string, value: unknown, min: number): [number, number] {
  const pair: unknown[] = Array.isArray(value) ? Array.from(value) : [value, value];
  const fits = (size: unknown): boolean =>
    Number.isInteger(size) && (size as number) >= min && (size as number) <= LARGEST_SIZE;
  if (pair.length === 2 && pair.every(fits)) return pair as [number, number];
  throw invalidArgument(operation, name, `an integer from ${min} to ${LARGEST_SIZE}, or a pair of them`, value);
}

export function isChannelsLast(operation: string, layout: unknown = 'NCHW'): boolean {
  return checkChoice(operation, 'layout', layout, ['NCHW', 'NHWC']) === 'NHWC';
}

/** Calls `body` on the images with their channels last, and gives its result in their own layout. */
export function withChannelsLast(
  operation: string,
  x: Tensor,
  layout: unknown,
  body: (images: Spec) => Tensor,
): Tensor {
  const last = isChannelsLast(operation, layout);
  const { shape } = valueOf(operation, 'the input', x);
  if (shape.length !== 4 || shape.includes(0, 1)) {
    const wanted = last ? '[images, height, width, channels]' : '[images, channels, height, width]';
    throw invalidShape(
      operation,
      `the input must be ${wanted}, with at least one pixel and channel, not ${show(shape)}`,
    );
  }
  const result = body(valueOf(operation, 'the input', last ? x : x.transpose([0, 2, 3, 1])));
  return last ? result : result.transpose([0, 3, 1, 2]).contiguous();
}

type Sizes = Record<'taps' | 'stride' | 'dilation' | 'padding', readonly number[]>;

/** With `ceil`, a last window may hang over the far edge, if it starts on a pixel. */
export function windowOver(operation: string, images: Spec, sizes: Sizes, ceil = false): Window {
  const slide = (axis: number): Slide => {
    const [taps, stride, dilation, padding] = [sizes.taps, sizes.stride, sizes.dilation, sizes.padding].map(
      (pair) => pair[axis],
    );
    const pixels = images.shape[axis + 1];
    const span = spanOf({ taps, dilation });
    const steps = (pixels + 2 * padding - span) / stride;
    const windows = 1 + (ceil && Math.ceil(steps) * stride < pixels + padding ? Math.ceil(steps) : Math.floor(steps));
    if (windows > 0) return { pixels, windows, taps, stride, dilation, padding };
    const side = ['height', 'width'][axis];
    throw invalidShape(
      operation,
      `a window of ${side} ${span} does not fit images of ${side} ${pixels} with padding ${padding}`,
    );
  };
  return [slide(0), slide(1)];
}
