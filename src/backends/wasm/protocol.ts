/**
 * How the calling thread and its helpers share work. The caller stages a box in a slot and posts its chunks; any thread
 * claims one by counting down. The caller waits only for helpers that are inside a slot, so one that has not started, or
 * never will, holds nothing up. A helper compiles the kernel before it claims a chunk, so that each chunk runs just once.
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
  /** Set by a helper that could not compile a kernel. All then end. */
  resigned: 3,
  /** An id for the module at `code`. Each helper compiles it, since one that waits gets no messages. */
  kernel: 4,
  code: 5,
  codeBytes: 6,
  /** Thread n's scratch memory is n pitches on, and the caller is thread 0. */
  scratch: 7,
  scratchPitch: 8,
  /** The memory's size. An engine tells other threads of a growth in its own time, unless they ask. */
  pages: 9,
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
  let pages = 0;
  function kernel() {
    if (pages !== word(${CONTROL.pages})) (pages = word(${CONTROL.pages})), memory.grow(0);
    const id = word(${CONTROL.kernel});
    if (!kernels.has(id)) {
      if (kernels.size >= ${MOST_HELPER_KERNELS}) kernels.clear();
      const code = new Uint8Array(memory.buffer, word(${CONTROL.code}), word(${CONTROL.codeBytes})).slice();
      kernels.set(id, new WebAssembly.Instance(new WebAssembly.Module(code), { env: { memory } }).exports.run);
    }
    return kernels.get(id);
  }
  function runChunk(slot) {
    if (Atomics.load(control, slot + ${SLOT.unclaimed}) <= 0) return false;
    Atomics.add(control, slot + ${SLOT.inside}, 1);
    let left = 0;
    try {
      const run = Atomics.load(control, slot + ${SLOT.unclaimed}) > 0 && kernel();
      if (run) left = Atomics.sub(control, slot + ${SLOT.unclaimed}, 1);
      const scratch = word(${CONTROL.scratch}) + number * word(${CONTROL.scratchPitch});
      if (left > 0) run(word(slot + ${SLOT.frame}), word(slot + ${SLOT.chunks}) - left, scratch);
    } catch {
      Atomics.store(control, left > 0 ? slot + ${SLOT.failed} : ${CONTROL.resigned}, 1);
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
  while (!word(${CONTROL.resigned})) {
    const posts = Atomics.load(control, ${CONTROL.posts});
    const wanted = word(${CONTROL.wanted});
    if (number > wanted) Atomics.wait(control, ${CONTROL.wanted}, wanted);
    else if (!runAny()) {
      for (let spin = 0; spin < ${SPINS} && Atomics.load(control, ${CONTROL.posts}) === posts; spin++);
      Atomics.wait(control, ${CONTROL.posts}, posts);
    }
  }
}`;
