import { literalOf, type Effect, type Op, type Operation } from '../../../ir/nodes.js';
import type { Emitter } from '../emitter.js';
import type { RegisterOperand } from '../instruction.js';
import { x, x16 } from './registers.js';

const DIRECT: Partial<Record<Op, string>> = {
  mul: 'mul',
  div: 'udiv',
  and: 'and',
  or: 'orr',
  xor: 'eor',
  shlBy: 'lslv',
  shrBy: 'lsrv',
};

/** Selects instructions for an operation on `int`s. */
export function lowerScalar(e: Emitter, { op, operands }: Operation): RegisterOperand {
  const a = e.register(operands[0]);
  if (op === 'shl' || op === 'shr') return e.make('int', op === 'shl' ? 'lsl' : 'lsr', a, literalOf(operands[1])!);
  if (op === 'add' || op === 'sub') return e.make('int', op, a, e.argument(operands[1]));
  if (op === 'lt' || op === 'eq') {
    e.emit('cmp', 'read', a, e.argument(operands[1]));
    return e.make('int', `cset.${op}`);
  }
  const b = e.register(operands[1]);
  if (DIRECT[op]) return e.make('int', DIRECT[op], a, b);
  if (op === 'select') {
    e.emit('cmp', 'read', e.register(operands[2]), 0);
    return e.make('int', 'csel.eq', b, a);
  }
  e.emit('cmp', 'read', a, b);
  return op === 'min' ? e.make('int', 'csel.lt', a, b) : e.make('int', 'csel.lt', b, a);
}

/** The two atomics that write are loops, which `expand.ts` fills in once no spill can land inside them. */
export function lowerEffect(e: Emitter, { effect, operands }: Effect): RegisterOperand | undefined {
  const [first, ...rest] = operands.map((operand) => e.register(operand));
  switch (effect) {
    case 'atomicLoad':
      return e.make('int', 'ldar', first);
    case 'atomicAdd':
      return void e.emit(effect, 'read', first, ...rest);
    case 'compareExchange':
      e.emit(effect, 'read', first, ...rest);
      return e.make('int', 'move', x(0));
    case 'pause':
      // `yield` does nothing on most cores, where this waits a little.
      return void e.emit('isb', 'read');
    case 'return':
      return void e.emit('move', 'written', x(0), first);
    default:
      rest.forEach((value, at) => e.emit('move', 'written', x(at), value));
      e.emit('move', 'written', x16, first);
      // Another core may have written the kernel, at an address whose old instructions this one has already fetched.
      if (effect === 'callKernel') e.emit('isb', 'read');
      if (effect !== 'tailCall') e.emit('blr', 'read', x16);
      return undefined;
  }
}
