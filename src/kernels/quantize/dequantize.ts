import { roundUp } from '../../core/numbers.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import type { Format } from '../../formats/format.js';
import type { Builder } from '../../ir/builder.js';
import { convert } from '../codecs/convert.js';
import { Frame } from '../frame.js';
import { codeBytes, storeCodes } from '../fused/row.js';
import type { Job } from '../job.js';
import { loadTransposed } from '../transpose.js';
import { regionOf, type View } from '../view.js';
import {
  INTERLEAVED_ROWS,
  matrixAxes,
  matrixName,
  MatrixReader,
  matrixRegions,
  spanOf,
  type PackedMatrix,
} from './reader.js';

const [ROW_AXIS, COLUMN_AXIS] = [0, 1];
const PLACE = { region: 0, rowAxis: ROW_AXIS, byteAxis: 2 };
const CHUNK_ELEMENTS = 1 << 16;

function build(b: Builder, matrix: PackedMatrix, format: Format): void {
  const output = 1 + matrix.sides.length;
  const frame = new Frame(b, 4, output + 1);
  const [lanes, { vectorBytes }, bytes, span] = [b.lanes('f32'), b.target, codeBytes(format), spanOf(matrix, 256)];
  const reader = new MatrixReader(b, frame, matrix, PLACE, span);
  const [values, square] = [span, lanes].map((vectors) => b.reserve(vectors * vectorBytes));
  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0)], 1);
  const [end, width] = [b.add(indices[0], counts[0]), frame.size(COLUMN_AXIS)];
  const pitch = b.mul(frame.stride(output, ROW_AXIS), bytes);

  b.loop(indices[0], end, lanes, (row) =>
    b.loop(0, width, span, (column) => {
      const [rows, columns] = [b.min(b.sub(end, row), lanes), b.min(b.sub(width, column), span)];
      reader.foldGroups({ row, rows, column, columns }, [], (group, run, offset) => {
        const to = b.advance(values, run, vectorBytes);
        for (let at = 0; at < group.size; at++) b.store(b.add(to, (offset + at) * vectorBytes), group.value(at));
        return [];
      });
      const corner = b.advance(frame.address(output), b.add(frame.element(output, [row]), column), bytes);
      b.loopSteps(columns, lanes, (first, left) => {
        loadTransposed(b, b.advance(values, first, vectorBytes), vectorBytes, 'i32').forEach((vector, at) =>
          b.store(b.add(square, at * vectorBytes), vector),
        );
        b.fold(
          square,
          b.advance(square, rows, vectorBytes),
          vectorBytes,
          [b.advance(corner, first, bytes)],
          (from, [to]) => {
            storeCodes(b, to, bytes, convert(b, { format: FLOAT32, value: b.load(from, 'f32') }, format).codes, left);
            return [b.add(to, pitch)];
          },
        );
      });
    }),
  );
}

/** The output is consecutive along a row, in a format of 1 to 4 bytes. */
export function dequantizeJob(matrix: PackedMatrix, output: View): Job {
  return {
    name: `dequantize.${matrixName(matrix)}:${output.format.name}`,
    build: (b) => build(b, matrix, output.format),
    shape: [matrix.bytes.shape[0], matrix.columns, ...matrixAxes(matrix)],
    regions: [...matrixRegions(matrix, PLACE), regionOf(output, [output.strides[0], 1, 0, 0], 'written')],
    plan([rows]) {
      const block = roundUp(CHUNK_ELEMENTS / matrix.columns, INTERLEAVED_ROWS);
      return { chunks: Math.ceil(rows / block), scalars: [block] };
    },
    cut: { bytes: 1 << 20, shared: true, multiple: (axis) => (axis === ROW_AXIS ? INTERLEAVED_ROWS : Infinity) },
  };
}
