import type { Pool } from '../pool.js';

export interface Cpu {
  readonly avx2: boolean;
  readonly avx512: boolean;
  readonly bf16: boolean;
  readonly vnni: boolean;
  readonly vpopcntdq: boolean;
  readonly cacheBytes: number;
}

const SMALLEST_CACHE = 1 << 18;

function allSet(word: number, ...bits: number[]): boolean {
  return bits.every((bit) => (word >>> bit) & 1);
}

/** What the processor has and the operating system saves the registers of. */
export function probeCpu(pool: Pool): Cpu {
  const ask = (routine: 'cpuid' | 'xgetbv', leaf: number, subleaf = 0): { eax: number; ebx: number; ecx: number } => {
    pool.frame.set([leaf, 0, subleaf]);
    pool.run(pool.routines[routine], 1, 1);
    const [eax, ebx, ecx] = pool.frame;
    return { eax, ebx, ecx };
  };
  const [FMA, OSXSAVE, AVX, F16C] = [12, 27, 28, 29];
  const [AVX2, BMI2, AVX512F, AVX512DQ, AVX512BW, AVX512VL] = [5, 8, 16, 17, 30, 31];
  const [AVX512_VNNI, AVX512_VPOPCNTDQ, AVX512_BF16] = [11, 14, 5];
  const [YMM_STATE, ZMM_STATE] = [
    [1, 2],
    [5, 6, 7],
  ];

  const basic = ask('cpuid', 0).eax >= 7 && allSet(ask('cpuid', 1).ecx, FMA, OSXSAVE, AVX, F16C);
  const savedState = basic ? ask('xgetbv', 0).eax : 0;
  const extended = ask('cpuid', 7);
  const avx2 = allSet(savedState, ...YMM_STATE) && allSet(extended.ebx, AVX2, BMI2);
  const avx512 =
    avx2 && allSet(savedState, ...ZMM_STATE) && allSet(extended.ebx, AVX512F, AVX512DQ, AVX512BW, AVX512VL);
  return {
    avx2,
    avx512,
    bf16: avx512 && extended.eax >= 1 && allSet(ask('cpuid', 7, 1).eax, AVX512_BF16),
    vnni: avx512 && allSet(extended.ecx, AVX512_VNNI),
    vpopcntdq: avx512 && allSet(extended.ecx, AVX512_VPOPCNTDQ),
    cacheBytes: Math.max((ask('cpuid', 0x80000006).ecx >>> 16) * 1024, SMALLEST_CACHE),
  };
}
