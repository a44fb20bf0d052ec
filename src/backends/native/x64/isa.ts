/** Functions on x86-64. Kernels follow System V's convention on every system, and routines follow the system's own. */
import { roundUp, times } from '../../../core/numbers.js';
import { isMask, type Effect } from '../../../ir/nodes.js';
import type { Target } from '../../../ir/target.js';
import type { Emitter } from '../emitter.js';
import { fixed, instruction, memory, sized, type Line, type RegisterOperand } from '../instruction.js';
import type { Isa } from '../isa.js';
import { assemble } from './assemble.js';
import { lowerLoad, lowerPrefetch, lowerStore } from './memory-ops.js';
import { r12, r13, r14, r15, r8, r9, rax, rbp, rbx, rcx, rdi, rdx, rsi, rsp } from './registers.js';
import { lowerScalar } from './scalar-ops.js';
import { lowerVector } from './vector-ops.js';

interface Convention {
  readonly args: readonly RegisterOperand[];
  /** What a function must preserve, beside rbp. */
  readonly saved: readonly RegisterOperand[];
  readonly savedVectors: readonly RegisterOperand[];
}

const SYSTEM_V: Convention = { args: [rdi, rsi, rdx, rcx, r8, r9], saved: [rbx, r12, r13, r14, r15], savedVectors: [] };
const WINDOWS: Convention = {
  args: [rcx, rdx, r8, r9],
  saved: [...SYSTEM_V.saved, rsi, rdi],
  savedVectors: times(10, (at) => sized({ bank: 'vector', number: 6 + at }, 16)),
};

/** Not rax and rdx, which division and scratch moves take, nor rsp and rbp. Mask 0 cannot mask a write. */
const GENERAL_REGISTERS = [1, 6, 7, 8, 9, 10, 11, 3, 12, 13, 14, 15];
const MASK_REGISTERS = [1, 2, 3, 4, 5, 6, 7];
const READS_MEMORY_THIRD = /^v(p?(add|sub|mul|min|max|cmp|blendm)|div|fmadd|pand|por|pxor)/;
const PAGE = 4096;
/** Round to nearest, keep subnormals, mask exceptions. */
const DEFAULT_MXCSR = 0x1f80;
/** A routine's frame starts with the 32 bytes that Windows lets a callee use. */
const FRAME = { mxcsr: 32, ownMxcsr: 36, vectors: 48 };

/** Every locked instruction is a full barrier, which also drains stores that bypassed the cache. So a plain load is enough. */
function lowerEffect(e: Emitter, { effect, operands }: Effect, { args }: Convention): RegisterOperand | undefined {
  const [first, ...rest] = operands.map((operand) => e.register(operand));
  const locked = (mnemonic: string, value: RegisterOperand): void =>
    e.push({ ...instruction(mnemonic, 'read', [memory(first, 0, 8), value]), lock: true });
  switch (effect) {
    case 'atomicLoad':
      return e.make('int', 'mov', memory(first, 0, 8));
    case 'atomicAdd':
      return void locked('add', rest[0]);
    case 'compareExchange':
      e.emit('mov', 'written', rax, rest[0]);
      locked('cmpxchg', rest[1]);
      return e.make('int', 'mov', rax);
    case 'pause':
      return void e.emit('pause', 'read');
    case 'return':
      return void e.emit('mov', 'written', rax, first);
    default:
      rest.forEach((value, at) =>
        e.emit('mov', 'written', (effect === 'callKernel' ? SYSTEM_V.args : args)[at], value),
      );
      e.emit('mov', 'written', rax, first);
      if (effect !== 'tailCall') e.emit('call', 'read', rax);
      return undefined;
  }
}

function framed(body: readonly Line[], frameBytes: number, saved: readonly RegisterOperand[]): Line[] {
  const bytes = roundUp(frameBytes, 64);
  return [
    fixed('push', rbp),
    fixed('mov', rbp, rsp),
    ...saved.map((register) => fixed('push', register)),
    // Windows grows a stack only if its pages are touched in order.
    ...times(Math.floor((bytes + 64) / PAGE), (page) => fixed('mov', rax, memory(rsp, -PAGE * (page + 1), 8))),
    fixed('sub', rsp, bytes),
    fixed('and', rsp, -64),
    ...body,
    fixed('lea', rsp, memory(rbp, -8 * saved.length)),
    ...[...saved.toReversed(), rbp].map((register) => fixed('pop', register)),
  ];
}

/** `usesEvex` says which instructions take that encoding where they have it. */
export function kernelIsa(target: Target, usesEvex: (mnemonic: string) => boolean, convention = SYSTEM_V): Isa {
  return {
    target,
    registers: {
      general: GENERAL_REGISTERS,
      mask: MASK_REGISTERS,
      vector: times(target.vectorRegisters, (number) => number),
    },
    stackPointer: rsp,
    parameters: convention.args.slice(0, 3),
    reservedBytes: 0,
    moves: { general: 'mov', vector: 'vmovups', mask: 'kmovq' },
    jumps: { less: 'jl', notLess: 'jge', equal: 'je', always: 'jmp' },
    bankOf: (type) => (type === 'int' ? 'general' : isMask(type) && target.vectorBytes === 64 ? 'mask' : 'vector'),
    readsMemory: (mnemonic) => READS_MEMORY_THIRD.test(mnemonic),
    selectorFor: () => ({
      operation: (e, each) =>
        (each.operands[0].type === 'int' && each.type === 'int' ? lowerScalar : lowerVector)(e, each),
      load: lowerLoad,
      store: lowerStore,
      prefetch: lowerPrefetch,
      effect: (e, effect) => lowerEffect(e, effect, convention),
    }),
    wrap: (body, frameBytes) => [...framed([...body, fixed('vzeroupper')], frameBytes, SYSTEM_V.saved), fixed('ret')],
    assemble: (lines, constantBytes) => assemble(lines, usesEvex, constantBytes),
  };
}

/** Routines run before the processor is probed, so they use nothing that any x86-64 lacks. */
export function routineIsa(target: Target, platform: NodeJS.Platform): Isa {
  const convention = platform === 'win32' ? WINDOWS : SYSTEM_V;
  const { saved, savedVectors } = convention;
  const [mxcsr, ownMxcsr] = [FRAME.mxcsr, FRAME.ownMxcsr].map((offset) => memory(rsp, offset, 4));
  const slots = savedVectors.map((_, at) => memory(rsp, FRAME.vectors + 16 * at));
  return {
    ...kernelIsa(target, () => false, convention),
    registers: { general: SYSTEM_V.saved.map(({ register }) => register.number!), mask: [], vector: [] },
    reservedBytes: FRAME.vectors + 16 * savedVectors.length,
    wrap(body, frameBytes, tailCalls) {
      const entry = [fixed('stmxcsr', mxcsr), fixed('mov', ownMxcsr, DEFAULT_MXCSR), fixed('ldmxcsr', ownMxcsr)];
      const inner = [
        ...entry,
        ...savedVectors.map((register, at) => fixed('movups', slots[at], register)),
        ...body,
        ...savedVectors.map((register, at) => fixed('movups', register, slots[at])),
        fixed('ldmxcsr', mxcsr),
      ];
      return [...framed(inner, frameBytes, saved), tailCalls ? fixed('jmp', rax) : fixed('ret')];
    },
  };
}
