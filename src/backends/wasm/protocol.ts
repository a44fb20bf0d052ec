/**
 * How the calling thread and its helpers share work. The caller stages a box in a slot and posts its chunks; any thread
 * claims one by counting down. The caller waits only for helpers that are inside a slot, so one that has not started, or
 * never will, holds nothing up.
 */

export const MOST_SLOTS = 8;

/** Words of the control block. Those from `kernel` on change only while no slot has chunks or helpers. */
export const CONTROL = {
  /** Changes whenever a slot gets chunks. */
  posts: 0,
  /** Helpers with a higher number sleep. */
  wanted: 1,
  /** The slot that the caller needs back first. */
  oldest: 2,
  /** An id for the module at the start of memory. Each helper compiles it, since one that waits gets no messages. */
  kernel: 3,
  codeBytes: 4,
  /** Thread n's scratch memory is n pitches on, and the caller is thread 0. */
  scratch: 5,
  scratchPitch: 6,
} as const;

/** Words of a slot. */
export const SLOT = { unclaimed: 0, inside: 1, failed: 2, frame: 3, chunks: 4 } as const;

/** A cache line. */
const SLOT_WORDS = 16;
export const slotAt = (slot: number): number => (1 + slot) * SLOT_WORDS;

/** Checks of a word before a thread sleeps on it: about a tenth of a millisecond. */
export const SPINS = 20_000;
const MOST_HELPER_KERNELS = 256;

export interface HelperData {
  readonly control: Int32Array;
  readonly memory: WebAssembly.Memory;
  /** From 1. */
  readonly number: number;
}

/** A function of `HelperData`. It is text, so that no bundler has to find it and none can rewrite it. */
export const HELPER_SOURCE = `({ control, memory, number }) => {
  const word = (at) => Atomics.load(control, at) >>> 0;
  const kernels = new Map();
  function kernel() {
    const id = word(${CONTROL.kernel});
    if (!kernels.has(id)) {
      if (kernels.size >= ${MOST_HELPER_KERNELS}) kernels.clear();
      const code = new Uint8Array(memory.buffer, 0, word(${CONTROL.codeBytes})).slice();
      kernels.set(id, new WebAssembly.Instance(new WebAssembly.Module(code), { env: { memory } }).exports.run);
    }
    return kernels.get(id);
  }
  function runChunk(slot) {
    if (Atomics.load(control, slot + ${SLOT.unclaimed}) <= 0) return false;
    Atomics.add(control, slot + ${SLOT.inside}, 1);
    try {
      const left = Atomics.sub(control, slot + ${SLOT.unclaimed}, 1);
      const scratch = word(${CONTROL.scratch}) + number * word(${CONTROL.scratchPitch});
      if (left > 0) kernel()(word(slot + ${SLOT.frame}), word(slot + ${SLOT.chunks}) - left, scratch);
    } catch {
      Atomics.store(control, slot + ${SLOT.failed}, 1);
    }
    if (Atomics.sub(control, slot + ${SLOT.inside}, 1) === 1) Atomics.notify(control, slot + ${SLOT.inside});
    return true;
  }
  function runAny() {
    for (let turn = 0, oldest = word(${CONTROL.oldest}); turn < ${MOST_SLOTS}; turn++) {
      if (runChunk(${slotAt(0)} + ((oldest + turn) % ${MOST_SLOTS}) * ${SLOT_WORDS})) return true;
    }
    return false;
  }
  for (;;) {
    const posts = Atomics.load(control, ${CONTROL.posts});
    const wanted = word(${CONTROL.wanted});
    if (number > wanted) Atomics.wait(control, ${CONTROL.wanted}, wanted);
    else if (!runAny()) {
      for (let spin = 0; spin < ${SPINS} && Atomics.load(control, ${CONTROL.posts}) === posts; spin++);
      Atomics.wait(control, ${CONTROL.posts}, posts);
    }
  }
}`;
