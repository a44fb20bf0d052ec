/** Shows that Wasm helpers take part of the work. It runs in any runtime, on whichever build it is given. */

let [callsHere, nextChunk, skipped] = [0, 0, false];

// Before any kernel is made: watches the chunks that this thread runs itself. They are claimed in order.
const { Instance } = WebAssembly;
WebAssembly.Instance = function (module, imports) {
  const instance = new Instance(module, imports);
  const { run } = instance.exports;
  if (!run) return instance;
  function watched(frame, chunk, scratch) {
    callsHere++;
    skipped ||= chunk !== 0 && chunk !== nextChunk;
    nextChunk = chunk + 1;
    run(frame, chunk, scratch);
  }
  return { exports: { run: watched } };
};

const idle = () => new Promise((resolve) => setTimeout(resolve, 5));

function counted(work) {
  [callsHere, skipped] = [0, false];
  return { bytes: work().toBytes(), calls: callsHere };
}

/** Work of each kind that is shared: in one box, in more boxes than slots, and with rows that are not aligned. */
export function workOf({ linear, quantize, randn, search }) {
  const [left, weights, vector] = [[41, 515], [6000, 512], [512]].map((shape, seed) => randn(shape, { seed }));
  const [packed, inputs] = [quantize(weights, 'q4_0'), left.slice(0, 9).slice(1, 513, { axis: 1 })];
  const right = weights
    .reshape([-1])
    .slice(1, 1 + 515 * 2601)
    .reshape([515, 2601]);
  return {
    matmul: () => left.matmul(right),
    'linear of two rows': () =>
      linear(inputs.slice(0, 2), weights, { bias: weights.slice(7, 8, { axis: 1 }).reshape([-1]) }),
    'quantised linear': () => linear(inputs, packed),
    search: () => search(vector, weights, { k: 5 }).scores,
    softmax: () => weights.slice(0, 700).softmax(),
    'a conversion to four bits': () => weights.slice(0, 700).to('float4_e2m1fn'),
    quantize: () => quantize(weights.slice(0, 700), 'q4_k'),
  };
}

/** Lists the work of which no helper ever took a chunk. Throws if any bit differs. */
export async function sharedWork(library, tries = 2000) {
  const shared = {};
  for (const [name, work] of Object.entries(workOf(library))) {
    library.configure({ backend: 'wasm', threads: 1 });
    const alone = counted(work);
    library.configure({ threads: 2 });
    for (let tried = 0; tried < tries && !shared[name]; tried++) {
      const { bytes, calls } = counted(work);
      if (bytes.some((byte, at) => byte !== alone.bytes[at])) throw new Error(`${name} differs on two threads`);
      shared[name] = skipped || calls < alone.calls;
      await idle();
    }
  }
  return { unshared: Object.keys(shared).filter((name) => !shared[name]), ...library.runtimeInfo() };
}
