/** The scales that compensated rounding may choose among for each group, around those that a scheme's own encoder found. */
import { times } from '../../core/numbers.js';
import { FLOAT16, UINT8 } from '../../formats/dtypes.js';
import type { Layout, Stored } from '../../formats/layouts.js';
import { rowBytesOf } from '../../formats/schemes.js';
import type { Encoder } from '../../kernels/quantize/encode.js';
import { LARGEST_GROUP } from '../../kernels/quantize/feedback.js';
import { rangeOf } from '../../kernels/quantize/grid.js';
import { factorReader, factorWriter, levelWriter, splitFactors } from '../../kernels/quantize/repacking.js';
import { encode } from '../../ops/scoring.js';
import type { SchemeTarget } from '../../reports/planning/target.js';
import { rowsOfCodes } from '../../tensor/assembling.js';
import { tensor, zeros } from '../../tensor/creation.js';
import { stack } from '../../tensor/joining.js';
import { partsIn, wrapQuantized, type Parts } from '../../tensor/parts.js';
import type { QuantizedTensor } from '../../tensor/quantized.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import { where } from '../../tensor/where.js';

export interface Candidates {
  /** `[groups, candidates, rows]`. A value is `level · step + min`. */
  readonly steps: Tensor;
  readonly mins: Tensor;
  /** From `[rows, columns]` levels, and the `[groups, 1, rows]` candidates that they are for. */
  pack(levels: Tensor, chosen: Tensor): QuantizedTensor;
}

/** How many columns are rounded together, if the target's rounding can be compensated. */
export function groupOf({ scheme, options: { blockSize, scale } }: SchemeTarget, columns: number): number | undefined {
  if (scheme.family === 'ggml') return scheme.layout.group;
  if (scheme.family !== 'affine' || scheme.apart!.codes.kind !== 'integer') return undefined;
  const shared = [blockSize ?? (scale === 'block' ? LARGEST_GROUP : columns)].flat().at(-1)!;
  return [LARGEST_GROUP, LARGEST_GROUP / 2].find((group) => columns % group === 0 && shared % group === 0);
}

const evenly = (count: number, low: number, high: number): number[] =>
  times(count, (at) => low + ((high - low) * at) / (count - 1));

/**
 * By how many levels each candidate's grid is wider, and by how many it is moved. The first is the encoder's own. A grid with no
 * min has one level more on one side, so it is also tried the other way up.
 */
const WITH_MIN = evenly(5, -0.8, 1.6).flatMap((wider) =>
  evenly(5, -0.4, 0.4).map((moved) => ({ wider, moved, sign: 1 })),
);
const CENTRED = [
  ...evenly(15, -1.5, 3).map((wider) => ({ wider, moved: 0, sign: 1 })),
  ...evenly(8, -0.5, 3).map((wider) => ({ wider, moved: 0, sign: -1 })),
];
const changesFor = ({ min }: Layout): typeof CENTRED => [
  { wider: 0, moved: 0, sign: 1 },
  ...(min ? WITH_MIN.slice(1, -1) : CENTRED),
];

/** The nearest that a field holds. */
function held(values: Tensor, field: Stored): Tensor {
  if (field.format !== FLOAT16) return values.round().clamp(...rangeOf(field));
  return values.to(FLOAT16.name, { overflow: 'saturate' }).to('float32');
}

/** `[blocks, bytes]` */
function encoded(encoder: Encoder, values: Tensor): Tensor {
  const bytes = zeros([values.size / encoder.size, encoder.bytes], { dtype: UINT8.name });
  encode('convert', encoder, viewOf('convert', values), viewOf('convert', bytes));
  return bytes;
}

function inBlocks(parts: Parts): Candidates {
  const { layout } = parts.scheme;
  const [[rows], blocks, groups] = [parts.bytes.shape, parts.columns / layout.size, layout.size / layout.group];
  const reader = factorReader(layout);
  const words = parts.bytes
    .reshape([-1, layout.bytes])
    .pad([
      [0, 0],
      [0, 4 * reader.size - layout.bytes],
    ])
    .bitcast('float32');
  const factors = encoded(reader, words)
    .bitcast('float32')
    .reshape([rows, blocks, 4, groups])
    .transpose([2, 1, 3, 0])
    .contiguous();
  const [scaleUnits, ownScales, minUnits, ownMins] = factors.split(4).map((each) => each.reshape([-1, 1, rows]));

  const [scale, min, count] = [
    splitFactors(layout.scale!(0)),
    splitFactors(layout.min?.(0)),
    2 ** layout.code(0).format.bits,
  ];
  const each = (value: (change: (typeof CENTRED)[0]) => number): Tensor =>
    tensor(changesFor(layout).map((change) => [value(change)]));
  const scales = held(ownScales.mul(each(({ wider, sign }) => sign * (1 + wider / count))), scale.own!);
  const steps = scales.mul(scaleUnits);
  let [mins, offsets] = [zeros([rows]).broadcastTo(steps.shape), ownMins.broadcastTo(steps.shape)];
  if (min.own) {
    // A grid widens about its middle.
    const [unit, step] = [minUnits.mul(min.constant), ownScales.mul(scaleUnits)];
    const shifts = step.sub(steps).mulAdd((count - 1) / 2, step.mul(each(({ moved }) => moved)));
    offsets = held(shifts.div(where(unit.eq(0), Infinity, unit)).add(ownMins), min.own);
    mins = offsets.mul(unit);
  }
  return {
    steps,
    mins,
    pack(levels, chosen) {
      const four = [scaleUnits, scales.gather(chosen, { axis: 1 }), minUnits, offsets.gather(chosen, { axis: 1 })];
      const byBlock = stack(four).reshape([4, blocks, groups, rows]).transpose([3, 1, 0, 2]).contiguous();
      // The two have no bit in common.
      const bytes = encoded(factorWriter(layout), byBlock).add(encoded(levelWriter(layout), levels));
      return wrapQuantized({ ...parts, bytes: bytes.reshape([rows, rowBytesOf(parts.scheme, parts.columns)]) });
    },
  };
}

/** Scales that are kept apart may span many groups, so they stay as they are. */
function apart(parts: Parts, group: number): Candidates {
  const { scheme, columns, blockSize = columns, bytes } = parts;
  const [rows] = bytes.shape;
  const blocks = tensor(Int32Array.from(times(columns / group, (at) => Math.floor((at * group) / blockSize))));
  const spread = (side: Tensor): Tensor =>
    side
      .to('float32')
      .broadcastTo([rows, Math.ceil(columns / blockSize)])
      .transpose()
      .take(blocks)
      .reshape([-1, 1, rows]);
  const steps = spread(parts.scales!);
  return {
    steps,
    mins: parts.zeroPoints ? spread(parts.zeroPoints).neg().mul(steps) : zeros([rows]).broadcastTo(steps.shape),
    pack: (levels) => wrapQuantized({ ...parts, bytes: rowsOfCodes(levels.to(scheme.apart!.codes.name), scheme) }),
  };
}

export function candidatesOf(start: QuantizedTensor, group: number): Candidates {
  const parts = partsIn(start)!;
  return parts.scheme.apart ? apart(parts, group) : inBlocks(parts);
}
