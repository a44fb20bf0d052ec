/** Turns blocks of float32 values into blocks of bytes. Each lane has a block, so a fit is plain scalar reasoning. */
import { roundUp } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { Frame } from '../frame.js';
import type { Job } from '../job.js';
import { transposeVectors } from '../transpose.js';
import { regionOf, type View } from '../view.js';
import { FieldWriter } from './fields.js';
import { copyBytes, loadWords } from './rows.js';

export interface Encoder {
  readonly name: string;
  /** The values and bytes of a block. */
  readonly size: number;
  readonly bytes: number;
  /**
   * `values` is the address of a vector for each element, and so is any `importance`. It may give the mask of blocks that
   * it cannot hold.
   */
  fit(b: Builder, values: Value, block: FieldWriter, importance?: Value): Value | undefined;
}

const [VALUES, BLOCKS, FAILED, IMPORTANCE] = [0, 1, 2, 3];
const CHUNK_ELEMENTS = 1 << 15;

function build(b: Builder, { size, bytes, fit }: Encoder, isWeighted: boolean): void {
  const frame = new Frame(b, 3, isWeighted ? 4 : 3);
  const [lanes, { vectorBytes }] = [b.lanes('f32'), b.target];
  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0)], 1);
  const end = b.add(indices[0], counts[0]);
  const packed = b.reserve(lanes * bytes + vectorBytes);

  b.loop(indices[0], end, lanes, (first) => {
    const count = b.min(b.sub(end, first), lanes);
    const pitch = b.constant('int', 4 * size);
    const load = (region: number): Value => {
      const [address, last] = [first, end].map((at) =>
        b.advance(frame.address(region), frame.element(region, [at]), 4),
      );
      return loadWords(b, { address, pitch, count, bytes: pitch, end: last }, 4 * size);
    };
    const block = new FieldWriter(b);
    const failed = fit(b, load(VALUES), block, isWeighted ? load(IMPORTANCE) : undefined);
    if (failed) {
      const present = b.lt(b.constant('i32', 0, 1n), b.splat(count, 'i32'));
      const flag = b.add(frame.address(FAILED), frame.element(FAILED, []));
      b.when(b.op('any', b.and(failed, present)), () => b.storeInt(flag, 1, 1));
    }
    // A block's last vector runs into the next block, so those go first.
    for (let offset = roundUp(bytes, vectorBytes) - vectorBytes; offset >= 0; offset -= vectorBytes) {
      const words = Array.from({ length: lanes }, (_, at) => block.words[offset / 4 + at] ?? b.constant('i32', 0));
      transposeVectors(b, words).forEach((vector, lane) => b.store(b.add(packed, lane * bytes + offset), vector));
    }
    copyBytes(b, b.add(frame.address(BLOCKS), frame.element(BLOCKS, [first])), packed, b.mul(count, bytes));
  });
}

/**
 * `values` and `blocks` are contiguous, and hold so many blocks. So does `importance`, with a number for each value.
 * The byte `failed` is set if any block does not fit.
 */
export function encodeJob(
  encoder: Encoder,
  count: number,
  values: View,
  blocks: View,
  failed: View,
  importance?: View,
): Job {
  const { size, bytes } = encoder;
  return {
    name: `quantize.${encoder.name}${importance ? '.weighted' : ''}`,
    build: (b) => build(b, encoder, importance !== undefined),
    shape: [count, size, bytes],
    regions: [
      regionOf(values, [size, 1, 0], 'read'),
      regionOf(blocks, [bytes, 0, 1], 'written'),
      regionOf(failed, [0, 0, 0], 'updated'),
      ...(importance ? [regionOf(importance, [size, 1, 0], 'read')] : []),
    ],
    plan: ([total]) => ({ chunks: Math.ceil((total * size) / CHUNK_ELEMENTS), scalars: [CHUNK_ELEMENTS / size] }),
    cut: { bytes: 1 << 20, shared: true, multiple: (axis) => (axis === 0 ? 4 : Infinity) },
  };
}
