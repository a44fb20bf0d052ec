/** Functions on AArch64, by its standard calling convention. Only routines preserve v8 to v15, since only they call kernels. */
import { roundUp, times } from '../../../core/numbers.js';
import { laneBytes, type Access, type Program } from '../../../ir/nodes.js';
import type { Target } from '../../../ir/target.js';
import type { Emitter } from '../emitter.js';
import { fixed, memory, sized, type Line, type Memory, type RegisterOperand } from '../instruction.js';
import type { Architecture, Isa, Selector } from '../isa.js';
import { assemble } from './assemble.js';
import { firstLaneOnly } from './by-lane.js';
import { expanded } from './expand.js';
import { fp, lr, sp, x, x16, x17, xzr } from './registers.js';
import { lowerEffect, lowerScalar } from './scalar-ops.js';
import { lowerVector } from './vector-ops.js';

const CALLEE_SAVED = times(10, (at) => 19 + at);
const SAVED_VECTORS = times(8, (at) => sized({ bank: 'vector', number: 8 + at }, 8));
/** The most that one instruction takes off the stack pointer. It is under a page, so no guard page is stepped over. */
const STACK_STEP = 4080;

function targetOf(hasDotProduct: boolean): Target {
  return {
    vectorBytes: 16,
    vectorRegisters: 32,
    fusedMulAdd: true,
    partialMemory: false,
    controlsCache: true,
    scale: false,
    rotate: false,
    halfConversion: true,
    dots: hasDotProduct ? ['dotI8I8'] : [],
    countBits: false,
    tuning: {
      // Systems do not tell it alike, and most of these cores have this much or more.
      cacheBytes: 1 << 19,
      tiles: [
        { rows: 12, vectors: 1 },
        { rows: 12, vectors: 2 },
        { rows: 6, vectors: 4 },
      ],
      tileWithPartials: { rows: 4, vectors: hasDotProduct ? 3 : 2 },
      interleaving: 4,
    },
  };
}

function location(e: Emitter, { base, index, shift = 0, offset, size }: Access): Memory {
  return { ...memory(e.register(base), offset, size), index: index && e.register(index).register, scale: 1 << shift };
}

function selectorFor(program: Program): Selector {
  const isOneLane = firstLaneOnly(program);
  return {
    operation: (e, each) =>
      each.operands[0].type === 'int' && each.type === 'int' ? lowerScalar(e, each) : lowerVector(e, each, isOneLane),
    load(e, load) {
      const { type } = load;
      const loaded = e.make(type, 'move', location(e, load));
      if (type === 'int' || type === 'bytes' || isOneLane(load)) return loaded;
      return e.make(type, laneBytes(type) === 4 ? 'dup.4s.lane' : 'dup.2d.lane', loaded);
    },
    // These cores notice a run of whole lines being written, and then bypass the cache by themselves.
    store: (e, store) => e.emit('move', 'read', location(e, store), e.register(store.value)),
    prefetch: (e, prefetch) => e.emit(prefetch.distant ? 'prfm.l2' : 'prfm.l1', 'read', location(e, prefetch)),
    effect: lowerEffect,
  };
}

/** `saved` go in the frame's first bytes. */
function framed(body: readonly Line[], frameBytes: number, saved: readonly RegisterOperand[]): Line[] {
  const bytes = roundUp(frameBytes, 16);
  const steps = times(Math.ceil(bytes / STACK_STEP), (at) => Math.min(bytes - at * STACK_STEP, STACK_STEP));
  return [
    fixed('push', fp, lr),
    fixed('add', fp, sp, 0),
    ...steps.flatMap((step) => [fixed('sub', sp, sp, step), fixed('move', memory(sp), xzr)]),
    ...saved.map((register, at) => fixed('move', memory(sp, 8 * at), register)),
    ...body,
    ...saved.map((register, at) => fixed('move', register, memory(sp, 8 * at))),
    fixed('add', sp, fp, 0),
    fixed('pop', fp, lr),
  ];
}

function kernelIsa(target: Target): Isa {
  return {
    target,
    registers: {
      general: [...times(16, (number) => number), ...CALLEE_SAVED],
      vector: times(32, (number) => number),
      mask: [],
    },
    stackPointer: sp,
    parameters: times(3, x),
    reservedBytes: 8 * CALLEE_SAVED.length,
    moves: { general: 'move', vector: 'move', mask: 'move' },
    jumps: { less: 'b.lt', notLess: 'b.ge', equal: 'b.eq', always: 'b' },
    bankOf: (type) => (type === 'int' ? 'general' : 'vector'),
    readsMemory: () => false,
    selectorFor,
    wrap: (body, frameBytes) => [...framed(body, frameBytes, CALLEE_SAVED.map(x)), fixed('ret')].flatMap(expanded),
    assemble,
  };
}

function routineIsa(): Isa {
  const saved = [...CALLEE_SAVED.map(x), ...SAVED_VECTORS];
  const fpcr = memory(sp, 8 * saved.length);
  // An FPCR of zero rounds to nearest, keeps subnormals and keeps a NaN's payload.
  const entry = [fixed('mrs.fpcr', x17), fixed('move', fpcr, x17), fixed('msr.fpcr', xzr)];
  const exit = [fixed('move', x17, fpcr), fixed('msr.fpcr', x17)];
  return {
    ...kernelIsa(targetOf(false)),
    registers: { general: CALLEE_SAVED, vector: [], mask: [] },
    reservedBytes: 8 * saved.length + 8,
    wrap: (body, frameBytes, tailCalls) =>
      [...framed([...entry, ...body, ...exit], frameBytes, saved), tailCalls ? fixed('br', x16) : fixed('ret')].flatMap(
        expanded,
      ),
  };
}

export function neonIsa(features: readonly string[]): Isa & { key: string } {
  const target = targetOf(features.includes('dotprod'));
  return { ...kernelIsa(target), key: JSON.stringify(['neon', target]) };
}

export const ARM64: Architecture = {
  routineIsa,
  probe: (host) => ({ neon: { features: host.hasArmDotProduct() ? ['dotprod'] : [], isaWith: neonIsa } }),
};
