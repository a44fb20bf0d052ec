/** What the cores can do at most: multiply-adds that touch no memory, and reads that do no arithmetic. */
import { launch } from '../../src/backends/launch.js';
import { configure, currentRuntime } from '../../src/backends/runtime.js';
import { times } from '../../src/core/numbers.js';
import { ones } from '../../src/index.js';
import { CACHE_LINE, type Builder } from '../../src/ir/builder.js';
import type { Value } from '../../src/ir/nodes.js';
import { Frame } from '../../src/kernels/frame.js';
import type { Job } from '../../src/kernels/job.js';
import type { Settings } from '../measure.js';
import type { Peaks } from '../peak.js';
import { answer } from './serve.js';

const [CHUNKS, TURNS, TRIES] = [64, 20_000, 30];
/** More than any cache holds. */
const CHUNK_BYTES = 1 << 24;
/** Independent sums, enough to hide an instruction's latency. */
const CHAINS = 12;
/** Several at once keep more of memory's requests in flight. */
const STREAMS = 8;

const memory = ones([(CHUNKS * CHUNK_BYTES) / 4]).data;

/** Billions a second, in the best try, where a chunk does `amount`. */
function rateOf(name: string, amount: number, body: (b: Builder, start: Value) => Value[]): number {
  const job: Job = {
    name: `peak.${name}`,
    build(b) {
      const start = b.advance(new Frame(b, 1, 1).address(0), b.chunk, CHUNK_BYTES);
      body(b, start).forEach((sum, at) => b.store(b.add(start, at * CACHE_LINE), sum));
    },
    shape: [memory.byteLength],
    regions: [{ storage: memory, bits: 8, offset: 0, strides: [1], use: 'updated' }],
    plan: () => ({ chunks: CHUNKS, scalars: [] }),
    cut: { bytes: Infinity, multiple: () => Infinity },
  };
  const timed = (): number => {
    const start = performance.now();
    launch('peak', job);
    return performance.now() - start;
  };
  return (CHUNKS * amount) / Math.min(...times(TRIES, timed)) / 1e6;
}

function arithmetic(op: 'mulAdd' | 'dotBf16' | 'dotU8I8' | 'dotI16', productsInLane: number): number {
  const lanes = currentRuntime().backend.target.vectorBytes / 4;
  const type = op === 'mulAdd' || op === 'dotBf16' ? 'f32' : 'i32';
  return rateOf(op, 2 * productsInLane * lanes * CHAINS * TURNS, (b, start) => {
    const factor = b.load(b.add(start, CHAINS * CACHE_LINE), op === 'mulAdd' ? 'f32' : 'i32');
    const zeros = times(CHAINS, () => b.constant(type, 0));
    return b.fold(0, TURNS, 1, zeros, (_, sums) =>
      sums.map((sum) => (op === 'mulAdd' ? b.mulAdd(factor, factor, sum) : b.op(op, sum, factor, factor))),
    );
  });
}

function reading(): number {
  const length = CHUNK_BYTES / STREAMS;
  return rateOf('reading', CHUNK_BYTES, (b, start) =>
    b.fold(0, length, CACHE_LINE, [b.constant('i32', 0)], (at, [sofar]) => [
      times(STREAMS, (stream) => b.load(b.add(b.add(start, at), stream * length), 'i32')).reduce(
        (bits, more) => b.or(bits, more),
        sofar,
      ),
    ]),
  );
}

await answer({
  measure({ backend, threads }: Settings): Peaks {
    configure({ backend, threads });
    const { dots } = currentRuntime().backend.target;
    const float32 = arithmetic('mulAdd', 1);
    return {
      float32,
      bfloat16: Math.max(float32, dots.includes('dotBf16') ? arithmetic('dotBf16', 2) : 0),
      int8: dots.includes('dotU8I8') ? arithmetic('dotU8I8', 4) : arithmetic('dotI16', 2),
      memory: reading(),
    };
  },
});
