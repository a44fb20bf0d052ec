/** A window that slides over images. Here images are always `[images, rows, columns, channels]`. */
import { times } from '../../core/numbers.js';
import type { Links } from '../../kernels/pooling.js';
import type { Format } from '../../formats/format.js';
import type { PoolOperands } from '../../kernels/pooling.js';
import type { ProductAttrs } from '../products.js';

/** Along one axis, tap `t` of window `w` lies on pixel `w·stride + t·dilation - padding`. */
export interface Slide {
  readonly pixels: number;
  readonly windows: number;
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  /** Before the first pixel. It is negative where the first window starts further in. */
  readonly padding: number;
}

export type Window = readonly [rows: Slide, columns: Slide];

export function mapWindow(window: Window, change: (slide: Slide, axis: number) => Slide): Window {
  return [change(window[0], 0), change(window[1], 1)];
}

/** How many pixels one window stretches over. */
export function spanOf({ taps, dilation }: Pick<Slide, 'taps' | 'dilation'>): number {
  return (taps - 1) * dilation + 1;
}

export function withExtent(shape: readonly number[], window: Window, of: 'pixels' | 'windows'): number[] {
  return [shape[0], window[0][of], window[1][of], shape[3]];
}

/** For each window its pixels, or for each pixel its windows. Padding is left out. */
export function linksOf(slide: Slide, to: 'windows' | 'pixels'): Links {
  const lists = times(slide[to], (): [number, number][] => []);
  for (let window = 0; window < slide.windows; window++) {
    for (let tap = 0; tap < slide.taps; tap++) {
      const pixel = window * slide.stride + tap * slide.dilation - slide.padding;
      if (pixel < 0 || pixel >= slide.pixels) continue;
      if (to === 'windows') lists[window].push([pixel, tap]);
      else lists[pixel].push([window, tap]);
    }
  }
  return lists;
}

export interface PoolAttrs {
  readonly window: Window;
  readonly gives: PoolOperands['gives'];
  /** What the result has an element for. A sum to the pixels is the transpose of one to the windows. */
  readonly to: 'windows' | 'pixels';
  readonly format: Format;
}

export interface ConvolutionAttrs extends ProductAttrs {
  readonly window: Window;
  readonly groups: number;
}
