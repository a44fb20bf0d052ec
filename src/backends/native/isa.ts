/** What the neutral parts of the native backend ask of an instruction set. */
import type { Effect, Load, Operation, Prefetch, Program, Store } from '../../ir/nodes.js';
import type { Emitter, Basics } from './emitter.js';
import type { Bank, Line, RegisterOperand } from './instruction.js';

/** Selects the instructions for one program. */
export interface Selector {
  operation(e: Emitter, operation: Operation): RegisterOperand;
  load(e: Emitter, load: Load): RegisterOperand;
  store(e: Emitter, store: Store): void;
  prefetch(e: Emitter, prefetch: Prefetch): void;
  effect(e: Emitter, effect: Effect): RegisterOperand | undefined;
}

/**
 * An instruction set, as it is used for one kind of function. A kernel calls nothing and is called only by a routine. A
 * routine is called by the system, and keeps its values in registers that calls preserve.
 */
export interface Isa extends Basics {
  /** The numbers of the registers to allocate, in order of preference. */
  readonly registers: Readonly<Record<Bank, readonly number[]>>;
  readonly stackPointer: RegisterOperand;
  /** Where the first three arguments arrive. */
  readonly parameters: readonly RegisterOperand[];
  /** The bytes at the stack pointer that `wrap` and calls use. */
  readonly reservedBytes: number;
  /** Whether an instruction's third operand may be a whole vector in memory. */
  readsMemory(mnemonic: string): boolean;
  selectorFor(program: Program): Selector;
  /** Adds the prologue and epilogue. With `tailCalls`, the function ends in the jump that its last effect has readied. */
  wrap(body: readonly Line[], frameBytes: number, tailCalls: boolean): Line[];
  /** The constants lie right before the code. */
  assemble(lines: readonly Line[], constantBytes: number): Uint8Array;
}

/** One backend that a processor can run. */
export interface Variant {
  /** The optional instructions that are used unless others are asked for. */
  readonly features: readonly string[];
  isaWith(features: readonly string[]): Isa & { readonly key: string };
}

export interface Architecture {
  routineIsa(platform: NodeJS.Platform): Isa;
  /** Each of its backends, fastest first, or why this processor cannot run it. */
  probe(host: Host): Record<string, Variant | string>;
}

export interface Host {
  /** Runs a kernel that is written by hand on a frame of words, and gives the frame. */
  run(code: Uint8Array, frame: readonly number[]): Int32Array;
  hasArmDotProduct(): boolean;
}
