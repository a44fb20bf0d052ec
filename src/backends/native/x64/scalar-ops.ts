import type { Op, Operation } from '../../../ir/nodes.js';
import type { Emitter } from '../emitter.js';
import { sized, type RegisterOperand } from '../instruction.js';
import { rax, rdx } from './registers.js';

const TWO_ADDRESS: Partial<Record<Op, string>> = {
  add: 'add',
  sub: 'sub',
  and: 'and',
  or: 'or',
  xor: 'xor',
  shl: 'shl',
  shr: 'shr',
};

/** Selects instructions for an operation on `int`s. */
export function lowerScalar(e: Emitter, { op, operands }: Operation): RegisterOperand {
  const a = e.register(operands[0]);
  if (TWO_ADDRESS[op]) return e.modify(TWO_ADDRESS[op], a, e.argument(operands[1]));
  const b = e.register(operands[1]);
  switch (op) {
    case 'mul':
      return e.modify('imul', a, b);
    case 'div':
      e.emit('mov', 'written', rax, a);
      e.emit('xor', 'updated', rdx, rdx);
      e.emit('div', 'read', b);
      return e.make('int', 'mov', rax);
    case 'shlBy':
    case 'shrBy':
      return e.make('int', op === 'shlBy' ? 'shlx' : 'shrx', a, b);
    case 'min':
    case 'max':
      e.emit('cmp', 'read', a, b);
      return e.modify(op === 'min' ? 'cmovg' : 'cmovl', a, b);
    case 'lt':
    case 'eq':
      e.emit('cmp', 'read', a, b);
      e.emit(op === 'lt' ? 'setl' : 'sete', 'written', sized(rax.register, 1));
      return e.make('int', 'movzx', sized(rax.register, 1));
    case 'select':
      e.emit('cmp', 'read', e.register(operands[2]), 0);
      return e.modify('cmove', a, b);
    default:
      throw new Error(`x64: no scalar ${op}`);
  }
}
