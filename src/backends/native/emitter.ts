import { constantBytes, laneBytes, literalOf, type Constant, type Type, type Value } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import {
  instruction,
  sized,
  type Argument,
  type Bank,
  type Instruction,
  type Line,
  type Memory,
  type RegisterOperand,
} from './instruction.js';

/** The part of an instruction set that neutral code emits itself. */
export interface Basics {
  readonly target: Target;
  /** They move a whole register to or from another, or memory. That of the general bank takes any immediate too. */
  readonly moves: Readonly<Record<Bank, string>>;
  /** They follow a `cmp` of a register with another, or with an immediate of 32 bits. */
  readonly jumps: Readonly<Record<'less' | 'notLess' | 'equal' | 'always', string>>;
  bankOf(type: Type): Bank;
}

/** The lines of one loop's body, and the constants that are loaded ahead of that loop. */
interface Scope {
  readonly lines: Line[];
  readonly ahead: Line[];
  readonly constants: Map<string, RegisterOperand>;
}

const newScope = (): Scope => ({ lines: [], ahead: [], constants: new Map() });

/** The state of lowering one program: its lines so far, its constants, and the virtual register of each value. */
export class Emitter {
  readonly target: Target;
  readonly constants: Uint8Array[] = [];
  readonly #constantOffsets = new Map<string, number>();
  readonly #registers = new Map<Value, RegisterOperand>();
  #scope = newScope();

  constructor(readonly isa: Basics) {
    this.target = isa.target;
  }

  fresh(type: Type): RegisterOperand {
    const bank = this.isa.bankOf(type);
    return sized({ bank }, bank === 'vector' ? this.target.vectorBytes : 8);
  }

  /** The part of a vector register that holds so many bytes. */
  part({ register }: RegisterOperand, bytes: number): RegisterOperand {
    return sized(register, Math.max(bytes, 16));
  }

  bind(value: Value, register: RegisterOperand): void {
    this.#registers.set(value, register);
  }

  register(value: Value): RegisterOperand {
    if (value.kind !== 'constant') return this.#registers.get(value)!;
    if (value.type === 'int') return this.make('int', this.isa.moves.general, BigInt.asIntN(64, value.bits));
    return this.vectorConstant(value);
  }

  /** An immediate where the value fits one. */
  argument(value: Value): Argument {
    const literal = literalOf(value);
    return literal !== undefined && Math.abs(literal) < 0x80000000 ? literal : this.register(value);
  }

  vectorConstant(constant: Constant): RegisterOperand {
    const key =
      constant.bits === 0n && constant.step === 0n
        ? '0'
        : `${laneBytes(constant.type)} ${constant.bits} ${constant.step}`;
    return this.#hoisted(key, () => constantBytes(constant, this.target.vectorBytes));
  }

  vectorOfBytes(bytes: Uint8Array): RegisterOperand {
    return this.#hoisted(bytes.join(), () => bytes);
  }

  #hoisted(key: string, bytes: () => Uint8Array): RegisterOperand {
    let register = this.#scope.constants.get(key);
    if (!register) {
      const location = this.constantMemory(bytes());
      register = this.fresh('bytes');
      this.#scope.constants.set(key, register);
      this.#scope.ahead.push({
        ...instruction(this.isa.moves.vector, 'written', [register, location]),
        repeatable: true,
      });
    }
    return register;
  }

  constantMemory(bytes: Uint8Array): Memory {
    const key = bytes.join();
    if (!this.#constantOffsets.has(key)) {
      this.#constantOffsets.set(key, this.constants.length * this.target.vectorBytes);
      this.constants.push(bytes);
    }
    return { kind: 'memory', offset: this.#constantOffsets.get(key)! };
  }

  push(...lines: Line[]): void {
    for (const line of lines) this.#scope.lines.push(line);
  }

  emit(mnemonic: string, first: Instruction['first'], ...args: Argument[]): void {
    this.push(instruction(mnemonic, first, args));
  }

  /** An instruction that writes a new register. */
  make(type: Type, mnemonic: string, ...args: Argument[]): RegisterOperand {
    const result = this.fresh(type);
    this.emit(mnemonic, 'written', result, ...args);
    return result;
  }

  /** An instruction that changes its first operand, applied to a copy of it. */
  modify(mnemonic: string, original: RegisterOperand, ...args: Argument[]): RegisterOperand {
    const result = this.copy(original);
    this.emit(mnemonic, 'updated', result, ...args);
    return result;
  }

  copy(original: RegisterOperand): RegisterOperand {
    const result = sized({ bank: original.register.bank }, original.bytes);
    this.emit('copy', 'written', result, original);
    return result;
  }

  /** Collects what `lower` emits. The loads of the constants that it uses come apart, to go ahead of it. */
  scoped(lower: () => void): { ahead: Line[]; lines: Line[] } {
    const outer = this.#scope;
    const inner = (this.#scope = newScope());
    lower();
    this.#scope = outer;
    return inner;
  }
}
