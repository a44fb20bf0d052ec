import { checkInteger } from '../core/arguments.js';
import { DemitensorError, messageOf } from '../core/errors.js';
import { tensor, zeros } from '../tensor/creation.js';
import type { Tensor } from '../tensor/tensor.js';

/** What values travel between processes as. Later versions may add more. */
export type GradientDType = 'float32' | 'bfloat16';
export const GRADIENT_DTYPES: readonly GradientDType[] = ['float32', 'bfloat16'];

/** An average that is under way. Tensors travel in their order, and none before it and all earlier ones have been added. */
export interface Averaging {
  /** Hands over the tensor of one place. It may be overwritten from now on. */
  add(at: number, tensor: Tensor): void;
  /** Takes any of the tensors that were not added, and returns once all hold their means. */
  finish(tensors: readonly Tensor[]): void;
}

/** Processes that train together, as `openMpi` gives them. All must make the same calls in the same order. */
export interface Group {
  /** Which process this is, from 0. */
  readonly rank: number;
  /** How many processes there are. */
  readonly size: number;
  /** Overwrites contiguous floating tensors with their means over all ranks, which get the same bits. They travel as `dtype`. */
  average(tensors: readonly Tensor[], options?: { dtype?: GradientDType }): void;
  /** The same for tensors that come one after another, so that some travel while the rest are worked out. A `Trainer` uses it if it is there. */
  startAverage?(sizes: readonly number[], options?: { dtype?: GradientDType }): Averaging;
  /** Overwrites contiguous tensors with those of rank 0. */
  broadcast(tensors: readonly Tensor[]): void;
}

export type Place = Pick<Group, 'rank' | 'size'>;

/** Without a group, a process is the only one. */
export function readPlace(operation: string, group: Place = { rank: 0, size: 1 }): Place {
  const size = checkInteger(operation, 'group.size', group?.size, 1);
  return { rank: checkInteger(operation, 'group.rank', group.rank, 0, size - 1), size };
}

export function meansOver(group: Group | undefined, values: number[]): number[] {
  const all = tensor(values);
  group?.average([all]);
  return all.toArray() as number[];
}

/** The value that rank 0 has. */
export function broadcastJson<T>(group: Group | undefined, value: T): T {
  if (!group) return value;
  const own = tensor(new TextEncoder().encode(JSON.stringify([value])));
  const length = tensor(own.size, { dtype: 'int32' });
  group.broadcast([length]);
  const bytes = group.rank === 0 ? own : zeros([length.item() as number], { dtype: 'uint8' });
  group.broadcast([bytes]);
  return (JSON.parse(new TextDecoder().decode(bytes.data as Uint8Array)) as [T])[0];
}

/** Runs a task on rank 0 alone. If it fails, every rank throws, so that none is left waiting. */
export async function atRoot<T>(group: Group | undefined, task: () => Promise<T>): Promise<T | undefined> {
  if (group && group.rank > 0) {
    const failure = broadcastJson<{ code: string; message: string } | null>(group, null);
    if (failure) throw new DemitensorError(failure.code, failure.message);
    return undefined;
  }
  const result = await task().catch((error: unknown) => {
    broadcastJson(group, {
      code: error instanceof DemitensorError ? error.code : 'MPI_ERROR',
      message: messageOf(error),
    });
    throw error;
  });
  broadcastJson(group, null);
  return result;
}

/** Ranks that were given other files or settings would wait for each other for ever. */
export function checkAgreed(group: Group | undefined, plan: string): void {
  const first = broadcastJson(group, plan);
  if (first !== plan)
    throw new DemitensorError('MPI_ERROR', `rank ${group!.rank} has ${plan}, but rank 0 has ${first}`);
}
