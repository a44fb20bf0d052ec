/** Moves slices to and from the places that a list of indices names. */
import { clamp } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { convert } from '../codecs/convert.js';
import { codeType, valueType } from '../codecs/lanes.js';
import { Frame } from '../frame.js';
import { codeBytes, loadCodes, storeCodes } from '../fused/row.js';
import type { Job } from '../job.js';
import { regionOf, type View } from '../view.js';

export interface IndexedOperands {
  /** `take` copies from the table to the slices; `put` copies back, to indices that all differ; `add` adds the slices, in order, to the table, in a compute format. */
  readonly action: 'take' | 'put' | 'add';
  /** `[outer, extent, inner]`, in whole bytes, and consecutive on the last axis. */
  readonly table: View;
  /** `[outer, count, inner]`, likewise. */
  readonly slices: View;
  /** `[count]`, in int64. An index outside the table is passed over. */
  readonly indices: View;
}

/** The index space, and the regions. The last region gives the table index at which a box starts. */
const [EXTENT, OUTER, COUNT, INNER] = [0, 1, 2, 3];
const [TABLE, SLICES, INDICES, START] = [0, 1, 2, 3];
const CHUNK_ELEMENTS = 1 << 15;

function build(b: Builder, { action, table: { format } }: IndexedOperands, single: boolean): void {
  const frame = new Frame(b, 4, 4);
  const [type, bytes] = [codeType(format), codeBytes(format)];
  const { indices: corner, counts } = frame.block(b.chunk, [
    frame.size(EXTENT),
    ...[0, 1, 2].map((which) => frame.scalar(which)),
  ]);
  const start = frame.element(START, []);
  const pitch = (region: number, axis: number, size = bytes): Value => b.mul(frame.stride(region, axis), size);
  const at = (region: number, size = bytes): Value =>
    b.advance(frame.address(region), frame.element(region, corner), size);
  const [extent, tablePitch, slicePitch, indexPitch] = [
    counts[EXTENT],
    pitch(TABLE, EXTENT),
    pitch(SLICES, COUNT),
    pitch(INDICES, COUNT, 8),
  ];

  function move(entry: Value, slice: Value): void {
    const [from, to] = action === 'take' ? [entry, slice] : [slice, entry];
    if (action !== 'add' && single) return b.storeInt(to, b.loadInt(from, bytes), bytes);
    const add = (left: Value, right: Value): Value =>
      convert(
        b,
        { format, value: b.add(b.bitcast(left, valueType(format)), b.bitcast(right, valueType(format))) },
        format,
      ).codes;
    if (single)
      return b.storeBytes(entry, b.bitcast(add(b.loadSplat(entry, type), b.loadSplat(slice, type)), 'bytes'), bytes);
    b.loopSteps(counts[INNER], b.lanes(type), (index, left) => {
      const [source, target] = [from, to].map((run) => b.advance(run, index, bytes));
      const codes = loadCodes(b, source, bytes, type, left);
      storeCodes(
        b,
        target,
        bytes,
        action === 'add' ? add(loadCodes(b, target, bytes, type, left), codes) : codes,
        left,
      );
    });
  }

  const list = at(INDICES, 8);
  b.loop(0, counts[OUTER], 1, (outer) => {
    const [table, slices] = [TABLE, SLICES].map((region) => b.advance(at(region), outer, pitch(region, OUTER)));
    b.loop(0, counts[COUNT], 1, (position) => {
      const index = b.sub(b.loadInt(b.advance(list, position, indexPitch)), start);
      b.when(b.ltUnsigned(index, extent), () =>
        move(b.advance(table, index, tablePitch), b.advance(slices, position, slicePitch)),
      );
    });
  });
}

export function indexedJob(operands: IndexedOperands): Job {
  const { action, table, slices, indices } = operands;
  const single = table.shape[2] === 1;
  return {
    name: `${action}${single ? '.single' : ''}:${action === 'add' ? table.format.name : table.format.storageBits}`,
    build: (b) => build(b, operands, single),
    shape: [table.shape[1], ...slices.shape],
    regions: [
      regionOf(table, [table.strides[1], table.strides[0], 0, 1], action === 'take' ? 'read' : 'updated'),
      regionOf(slices, [0, slices.strides[0], slices.strides[1], 1], action === 'take' ? 'updated' : 'read'),
      regionOf(indices, [0, 0, indices.strides[0], 0], 'read'),
      { bits: 0, offset: 0, strides: [1, 0, 0, 0], use: 'read' },
    ],
    plan([, outer, count, inner]) {
      // Two indices may name one place, so a sum's indices all go to one thread, which also fixes its order.
      const innerBlock = Math.min(inner, action === 'add' ? 256 : CHUNK_ELEMENTS);
      const countBlock = action === 'add' ? count : clamp(Math.floor(CHUNK_ELEMENTS / innerBlock), 1, count);
      const outerBlock = Math.ceil(CHUNK_ELEMENTS / (innerBlock * countBlock));
      const chunks = Math.ceil(outer / outerBlock) * Math.ceil(count / countBlock) * Math.ceil(inner / innerBlock);
      return { chunks, scalars: [outerBlock, countBlock, innerBlock] };
    },
    cut: { bytes: 1 << 26, multiple: (axis) => (axis === INNER ? 64 : 1) },
  };
}
