/** Copies many short runs of bytes, where the fused kernel would spend its time on their addresses and tails. */
import { product, times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { Frame } from '../frame.js';
import { codeBytes } from '../fused/row.js';
import { mergeAxes, type Job } from '../job.js';
import { regionOf, type View } from '../view.js';

const CHUNK_BYTES = 1 << 16;
/** Each chunk has whole planes: the run, and so many axes around it. */
const PLANE_AXES = 2;

/** `piece` is a power of two, and at most the run's bytes. A run's last piece overlaps the one before it. */
function build(b: Builder, rank: number, bytes: number, piece: number): void {
  const frame = new Frame(b, rank, 2);
  const outerRank = rank - PLANE_AXES - 1;
  const move = ([from, to]: readonly Value[], offset: Value | number): void => {
    if (piece <= 8) b.storeInt(b.add(to, offset), b.loadInt(b.add(from, offset), piece), piece);
    else b.storeBytes(b.add(to, offset), b.loadBytes(b.add(from, offset), piece), piece);
  };
  const last = b.add(b.mul(frame.size(rank - 1), bytes), -piece);
  const walk = (axis: number, addresses: readonly Value[]): void => {
    if (axis < rank - 1) {
      const pitches = times(2, (region) => b.mul(frame.stride(region, axis), bytes));
      b.fold(0, frame.size(axis), 1, addresses, (_, at) => {
        walk(axis + 1, at);
        return at.map((address, region) => b.add(address, pitches[region]));
      });
      return;
    }
    if (piece < b.target.vectorBytes) move(addresses, 0);
    else b.loop(0, last, piece, (offset) => move(addresses, offset));
    move(addresses, last);
  };
  const first = b.mul(b.chunk, frame.scalar(1));
  b.loop(first, b.min(b.add(first, frame.scalar(1)), frame.scalar(0)), 1, (plane) => {
    const indices = frame.unravel(plane, outerRank);
    walk(
      outerRank,
      times(2, (region) => b.advance(frame.address(region), frame.element(region, indices), bytes)),
    );
  });
}

/** For views of one shape, and one format in whole bytes. The source's elements may repeat. */
export function shortRunsJob(vectorBytes: number, source: View, output: View): Job {
  const merged = mergeAxes(output.shape, [
    regionOf(source, source.strides, 'read'),
    regionOf(output, output.strides, 'written'),
  ]);
  const tail = merged.regions.every(({ strides }) => strides.at(-1) === 1) ? [] : [1];
  const head = times(Math.max(PLANE_AXES + 2 - merged.shape.length - tail.length, 0), () => 1);
  const shape = [...head, ...merged.shape, ...tail];
  const [rank, bytes] = [shape.length, codeBytes(source.format)];
  const piece = [vectorBytes, 32, 16, 8, 4, 2, 1].find(
    (size) => size <= Math.min(shape[rank - 1] * bytes, vectorBytes),
  )!;
  return {
    name: `shortRuns${piece}:${bytes},rank${rank}`,
    build: (b) => build(b, rank, bytes, piece),
    shape,
    regions: merged.regions.map((region) => ({ ...region, strides: [...head, ...region.strides, ...tail] })),
    plan(box) {
      const planes = product(box.slice(0, -PLANE_AXES - 1));
      const perChunk = Math.ceil((CHUNK_BYTES * planes) / (product(box) * bytes));
      return { chunks: Math.ceil(planes / perChunk), scalars: [planes, perChunk] };
    },
    cut: { bytes: 1 << 20, multiple: (axis) => (axis === rank - 1 ? Infinity : 1) },
  };
}
