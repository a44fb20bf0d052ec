/** What this engine's WebAssembly can do, found by trying it. */
import { nodeProcess } from '../../core/host.js';
import { times } from '../../core/numbers.js';
import { Builder } from '../../ir/builder.js';
import type { Dot, Target } from '../../ir/target.js';
import { lower } from './lower.js';

/** Before version 13, V8 moves a loop's loads to its top, where they take registers that the largest tiles need. */
const HOISTS_LOADS = parseInt(nodeProcess?.versions.v8 ?? '') < 13;

function simdTarget(fusedMulAdd: boolean, dots: readonly Dot[] = []): Target {
  return {
    vectorBytes: 16,
    vectorRegisters: HOISTS_LOADS ? 15 : 16,
    fusedMulAdd,
    partialMemory: false,
    controlsCache: false,
    scale: false,
    rotate: false,
    halfConversion: false,
    dots,
    countBits: false,
    tuning: {
      // Wasm is slow enough to be fed from the next level where the cache is smaller.
      cacheBytes: 1 << 20,
      tiles: [
        { rows: 8, vectors: 1 },
        { rows: fusedMulAdd && !HOISTS_LOADS ? 6 : 4, vectors: 2 },
      ],
      tileWithPartials: { rows: 2, vectors: dots.some((dot) => dot !== 'halfDotsU8I8') ? 4 : 2 },
      interleaving: 2,
      costlyLoops: true,
    },
  };
}

function probeOf(target: Target): Uint8Array<ArrayBuffer> {
  const probe = Builder.build('probe', target, (b) => b.store(b.frame, b.op('mulAdd', b.load(b.frame, 'f32'), 2, 3)));
  return lower(probe, target, false);
}

/** The bytes at which the ways of multiplying differ: by their signs, and in what overflows 16 bits. */
const EXTREMES = [0, 1, 127, 128, 129, 255];

/** How each dot product reads a byte of its first factor, and the array whose elements it sums into. */
const DOTS = {
  dotU8I8: { first: (byte: number) => byte, Sums: Int32Array },
  dotI8I8: { first: (byte: number) => (byte << 24) >> 24, Sums: Int32Array },
  halfDotsU8I8: { first: (byte: number) => byte & 127, Sums: Int16Array },
} as const;

/**
 * Relaxed SIMD defines its dot products only for a first factor of 7 bits. For an eighth it lists a few behaviours, of which
 * an engine must keep to one: that of `vpdpbusd`, say, or of `SDOT`. So a trial shows which of ours it is, if any.
 */
function isExact(dot: keyof typeof DOTS, target: Target): boolean {
  const { first, Sums } = DOTS[dot];
  const program = Builder.build(dot, target, (b) => {
    const [sum, left, right] = times(3, (at) => b.load(b.add(b.frame, 16 * at), 'i32'));
    // Each operand is used again, since one engine overwrote them.
    b.store(b.frame, b.op(dot, b.op(dot, sum, left, right), left, right));
    [sum, left, right].forEach((operand, at) => b.store(b.add(b.frame, 48 + 16 * at), operand));
  });
  const code = lower(program, target, false);
  if (!WebAssembly.validate(code)) return false;
  const memory = new WebAssembly.Memory({ initial: 1 });
  const run = new WebAssembly.Instance(new WebAssembly.Module(code), { env: { memory } }).exports
    .run as CallableFunction;
  const [bytes, sums] = [new Int8Array(memory.buffer, 0, 96), new Sums(memory.buffer, 0, 16 / Sums.BYTES_PER_ELEMENT)];
  return EXTREMES.every((left) =>
    EXTREMES.every((right) => {
      sums.fill(3);
      const operands = bytes.fill(first(left), 16, 32).fill(right, 32, 48).slice(0, 48);
      const [expected] = Sums.of(3 + 2 * Sums.BYTES_PER_ELEMENT * first(left) * operands[32]);
      run(0, 0, 0);
      return sums.every((sum) => sum === expected) && operands.every((byte, at) => byte === bytes[48 + at]);
    }),
  );
}

/** Throws the reason why there is none. */
export function presentTarget(): Target {
  if (typeof WebAssembly === 'undefined') throw new Error('this engine has no WebAssembly, as under --jitless');
  const plain = [true, false].map((relaxed) => simdTarget(relaxed)).find((each) => WebAssembly.validate(probeOf(each)));
  if (!plain) throw new Error('this engine has no WebAssembly SIMD');
  // A Content-Security-Policy lets a module be validated that it does not let be compiled.
  new WebAssembly.Module(probeOf(plain));
  if (!plain.fusedMulAdd) return plain;
  return simdTarget(
    true,
    (Object.keys(DOTS) as (keyof typeof DOTS)[]).filter((dot) => isExact(dot, plain)),
  );
}
