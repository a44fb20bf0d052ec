/** Finds the best k of each row. A heap holds the best so far, and vectors skip whatever cannot enter it. */
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { codeType } from '../codecs/lanes.js';
import { Frame } from '../frame.js';
import { codeBytes } from '../fused/row.js';
import type { Job } from '../job.js';
import { regionOf, type View } from '../view.js';
import { Heap } from './heap.js';

const [ROWS, LENGTH, BEST] = [0, 1, 2];
const [KEYS, HEAP] = [0, 1];
const CHUNK_ELEMENTS = 1 << 15;
const INDEX_BYTES = 4;

function build(b: Builder, { format }: View): void {
  const frame = new Frame(b, 3, 2);
  const [type, bytes] = [codeType(format), codeBytes(format)];
  const [length, k] = [frame.size(LENGTH), frame.size(BEST)];
  const { indices, counts } = frame.block(b.chunk, [frame.scalar(0), length, k]);

  b.loop(indices[ROWS], b.add(indices[ROWS], counts[ROWS]), 1, (row) => {
    const keys = b.advance(frame.address(KEYS), frame.element(KEYS, [row]), bytes);
    const keyOf = (index: Value): Value => b.signExtend(b.loadInt(b.advance(keys, index, bytes), bytes), format.bits);
    const address = b.advance(frame.address(HEAP), frame.element(HEAP, [row]), INDEX_BYTES);
    const heap = new Heap(b, address, INDEX_BYTES, (first, second) => {
      const [left, right] = [keyOf(first), keyOf(second)];
      return b.select(b.eq(left, right), b.lt(second, first), b.lt(left, right));
    });

    b.loop(0, k, 1, (done) => {
      const place = b.sub(b.add(k, -1), done);
      heap.sink(place, place, k);
    });
    b.loop(k, length, b.lanes(type), (first) => {
      const end = b.min(b.add(first, b.lanes(type)), length);
      const offer = (): void => b.loop(first, end, 1, (index) => heap.offer(index, k));
      const beatsTop = (): Value =>
        b.lt(b.loadSplat(b.advance(keys, heap.top(), bytes), type), b.load(b.advance(keys, first, bytes), type));
      b.when(b.eq(end, length), offer, () => b.when(b.op('any', beatsTop()), offer));
    });
    // Moving the worst to the back, again and again, leaves the best first.
    b.loop(1, k, 1, (done) => {
      const last = b.sub(k, done);
      const displaced = heap.at(last);
      heap.put(last, heap.top());
      heap.sink(displaced, b.constant('int', 0), last);
    });
  });
}

/**
 * From `[rows, length]` keys in int32 or int64 to the `[rows, k]` int32 indices of the largest, in falling order, with
 * ties to the lower index. Both are in row-major order, and in memory that no other thread can change.
 */
export function selectionJob(keys: View, best: View): Job {
  return {
    name: `topk:${keys.format.name}`,
    build: (b) => build(b, keys),
    shape: [...keys.shape, best.shape[1]],
    regions: [regionOf(keys, [keys.strides[0], 1, 0], 'read'), regionOf(best, [best.strides[0], 0, 1], 'written')],
    plan([rows, length]) {
      const rowBlock = Math.ceil(CHUNK_ELEMENTS / length);
      return { chunks: Math.ceil(rows / rowBlock), scalars: [rowBlock] };
    },
    cut: { bytes: 1 << 18, shared: true, multiple: (axis) => (axis === ROWS ? 1 : Infinity) },
  };
}
