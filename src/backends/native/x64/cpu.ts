import { fixed, memory } from '../instruction.js';
import type { Host } from '../isa.js';
import { assemble } from './assemble.js';
import { low32, rax, rbx, rcx, rdi, rdx } from './registers.js';

export interface Cpu {
  readonly avx2: boolean;
  readonly avx512: boolean;
  readonly bf16: boolean;
  readonly vnni: boolean;
  /** The same instructions for 32-byte vectors, on processors that may have no AVX-512. */
  readonly avxVnni: boolean;
  readonly vpopcntdq: boolean;
  readonly cacheBytes: number;
}

const SMALLEST_CACHE = 1 << 18;

function allSet(word: number, ...bits: number[]): boolean {
  return bits.every((bit) => (word >>> bit) & 1);
}

/** A kernel that runs an instruction on eax and ecx from its frame, and writes eax to edx back. */
function probeOf(mnemonic: string): Uint8Array {
  const [eax, , ecx] = [rax, rbx, rcx].map(low32);
  const results = [rax, rbx, rcx, rdx].map((register, at) => fixed('mov', memory(rdi, 4 * at), low32(register)));
  const lines = [fixed('mov', eax, memory(rdi, 0)), fixed('mov', ecx, memory(rdi, 8)), fixed(mnemonic), ...results];
  return assemble([fixed('push', rbx), ...lines, fixed('pop', rbx), fixed('ret')], () => false);
}

/** What the processor has and the operating system saves the registers of. */
export function probeCpu(host: Host): Cpu {
  const probes = { cpuid: probeOf('cpuid'), xgetbv: probeOf('xgetbv') };
  const ask = (probe: keyof typeof probes, leaf: number, subleaf = 0): { eax: number; ebx: number; ecx: number } => {
    const [eax, ebx, ecx] = host.run(probes[probe], [leaf, 0, subleaf]);
    return { eax, ebx, ecx };
  };
  const [FMA, OSXSAVE, AVX, F16C] = [12, 27, 28, 29];
  const [AVX2, BMI2, AVX512F, AVX512DQ, AVX512BW, AVX512VL] = [5, 8, 16, 17, 30, 31];
  const [AVX512_VNNI, AVX512_VPOPCNTDQ, AVX512_BF16, AVX_VNNI] = [11, 14, 5, 4];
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
  const later = extended.eax >= 1 ? ask('cpuid', 7, 1).eax : 0;
  return {
    avx2,
    avx512,
    bf16: avx512 && allSet(later, AVX512_BF16),
    avxVnni: avx2 && allSet(later, AVX_VNNI),
    vnni: avx512 && allSet(extended.ecx, AVX512_VNNI),
    vpopcntdq: avx512 && allSet(extended.ecx, AVX512_VPOPCNTDQ),
    cacheBytes: Math.max((ask('cpuid', 0x80000006).ecx >>> 16) * 1024, SMALLEST_CACHE),
  };
}
