import type { Target } from '../../../ir/target.js';
import type { Architecture, Variant } from '../isa.js';
import { probeCpu, type Cpu } from './cpu.js';
import { kernelIsa, routineIsa } from './isa.js';

const TUNINGS = {
  avx512: {
    tiles: [
      { rows: 12, vectors: 1 },
      { rows: 12, vectors: 2 },
      { rows: 6, vectors: 4 },
    ],
    tileWithPartials: { rows: 4, vectors: 3 },
    bandsRows: true,
    interleaving: 4,
  },
  avx2: {
    tiles: [
      { rows: 8, vectors: 1 },
      { rows: 6, vectors: 2 },
    ],
    tileWithPartials: { rows: 4, vectors: 2 },
    interleaving: 2,
  },
};

function targetOf(name: keyof typeof TUNINGS, features: readonly string[], cacheBytes: number): Target {
  const avx512 = name === 'avx512';
  return {
    vectorBytes: avx512 ? 64 : 32,
    vectorRegisters: avx512 ? 32 : 16,
    fusedMulAdd: true,
    partialMemory: avx512,
    controlsCache: true,
    scale: avx512,
    rotate: avx512,
    halfConversion: true,
    dots: [
      'halfDotsU8I8',
      ...(features.includes('bf16') ? ['dotBf16' as const] : []),
      ...(features.includes('vnni') ? ['dotU8I8' as const] : []),
    ],
    countBits: features.includes('vpopcntdq'),
    tuning: { ...TUNINGS[name], cacheBytes },
  };
}

function variantOf(name: keyof typeof TUNINGS, cpu: Cpu): Variant {
  const avx512 = name === 'avx512';
  return {
    features: avx512
      ? (['bf16', 'vnni', 'vpopcntdq'] as const).filter((each) => cpu[each])
      : cpu.avxVnni
        ? ['vnni']
        : [],
    isaWith(features) {
      const vnni = features.includes('vnni');
      if (vnni && !cpu.vnni && !cpu.avxVnni) throw new Error('this processor lacks VNNI');
      // AVX-512's form of VNNI takes 32-byte vectors too, so kernels for AVX-VNNI can be tested where that is absent.
      const standsIn = vnni && !cpu.avxVnni;
      const target = targetOf(name, features, cpu.cacheBytes);
      return {
        ...kernelIsa(target, (mnemonic) => avx512 || (standsIn && mnemonic.startsWith('vpdp'))),
        key: JSON.stringify([name, target, standsIn]),
      };
    },
  };
}

export const X64: Architecture = {
  routineIsa: (platform) => routineIsa(targetOf('avx2', [], 0), platform),
  probe(host) {
    const cpu = probeCpu(host);
    return {
      avx512: cpu.avx512 ? variantOf('avx512', cpu) : 'this processor lacks AVX-512 F, DQ, BW or VL',
      avx2: cpu.avx2 ? variantOf('avx2', cpu) : 'this processor lacks AVX2, FMA, F16C or BMI2',
    };
  },
};
