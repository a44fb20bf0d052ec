import { DemitensorError } from '../core/errors.js';
import { nodeProcess } from '../core/host.js';
import { roundUp } from '../core/numbers.js';
import { CACHE_LINE } from '../ir/builder.js';
import type { Storage } from '../kernels/job.js';
import { HUGE_PAGE } from './native/os/system.js';
import { currentRuntime } from './runtime.js';

/** From this size on, zeroing and misalignment cost more than avoiding them does. */
const LARGE_BYTES = 1 << 14;
/** From this size on, the C library maps fresh pages, which are zero for free and cost nothing until they are touched. */
const MAPPED_BYTES = 1 << 25;

function newBuffer(operation: string, bytes: number, zeroed: boolean): ArrayBuffer {
  try {
    return nodeProcess && !zeroed ? Buffer.allocUnsafeSlow(bytes).buffer : new ArrayBuffer(bytes);
  } catch (cause) {
    throw new DemitensorError('TOO_LARGE', `${operation}: there is no room for ${bytes} bytes`, { cause });
  }
}

/** After this much in results that are large but not mapped, a program is taken to be making them in a loop. */
const CHURN_BYTES = 1 << 24;
let churned = 0;

/**
 * V8 frees such results some 32 MiB at a time. glibc would give that back to the system, whose new pages then cost more than
 * most kernels do. But it keeps twice the largest block that it has seen freed, so it is shown one, which is never touched.
 */
function noteChurn(byteLength: number): void {
  if (churned < CHURN_BYTES && (churned += byteLength) >= CHURN_BYTES && nodeProcess)
    Buffer.allocUnsafeSlow(MAPPED_BYTES - (1 << 16));
}

/** While some work is `recycling`: the large storages that were made, and by size those that are spent. */
let recycler: { readonly made: WeakMap<ArrayBufferLike, Storage>; readonly spent: Map<number, Storage[]> } | undefined;

/**
 * For work that makes copies of the same sizes over and over. Left to the collector they would pile up by tens of megabytes,
 * and leave holes between what lasts, which the C library cannot give back.
 */
export async function recycling<T>(work: () => Promise<T>): Promise<T> {
  recycler ??= { made: new WeakMap(), spent: new Map() };
  try {
    return await work();
  } finally {
    recycler = undefined;
  }
}

/** Promises that nothing will use this buffer again, and that it was never hidden. It is only a hint. */
export function recycle(buffer: ArrayBufferLike): void {
  const storage = recycler?.made.get(buffer);
  if (!recycler || !storage) return;
  recycler.made.delete(buffer);
  recycler.spent.set(storage.byteLength, [...(recycler.spent.get(storage.byteLength) ?? []), storage]);
}

/**
 * Memory for a result that is about to be written whole. Its last byte is zero, since padding bits are not written.
 * `exact` gives a buffer of just that size, for arrays that users get; otherwise large results start on a cache line.
 */
export function allocateStorage(operation: string, byteLength: number, exact = false): Storage {
  if (byteLength < LARGE_BYTES) return { buffer: new ArrayBuffer(byteLength), byteOffset: 0, byteLength };
  if (!recycler || exact) return largeStorage(operation, byteLength, exact);
  const storage = recycler.spent.get(byteLength)?.pop() ?? largeStorage(operation, byteLength, exact);
  new Uint8Array(storage.buffer, storage.byteOffset + byteLength - 1).fill(0);
  recycler.made.set(storage.buffer, storage);
  return storage;
}

function largeStorage(operation: string, byteLength: number, exact: boolean): Storage {
  const { backend } = currentRuntime();
  const mapped = byteLength >= MAPPED_BYTES;
  // Ragged ends would take a thousand small pages, so a mapped result starts and ends on whole huge ones.
  const alignment = exact ? 1 : mapped && backend.prepareBuffer ? HUGE_PAGE : CACHE_LINE;
  const buffer = newBuffer(operation, exact ? byteLength : roundUp(byteLength, alignment) + alignment, mapped);
  const byteOffset = backend.prepareBuffer?.(buffer, alignment) ?? 0;
  if (!mapped) {
    noteChurn(byteLength);
    new Uint8Array(buffer, 0, byteOffset).fill(0);
    new Uint8Array(buffer, byteOffset + byteLength - 1).fill(0);
  }
  return { buffer, byteOffset, byteLength };
}

/** Larger needs are met afresh each time, so that one huge call does not hold its memory for good. */
const MOST_POOLED_BYTES = 1 << 26;
let pool: Storage | undefined;
let [poolUsed, poolWanted] = [0, 0];

/** A plan's temporaries lie at the end of its workspace, which is not known yet. */
export interface Reservation {
  readonly buffer: ArrayBuffer;
  used: number;
  byteLength: number;
}

let reservation: Reservation | undefined;

export function reserving<T>(into: Reservation, work: () => T): T {
  const outer = reservation;
  reservation = into;
  try {
    return withTemporaries(work);
  } finally {
    reservation = outer;
  }
}

export function reserve(into: Reservation, byteLength: number): Storage {
  const byteOffset = into.used;
  into.used += roundUp(byteLength, CACHE_LINE);
  into.byteLength = Math.max(into.byteLength, into.used);
  return { buffer: into.buffer, byteOffset, byteLength };
}

/** Uninitialised memory that lasts until the enclosing `withTemporaries` returns. */
export function temporaryStorage(operation: string, byteLength: number): Storage {
  if (reservation) return reserve(reservation, byteLength);
  const start = poolUsed;
  const end = start + roundUp(byteLength, CACHE_LINE);
  if (end > MOST_POOLED_BYTES) return allocateStorage(operation, byteLength);
  poolUsed = end;
  poolWanted = Math.max(poolWanted, end);
  if (!pool || end > pool.byteLength) return allocateStorage(operation, byteLength);
  return { buffer: pool.buffer, byteOffset: pool.byteOffset + start, byteLength };
}

/** Frees the temporaries that `body` takes. The pool grows to what was wanted, so the next call allocates nothing. */
export function withTemporaries<T>(body: () => T): T {
  if (poolUsed === 0 && poolWanted > (pool?.byteLength ?? 0)) pool = allocateStorage('demitensor', poolWanted);
  const [mark, reserved] = [poolUsed, reservation?.used ?? 0];
  try {
    return body();
  } finally {
    poolUsed = mark;
    if (reservation) reservation.used = reserved;
  }
}
