/** Copies between layouts whose consecutive axes differ, a square of vectors at a time. */
import { product, times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { codeType } from '../codecs/lanes.js';
import { Frame } from '../frame.js';
import { codeBytes, loadCodes, storeCodes } from '../fused/row.js';
import type { Job } from '../job.js';
import { loadTransposed } from '../transpose.js';
import { regionOf, type View } from '../view.js';

/** A chunk is a square of this side, which passes through a buffer in the core's own cache. */
const SIDE = 256;
const [FROM, TO] = [0, 1];

function build(b: Builder, { format, shape }: View): void {
  const rank = shape.length;
  const frame = new Frame(b, rank, 2);
  const [type, bytes] = [codeType(format), codeBytes(format)];
  const lanes = b.lanes(type);
  const laneBytes = b.target.vectorBytes / lanes;
  // The spare vector keeps neighbouring lines out of the same cache set.
  const [widePitch, pitch] = [laneBytes, bytes].map((size) => SIDE * size + b.target.vectorBytes);
  const [lines, square] = [b.reserve(lanes * widePitch), b.reserve(SIDE * pitch)];

  const { indices, counts } = frame.block(b.chunk, [SIDE, SIDE]);
  const [rows, columns] = counts;
  const corner = (region: number): Value => b.advance(frame.address(region), frame.element(region, indices), bytes);
  const [from, to] = [corner(FROM), corner(TO)];
  const [fromPitch, toPitch] = [frame.stride(FROM, rank - 1), frame.stride(TO, rank - 2)].map((stride) =>
    b.mul(stride, bytes),
  );

  // Both sides are walked in runs of a whole side, since memory is slow to start a run.
  b.loop(0, columns, lanes, (column) => {
    b.loop(0, b.min(b.sub(columns, column), lanes), 1, (line) => {
      const run = b.advance(from, b.add(column, line), fromPitch);
      const [ahead, buffer] = [b.advance(run, fromPitch, lanes), b.advance(lines, line, widePitch)];
      b.loopSteps(rows, lanes, (row, left) => {
        b.prefetch(b.advance(ahead, row, bytes));
        b.store(b.advance(buffer, row, laneBytes), loadCodes(b, b.advance(run, row, bytes), bytes, type, left));
      });
    });
    b.loop(0, rows, lanes, (row) => {
      const first = b.advance(b.advance(square, row, pitch), column, bytes);
      loadTransposed(b, b.advance(lines, row, laneBytes), widePitch, type).forEach((vector, at) =>
        storeCodes(b, b.add(first, at * pitch), bytes, vector),
      );
    });
  });
  b.loop(0, rows, 1, (row) => {
    const [run, buffer] = [b.advance(to, row, toPitch), b.advance(square, row, pitch)];
    const ahead = b.advance(run, toPitch, 8);
    b.loopSteps(b.mul(columns, bytes), b.target.vectorBytes, (at, left) => {
      b.prefetch(b.add(ahead, at));
      b.storeBytes(b.add(run, at), b.loadBytes(b.add(buffer, at), b.target.vectorBytes), b.target.vectorBytes, left);
    });
  });
}

/** For views of one shape, in whole bytes. The source is consecutive on its last axis but one, the output on its last. */
export function transposingCopyJob(source: View, output: View): Job {
  return {
    name: `transpose:${source.format.storageBits},rank${source.shape.length}`,
    build: (b) => build(b, source),
    shape: source.shape,
    regions: [regionOf(source, source.strides, 'read'), regionOf(output, output.strides, 'written')],
    plan: (shape) => ({
      chunks: product(
        times(shape.length, (axis) => (axis < shape.length - 2 ? shape[axis] : Math.ceil(shape[axis] / SIDE))),
      ),
      scalars: [],
    }),
    cut: { bytes: 1 << 21, multiple: (axis) => (axis < source.shape.length - 2 ? 1 : SIDE) },
  };
}
