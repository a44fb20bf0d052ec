/** Lays images out as matrices with a row for each window, a slab at a time so that they stay in cache. */
import { launch } from '../../backends/launch.js';
import { withTemporaries } from '../../backends/memory.js';
import { currentRuntime } from '../../backends/runtime.js';
import { clamp, product, times } from '../../core/numbers.js';
import type { Format } from '../../formats/format.js';
import { shortRunsJob } from '../../kernels/movement/short-runs.js';
import { isContiguous, permuted, reshaped, sliced, type View } from '../../kernels/view.js';
import { scalarView, temporary } from '../buffers.js';
import { copyInto } from '../execute.js';
import { spanOf, type Slide, type Window } from './window.js';

const SLAB_BYTES = 1 << 22;
/** The weights are packed again for each slab, so it has at least so many windows. */
const FEWEST_WINDOWS = 768;

/** Some whole images, or some rows of one. */
export interface Slab {
  readonly images: readonly [start: number, count: number];
  readonly rows: readonly [start: number, count: number];
}

function cut(view: View, axis: number, [start, count]: Slab['rows']): View {
  return sliced(view, { axis, start, count, step: 1 });
}

export function inSlab(view: View, { images, rows }: Slab): View {
  return cut(cut(view, 0, images), 1, rows);
}

function evenParts(size: number, most: number): [number, number][] {
  const count = Math.ceil(size / Math.ceil(size / Math.max(Math.floor(most), 1)));
  return times(Math.ceil(size / count), (part) => [part * count, Math.min(count, size - part * count)]);
}

/** Cuts `[images, rows, columns]`, where each of those takes `bytes`. The cut depends on nothing else. */
export function forSlabs([images, rows, columns]: readonly number[], bytes: number, visit: (slab: Slab) => void): void {
  const mostRows = Math.max(SLAB_BYTES / bytes, FEWEST_WINDOWS) / columns;
  for (const someImages of evenParts(images, mostRows / rows))
    for (const someRows of evenParts(rows, mostRows))
      withTemporaries(() => visit({ images: someImages, rows: someRows }));
}

/** Whether each window is just one pixel, and each pixel a window. */
export function isPointwise(window: Window): boolean {
  return window.every(
    ({ taps, stride, padding, pixels, windows }) => taps === 1 && stride === 1 && padding === 0 && pixels === windows,
  );
}

/** The pixels that the windows cover, from the first one's first tap on, with zeros for padding. */
function covered(operation: string, images: View, window: Window, format: Format): View {
  const extent = (slide: Slide): number => (slide.windows - 1) * slide.stride + spanOf(slide);
  const overlap = (view: View, shift: (slide: Slide) => number): View =>
    window.reduce((part, slide, axis) => {
      const [start, end] = [0, extent(slide)].map((at) => clamp(at - slide.padding, 0, slide.pixels));
      return cut(part, axis + 1, [start + shift(slide), end - start]);
    }, view);
  const inside = overlap(images, () => 0);
  const shape = [images.shape[0], ...window.map(extent), images.shape[3]];
  const whole = product(inside.shape) === product(shape);
  if (whole && format === images.format && isContiguous(cut(cut(images, 0, [0, 1]), 1, [0, 1]))) return inside;
  const padded = temporary(operation, { format, shape });
  if (!whole) copyInto(operation, padded, scalarView(0, format));
  copyInto(
    operation,
    overlap(padded, ({ padding }) => padding),
    inside,
  );
  return padded;
}

export function copyRuns(operation: string, output: View, input: View): View {
  launch(operation, shortRunsJob(currentRuntime().backend.target.vectorBytes, input, output));
  return output;
}

/**
 * Memory for patches, seen as `[images, rows, columns, tap rows, tap columns, groups, channels]` and as
 * `[groups, windows, taps · channels]`. Groups of one channel lie side by side, so that vectors can run across them.
 */
export function patchMemory(
  operation: string,
  shape: readonly number[],
  format: Format,
): { byTap: View; matrices: View } {
  const [groups, channels] = shape.slice(-2);
  const order = channels === 1 ? [0, 1, 2, 3, 4, 5, 6] : [5, 0, 1, 2, 3, 4, 6];
  const memory = temporary(operation, { format, shape: order.map((axis) => shape[axis]) });
  const byTap = permuted(
    memory,
    times(7, (axis) => order.indexOf(axis)),
  );
  const windows = product(shape.slice(0, 3));
  return {
    byTap,
    matrices: reshaped(permuted(byTap, [5, 0, 1, 2, 3, 4, 6]), [groups, windows, shape[3] * shape[4] * channels])!,
  };
}

/** The patches of a slab of windows, as `[groups, windows, taps · channels]`. */
export function patchesOf(
  operation: string,
  images: View,
  whole: Window,
  groups: number,
  slab: Slab,
  format: Format,
): View {
  const [first, count] = slab.rows;
  const rows = { ...whole[0], windows: count, padding: whole[0].padding - first * whole[0].stride };
  const window = [rows, whole[1]] as const;
  const source = covered(operation, cut(images, 0, slab.images), window, format);
  const channels = images.shape[3] / groups;
  const [imageStride, , , channelStride] = source.strides;
  const shape = [
    slab.images[1],
    ...window.map(({ windows }) => windows),
    ...window.map(({ taps }) => taps),
    groups,
    channels,
  ];
  const steps = (by: 'stride' | 'dilation'): number[] =>
    window.map((slide, axis) => slide[by] * source.strides[axis + 1]);
  const strides = [imageStride, ...steps('stride'), ...steps('dilation'), channels * channelStride, channelStride];
  const { byTap, matrices } = patchMemory(operation, shape, format);
  copyRuns(operation, byTap, { ...source, shape, strides });
  return matrices;
}
