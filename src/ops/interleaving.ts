/** Rearranges packed rows into the order that the kernels read, which they otherwise do at each call, and back. */
import { roundUp } from '../core/numbers.js';
import { UINT32, UINT8 } from '../formats/dtypes.js';
import { rowBytesOf } from '../formats/schemes.js';
import { INTERLEAVED_ROWS, runSizeOf } from '../kernels/quantize/reader.js';
import { apply } from './apply.js';
import { scalarView } from './buffers.js';
import type { Spec } from './shapes.js';
import type { Coding } from './scoring.js';
import { sameShape } from './shapes.js';
import { embed, slice } from './slicing.js';
import { bitcast, transpose, withShape } from './views.js';

function runsOf(coding: Coding): { runs: number; runBytes: number; runWords: number } {
  const runBytes = rowBytesOf(coding, runSizeOf(coding));
  return { runs: Math.ceil(coding.columns / runSizeOf(coding)), runBytes, runWords: Math.ceil(runBytes / 4) };
}

const corner = (shape: readonly number[]): { axis: number; start: number; count: number; step: number }[] =>
  shape.map((count, axis) => ({ axis, start: 0, count, step: 1 }));

function paddedTo(bytes: Spec, shape: readonly number[]): Spec {
  return sameShape(bytes.shape, shape)
    ? bytes
    : apply(embed, [bytes, scalarView(0, UINT8)], { shape, slices: corner(bytes.shape) });
}

function croppedTo(bytes: Spec, shape: readonly number[]): Spec {
  return corner(shape).reduce((part, attrs) => apply(slice, [part], attrs), bytes);
}

/** Takes the bytes for words of shape `[sets, a, b]`, and gives those of `[sets, b, a]`. */
function swapWords(bytes: Spec, [sets, first, second]: readonly number[]): Spec {
  const words = apply(bitcast, [withShape(bytes, [sets, first, 4 * second])], { format: UINT32 });
  return apply(bitcast, [apply(transpose, [words], { axes: [0, 2, 1] })], { format: UINT8 });
}

/** From `[rows, bytes]` to the same with padding. It has spare rows, since a kernel may read a whole set from any row on. */
export function interleaved(bytes: Spec, coding: Coding): Spec {
  const { runs, runBytes, runWords } = runsOf(coding);
  const rows = roundUp(bytes.shape[0] + INTERLEAVED_ROWS - 1, INTERLEAVED_ROWS);
  const whole = withShape(paddedTo(bytes, [rows, runs * runBytes]), [rows, runs, runBytes]);
  const words = swapWords(paddedTo(whole, [rows, runs, 4 * runWords]), [
    rows / INTERLEAVED_ROWS,
    INTERLEAVED_ROWS,
    runs * runWords,
  ]);
  return withShape(words, [rows, 4 * runs * runWords]);
}

export function deinterleaved(bytes: Spec, coding: Coding): Spec {
  const { runs, runBytes, runWords } = runsOf(coding);
  const [rows] = bytes.shape;
  const words = swapWords(bytes, [rows / INTERLEAVED_ROWS, runs * runWords, INTERLEAVED_ROWS]);
  const whole = croppedTo(withShape(words, [rows, runs, 4 * runWords]), [rows, runs, runBytes]);
  return croppedTo(withShape(whole, [rows, runs * runBytes]), [
    coding.preparedRows!,
    rowBytesOf(coding, coding.columns),
  ]);
}
