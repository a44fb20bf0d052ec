/**
 * What stays in a backend's own memory between jobs, where that saves copies: the intermediates of plans, and prepared
 * weights. Such memory is used again but never goes back to the system.
 */
import type { Storage } from '../kernels/job.js';
import type { ResidentMemory } from './backend.js';
import { currentRuntime } from './runtime.js';

/** Past this, jobs are large enough to bear the copies, and one huge call would hold its memory for good. */
export const MOST_WORKSPACE_BYTES = 1 << 26;

let releases: FinalizationRegistry<() => void> | undefined;

/** Uninitialised bytes that last as long as their `lease`. Absent if the backend has no such memory, or no room in it. */
export function leaseResident(byteLength: number): Storage | undefined {
  const memory = currentRuntime().backend.residentMemory?.();
  const storage = memory?.take(byteLength);
  if (!storage) return undefined;
  // Untouched, it takes no memory, but it tells the collector what there is to gain.
  const lease = new ArrayBuffer(byteLength);
  (releases ??= new FinalizationRegistry((release) => release())).register(lease, releaseOf(memory!, storage));
  return { ...storage, lease };
}

/** A closure made beside the lease could keep it alive. */
const releaseOf = (memory: ResidentMemory, storage: Storage) => (): void => memory.release(storage);

/** Calls do not overlap, so all plans share one workspace. */
let workspace: { readonly memory: ResidentMemory; readonly storage: Storage } | undefined;
let isLent = false;

function workspaceOf(byteLength: number): Storage | undefined {
  if (isLent || byteLength === 0 || byteLength > MOST_WORKSPACE_BYTES) return undefined;
  const memory = currentRuntime().backend.residentMemory?.();
  if (!memory) return undefined;
  if (workspace?.memory !== memory || workspace.storage.byteLength < byteLength) {
    workspace?.memory.release(workspace.storage);
    const storage = memory.take(2 ** Math.ceil(Math.log2(byteLength)));
    workspace = storage && { memory, storage };
  }
  return workspace?.storage;
}

/** Lends `body` uninitialised bytes: resident ones if there are any, and else those that `otherwise` gives. */
export function withWorkspace<T>(
  byteLength: number,
  otherwise: (byteLength: number) => Storage,
  body: (storage: Storage) => T,
): T {
  const storage = workspaceOf(byteLength);
  if (!storage) return body(otherwise(byteLength));
  isLent = true;
  try {
    return body(storage);
  } finally {
    isLent = false;
  }
}
