/** Machine instructions as data, before and after register allocation. */

export type Bank = 'general' | 'vector' | 'mask';

export interface Register {
  readonly bank: Bank;
  /** The hardware's number. A virtual register has none. */
  readonly number?: number;
}

export interface RegisterOperand {
  readonly kind: 'register';
  readonly register: Register;
  /** The part in use: 4 for eax, 32 for a ymm register. */
  readonly bytes: number;
}

export interface Memory {
  readonly kind: 'memory';
  /** Without a base, the offset is into the constants that precede the code. */
  readonly base?: Register;
  readonly index?: Register;
  readonly scale?: number;
  readonly offset: number;
  /** Needed where no register gives the size away. */
  readonly bytes?: number;
}

export interface Label {
  readonly kind: 'label';
}

export type MachineOperand = RegisterOperand | Memory | Label | { readonly kind: 'immediate'; readonly value: bigint };

export interface Instruction {
  readonly kind: 'instruction';
  /** The instruction set's own, or `copy`, which the allocator removes or turns into the bank's move. */
  readonly mnemonic: string;
  readonly operands: readonly MachineOperand[];
  /** What happens to a register in first place. All others are read. */
  readonly first: 'written' | 'updated' | 'read';
  /** An AVX-512 write mask, and whether the lanes that it leaves out become zero. */
  readonly mask?: Register;
  readonly zeroing?: boolean;
  readonly lock?: boolean;
  /** A copy of a constant needs no stack slot: this load can be repeated instead. */
  readonly repeatable?: boolean;
  /** On a loop's jumps: the registers of its variables, which are live wherever the jump goes. */
  readonly carried?: readonly Register[];
}

export type Line = Instruction | Label;
export type Argument = MachineOperand | number | bigint;

export function sized(register: Register, bytes: number): RegisterOperand {
  return { kind: 'register', register, bytes };
}

export function memory(base: RegisterOperand, offset = 0, bytes?: number): Memory {
  return { kind: 'memory', base: base.register, offset, bytes };
}

export function label(): Label {
  return { kind: 'label' };
}

export function instruction(mnemonic: string, first: Instruction['first'], args: readonly Argument[]): Instruction {
  const operands = args.map((arg): MachineOperand =>
    typeof arg === 'object' ? arg : { kind: 'immediate', value: BigInt(arg) },
  );
  return { kind: 'instruction', mnemonic, operands, first };
}

/** An instruction over hardware registers, which no allocator will look at. */
export function fixed(mnemonic: string, ...args: Argument[]): Instruction {
  return instruction(mnemonic, 'read', args);
}
