/**
 * After register allocation, replaces what takes any address or immediate by the instructions that exist. What does not fit
 * one is built in x16 and x17, and no flag is changed on the way.
 */
import {
  fixed,
  label,
  sized,
  type Instruction,
  type Line,
  type MachineOperand,
  type Memory,
  type RegisterOperand,
} from '../instruction.js';
import { x, x16, x17, xzr } from './registers.js';

const VECTOR_LETTERS: Record<number, string> = { 1: 'b', 2: 'h', 4: 's', 8: 'd', 16: 'q' };
const IMMEDIATES = 1 << 12;

function constant(to: RegisterOperand, value: bigint): Line[] {
  const rest = value < 0n ? 0xffffn : 0n;
  const [first, ...others] = [0, 16, 32, 48].map((shift) => ({ shift, bits: (value >> BigInt(shift)) & 0xffffn }));
  return [
    value < 0n ? fixed('movn', to, first.bits ^ 0xffffn) : fixed('movz', to, first.bits),
    ...others.filter(({ bits }) => bits !== rest).map(({ bits, shift }) => fixed('movk', to, bits, shift)),
  ];
}

/** `kind` is a load, store or prefetch of `bytes` bytes, which has a form for each kind of offset. */
function access(
  kind: string,
  bytes: number,
  before: readonly MachineOperand[],
  { base, index, scale = 1, offset }: Memory,
): Line[] {
  if (!base) return [fixed('ldr.literal', ...before, { kind: 'memory', offset })];
  const [start, step] = [sized(base, 8), index && sized(index, 8)];
  if (step && offset === 0 && scale === 1) return [fixed(`${kind}.indexed`, ...before, start, step)];
  const [setup, from] = step ? [[fixed('add.shifted', x16, start, step, Math.log2(scale))], x16] : [[], start];
  if (offset >= 0 && offset % bytes === 0 && offset / bytes < IMMEDIATES)
    return [...setup, fixed(kind, ...before, from, offset)];
  return [...setup, ...constant(x17, BigInt(offset)), fixed(`${kind}.indexed`, ...before, from, x17)];
}

function transfer(direction: 'ldr' | 'str', register: RegisterOperand, place: Memory): Line[] {
  const bytes = place.bytes ?? register.bytes;
  return access(
    `${direction}.${register.register.bank === 'vector' ? VECTOR_LETTERS[bytes] : `x${bytes}`}`,
    bytes,
    [register],
    place,
  );
}

function move([to, from]: readonly MachineOperand[]): Line[] {
  if (to.kind === 'memory') return transfer('str', from as RegisterOperand, to);
  const register = to as RegisterOperand;
  if (from.kind === 'memory') return transfer('ldr', register, from);
  if (from.kind === 'immediate') return constant(register, from.value);
  return [register.register.bank === 'vector' ? fixed('orr.16b', to, from, from) : fixed('orr', to, xzr, from)];
}

/** `add`, `sub` or `cmp`, whose last operand may be any immediate. */
function arithmetic({ mnemonic, operands }: Instruction): Line[] {
  const [before, last] = [operands.slice(0, -1), operands.at(-1)!];
  if (last.kind !== 'immediate') return [fixed(mnemonic, ...operands)];
  if (last.value >= 0n && last.value < IMMEDIATES) return [fixed(`${mnemonic}.immediate`, ...operands)];
  if (mnemonic === 'add' && last.value < 0n && -last.value < IMMEDIATES)
    return [fixed('sub.immediate', ...before, -last.value)];
  return [...constant(x17, last.value), fixed(mnemonic, ...before, x17)];
}

/**
 * Loops of exclusive accesses, which every AArch64 has. Their acquire and release make them sequentially consistent with
 * each other and with `ldar`. The barrier also orders them before the plain accesses of a system call that follows.
 */
function atomic({ mnemonic, operands: [address, ...values] }: Instruction): Line[] {
  const [again, done, old] = [label(), label(), x(0)];
  const change =
    mnemonic === 'atomicAdd'
      ? [fixed('add', x16, old, values[0]), fixed('stlxr', x17, x16, address)]
      : [fixed('cmp', old, values[0]), fixed('b.ne', done), fixed('stlxr', x17, values[1], address)];
  return [again, fixed('ldaxr', old, address), ...change, fixed('cbnz', x17, again), done, fixed('dmb')];
}

export function expanded(line: Line): Line[] {
  if (line.kind === 'label') return [line];
  switch (line.mnemonic) {
    case 'move':
      return move(line.operands);
    case 'add':
    case 'sub':
    case 'cmp':
      return arithmetic(line);
    case 'prfm.l1':
    case 'prfm.l2':
      return access(line.mnemonic, 8, [], line.operands[0] as Memory);
    case 'atomicAdd':
    case 'compareExchange':
      return atomic(line);
    default:
      return [line];
  }
}
