/** Kernels that rewrite little-endian items as big-endian bytes or hex digits, and back. Nothing need be aligned. */
import { times } from '../../core/numbers.js';
import type { Builder } from '../../ir/builder.js';
import type { Value } from '../../ir/nodes.js';
import { Frame } from '../frame.js';
import { loadCodes, storeCodes } from '../fused/row.js';
import type { Job, Region, Storage } from '../job.js';

const CHUNK_ITEMS = 1 << 14;
const CUT: Job['cut'] = { bytes: 1 << 18, multiple: () => 64 };
const [CONSECUTIVE, SHARED] = [[1], [0]];
/** A lane holds both digits of a byte. No sum here carries from one to the other. */
const BOTH = 0x0101;

/** By width. A name that is made afresh takes longer to look up than an embedding takes to swap. */
const [SWAP, TO_HEX, FROM_HEX] = ['byteSwap', 'toHex', 'fromHex'].map((name) =>
  times(9, (width) => `${name}:${width}`),
);

function plan([count]: readonly number[]): ReturnType<Job['plan']> {
  return { chunks: Math.ceil(count / CHUNK_ITEMS), scalars: [] };
}

function items(storage: Storage, bytes: number, use: Region['use'], strides = CONSECUTIVE): Region {
  return { storage, bits: 8 * bytes, offset: 0, strides, use };
}

/** `body` gets the size of a chunk's items in bytes, and where they start in each region. */
function itemsJob(
  names: readonly string[],
  width: number,
  regions: readonly Region[],
  body: (b: Builder, bytes: Value, starts: Value[]) => void,
): Job {
  const build = (b: Builder): void => {
    const frame = new Frame(b, 1, regions.length);
    const { indices, counts } = frame.block(b.chunk, [CHUNK_ITEMS]);
    const starts = regions.map(({ bits }, at) => b.advance(frame.address(at), frame.element(at, indices), bits / 8));
    body(b, b.mul(counts[0], width), starts);
  };
  const [{ storage, bits }] = regions;
  return { name: names[width], build, shape: [(8 * storage!.byteLength) / bits], regions, plan, cut: CUT };
}

function swap(b: Builder, width: number, bytes: Value, from: Value, to: Value): void {
  const { vectorBytes } = b.target;
  b.loopSteps(bytes, vectorBytes, (at, left) => {
    let lanes = b.bitcast(b.loadBytes(b.add(from, at), vectorBytes, left), 'i32');
    if (width >= 2) lanes = b.or(b.shl(b.and(lanes, 0x00ff00ff), 8), b.and(b.shr(lanes, 8), 0x00ff00ff));
    if (width >= 4) lanes = b.rotl(lanes, 16);
    if (width === 8) {
      const pairs = b.bitcast(lanes, 'i64');
      lanes = b.or(b.shl(pairs, 32), b.shr(pairs, 32));
    }
    b.storeBytes(b.add(to, at), b.bitcast(lanes, 'bytes'), vectorBytes, left);
  });
}

/** Reverses the bytes of each item of 1, 2, 4 or 8. The target may be the source itself. */
export function byteSwapJob(source: Storage, target: Storage, width: number): Job {
  const regions = [items(source, width, 'read'), items(target, width, 'written')];
  return itemsJob(SWAP, width, regions, (b, bytes, [from, to]) => swap(b, width, bytes, from, to));
}

/** Writes each item as upper-case ASCII digits, the most significant first. */
export function toHexJob(source: Storage, digits: Storage, width: number): Job {
  const regions = [items(source, width, 'read'), items(digits, 2 * width, 'written')];
  return itemsJob(TO_HEX, width, regions, (b, bytes, [from, to]) => {
    const swapped = b.reserve(CHUNK_ITEMS * width);
    swap(b, width, bytes, from, swapped);
    b.loopSteps(bytes, b.lanes('i32'), (index, left) => {
      const codes = loadCodes(b, b.add(swapped, index), 1, 'i32', left);
      const nibbles = b.or(b.shr(codes, 4), b.shl(b.and(codes, 15), 8));
      const letters = b.and(b.shr(b.add(nibbles, 6 * BOTH), 4), BOTH);
      // 'A' is 7 past the character after '9'.
      const text = b.add(b.add(nibbles, 0x30 * BOTH), b.sub(b.shl(letters, 3), letters));
      storeCodes(b, b.advance(to, index, 2), 2, text, left);
    });
  });
}

/** The `count` bytes, 1 or 2, of each lane's digits, and the top bit of each character that is no digit. */
function readDigits(b: Builder, text: Value, count: number): { codes: Value; faults: Value } {
  const each = (byte: number): number => byte * (count === 1 ? BOTH : BOTH * 0x10001);
  const within = (ascii: Value, first: number, last: number): Value =>
    b.xor(b.add(ascii, each(0x80 - first)), b.add(ascii, each(0x7f - last)));
  const valid = b.or(within(text, 0x30, 0x39), within(b.or(text, each(0x20)), 0x61, 0x66));
  const letters = b.and(b.shr(text, 6), each(1));
  const nibbles = b.add(b.and(text, each(15)), b.add(b.shl(letters, 3), letters));
  const pairs = b.and(b.or(b.shl(nibbles, 4), b.shr(nibbles, 8)), 0x00ff00ff);
  return { codes: b.or(pairs, b.shr(pairs, 8)), faults: b.and(b.or(text, b.xor(valid, each(0x80))), each(0x80)) };
}

/** Reads digits of either case, and sets the byte `fault` to 1 if it meets anything else. */
export function fromHexJob(digits: Storage, target: Storage, width: number, fault: Storage): Job {
  const regions = [
    items(digits, 2 * width, 'read'),
    items(target, width, 'written'),
    items(fault, 1, 'updated', SHARED),
  ];
  return itemsJob(FROM_HEX, width, regions, (b, bytes, [from, to, status]) => {
    const swapped = b.reserve(CHUNK_ITEMS * width);
    const step =
      (count: number) =>
      (index: Value, [sofar]: Value[], left?: Value): Value[] => {
        const { codes, faults } = readDigits(b, loadCodes(b, b.advance(from, index, 2), 2 * count, 'i32', left), count);
        storeCodes(b, b.add(swapped, index), count, codes, left);
        return [b.or(sofar, left ? b.select(b.lt(b.constant('i32', 0, 1n), b.splat(left, 'i32')), faults, 0) : faults)];
      };
    const lanes = b.lanes('i32');
    const whole = b.roundDown(bytes, 2 * lanes);
    const [faults] = b.foldSteps(
      bytes,
      lanes,
      b.fold(0, whole, 2 * lanes, [b.constant('i32', 0)], step(2)),
      step(1),
      whole,
    );
    b.when(b.op('any', b.lt(0, b.shr(faults, 1))), () => b.storeInt(status, 1, 1));
    swap(b, width, bytes, swapped, to);
  });
}
