/**
 * Each rank gets one share of a bucket from all the others, takes its mean in float32, and hands that to all. This
 * moves no more bytes than MPI's own sum, which has no bfloat16, would round at each hop, and has no fixed order.
 *
 * Every rank must start its exchanges in the same order. So a bucket moves on a stage only when the next one is full, and
 * never because its exchange happens to be over.
 */
import { bytesIn } from '../../core/buffers.js';
import { DemitensorError } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import type { Averaging } from '../../nn/group.js';
import { zeros } from '../../tensor/creation.js';
import { viewOf, type Tensor } from '../../tensor/tensor.js';
import { spanOf } from './collectives.js';
import type { Library } from './library.js';
import type { Request } from './waiting.js';

/** Small tensors share a message, and a large one is cut into several. */
const BUCKET_ELEMENTS = 1 << 20;
/** One bucket is shared out while the one before it is gathered. */
const STAGES = 2;

/** A range of one tensor's elements. */
type Part = Record<'at' | 'start' | 'count', number>;

function bucketsOf(sizes: readonly number[]): Part[][] {
  const buckets: Part[][] = [];
  let room = 0;
  sizes.forEach((size, at) => {
    for (let start = 0; start < size;) {
      if (room === 0) [room, buckets[buckets.length]] = [BUCKET_ELEMENTS, []];
      const count = Math.min(room, size - start);
      buckets.at(-1)!.push({ at, start, count });
      [start, room] = [start + count, room - count];
    }
  });
  return buckets;
}

export function checkAveraged(tensor: Tensor): void {
  spanOf('average', tensor);
  if (viewOf('average', tensor).format.kind !== 'float')
    throw new DemitensorError('INVALID_DTYPE', `average: tensors must be floating, not ${tensor.dtype}`);
}

const bytesOf = (tensor: Tensor): Uint8Array => bytesIn(spanOf('average', tensor));

/** It gives each request that must be over before it can go on. `buffers` are a bucket, all ranks' shares, and one mean. */
function* exchange(library: Library, parts: readonly Tensor[], buffers: readonly Tensor[]): Generator<Request, void> {
  let end = 0;
  const places = parts.map(({ size }) => buffers[0].slice(end, (end += size)));
  const used = Math.ceil(end / library.size);
  const [bucket, shares, mean] = buffers.map((buffer) => buffer.slice(0, (buffer.size / buffers[2].size) * used));
  places.forEach((place, at) => place.fill(parts[at]));
  yield library.allToAll(bytesOf(bucket), bytesOf(shares));
  yield library.allGather(bytesOf(shares.reshape([library.size, -1]).mean({ axis: 0, out: mean })), bytesOf(bucket));
  parts.forEach((part, at) => part.fill(places[at]));
}

export function averager(library: Library): (sizes: readonly number[], dtype: string) => Averaging {
  const share = Math.ceil(BUCKET_ELEMENTS / library.size);
  const buffers = new Map<string, Tensor[]>();
  function buffersFor(dtype: string, bucket: number): Tensor[] {
    const key = `${dtype} ${bucket % STAGES}`;
    if (!buffers.has(key))
      buffers.set(
        key,
        [library.size, library.size, 1].map((shares) => zeros([shares * share], { dtype })),
      );
    return buffers.get(key)!;
  }

  let moving: { stages: Generator<Request, void>; request: Request }[] = [];
  const moveOn = (all: Generator<Request, void>[]): void => {
    moving = all.flatMap((stages, at) => {
      moving[at]?.request.wait();
      const { value: request } = stages.next();
      return request ? { stages, request } : [];
    });
  };
  const underWay = (): Generator<Request, void>[] => moving.map(({ stages }) => stages);

  return (sizes, dtype) => {
    // An error may have left some.
    for (const { request } of moving.splice(0)) request.wait();
    const buckets = library.size > 1 ? bucketsOf(sizes) : [];
    const given = times(sizes.length, (): Tensor | undefined => undefined);
    let next = 0;
    const add: Averaging['add'] = (at, tensor) => {
      checkAveraged(tensor);
      if (tensor.size !== sizes[at])
        throw new DemitensorError(
          'INVALID_SHAPE',
          `average: tensor ${at} was to have ${sizes[at]} values, not ${tensor.size}`,
        );
      given[at] = tensor.reshape([tensor.size]);
      for (; buckets[next]?.every((part) => given[part.at]); next++) {
        const parts = buckets[next].map((part) => given[part.at]!.slice(part.start, part.start + part.count));
        moveOn([...underWay(), exchange(library, parts, buffersFor(dtype, next))]);
      }
      for (const { request } of moving) request.advance();
    };
    return {
      add,
      finish(tensors) {
        sizes.forEach((_, at) => given[at] ?? add(at, tensors[at]));
        while (moving.length > 0) moveOn(underWay());
      },
    };
  };
}
