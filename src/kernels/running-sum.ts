import type { Builder } from '../ir/builder.js';
import { valueType } from './codecs/lanes.js';
import { Frame } from './frame.js';
import { loadCodes, storeCodes } from './fused/row.js';
import type { Job } from './job.js';
import { regionOf, type View } from './view.js';

const [OUTER, LENGTH, INNER] = [0, 1, 2];
const INNER_BLOCK = 512;
const CHUNK_ELEMENTS = 1 << 15;

function build(b: Builder, { format }: View, single: boolean): void {
  const frame = new Frame(b, 3, 1);
  const type = valueType(format);
  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0), frame.size(LENGTH), INNER_BLOCK]);
  const pitch = b.mul(frame.stride(0, LENGTH), 8);
  b.loop(indices[OUTER], b.add(indices[OUTER], counts[OUTER]), 1, (outer) => {
    const first = b.advance(frame.address(0), frame.element(0, indices.with(OUTER, outer)), 8);
    b.fold(
      b.add(first, pitch),
      b.advance(first, counts[LENGTH], pitch),
      pitch,
      single ? [b.loadSplat(first, type)] : [],
      (run, [total]) => {
        if (single) {
          const sum = b.add(total, b.loadSplat(run, type));
          b.storeBytes(run, b.bitcast(sum, 'bytes'), 8);
          return [sum];
        }
        b.loopSteps(counts[INNER], b.lanes(type), (index, left) => {
          const here = b.advance(run, index, 8);
          const [sofar, term] = [b.sub(here, pitch), here].map((address) =>
            b.bitcast(loadCodes(b, address, 8, 'i64', left), type),
          );
          storeCodes(b, here, 8, b.bitsOf(b.add(sofar, term)), left);
        });
        return [];
      },
    );
  });
}

/** Turns `[outer, length, inner]`, in a 64-bit format and in row-major order, into its running sums along the length. */
export function runningSumJob(values: View): Job {
  const single = values.shape[INNER] === 1;
  return {
    name: `cumsum${single ? '.single' : ''}:${values.format.name}`,
    build: (b) => build(b, values, single),
    shape: values.shape,
    regions: [regionOf(values, values.strides, 'updated')],
    plan([outer, length, inner]) {
      const outerBlock = Math.ceil(CHUNK_ELEMENTS / (length * inner));
      return { chunks: Math.ceil(outer / outerBlock) * Math.ceil(inner / INNER_BLOCK), scalars: [outerBlock] };
    },
    cut: { bytes: 1 << 20, shared: true, multiple: (axis) => [1, Infinity, 16][axis] },
  };
}
