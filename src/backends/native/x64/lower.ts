import { roundUp } from '../../../core/numbers.js';
import {
  laneBytes,
  type Access,
  type Block,
  type Branch,
  type Load,
  type Loop,
  type Program,
  type Store,
  type Value,
} from '../../../ir/nodes.js';
import type { Target } from '../../../ir/target.js';
import { allocate } from './allocate.js';
import { Emitter } from './emitter.js';
import {
  CALLEE_SAVED,
  fixed,
  instruction,
  label,
  low32,
  memory,
  rax,
  rbp,
  rdi,
  rdx,
  rsi,
  rsp,
  sized,
  type Label,
  type Line,
  type Memory,
  type Register,
  type RegisterOperand,
} from './instruction.js';
import { lowerScalar } from './scalar-ops.js';
import { lowerVector } from './vector-ops.js';

export interface MachineFunction {
  readonly lines: readonly Line[];
  /** Whole vectors, which go right before the code. */
  readonly constants: readonly Uint8Array[];
}

const PARAMETER_REGISTERS = [rdi, rsi, rdx];

function location(e: Emitter, { base, index, shift = 0, offset }: Access, bytes?: number): Memory {
  return { ...memory(e.register(base), offset, bytes), index: index && e.register(index).register, scale: 1 << shift };
}

function byteMask(e: Emitter, count: Value): Register {
  e.emit('mov', 'written', rax, -1);
  e.emit('bzhi', 'written', rax, rax, e.register(count));
  return e.make('mask32', 'kmovq', rax).register;
}

function vectorMove(size: number): string {
  return size === 4 ? 'vmovd' : size === 8 ? 'vmovq' : 'vmovups';
}

function lowerLoad(e: Emitter, load: Load): RegisterOperand {
  const { type, size, count } = load;
  const result = e.fresh(type);
  if (type === 'int') {
    e.emit(size < 4 ? 'movzx' : 'mov', 'written', size === 8 ? result : low32(result), location(e, load, size));
  } else if (type !== 'bytes') {
    e.emit(laneBytes(type) === 4 ? 'vbroadcastss' : 'vbroadcastsd', 'written', result, location(e, load));
  } else if (count) {
    const mask = byteMask(e, count);
    e.push({ ...instruction('vmovdqu8', 'written', [e.part(result, size), location(e, load)]), mask, zeroing: true });
  } else {
    e.emit(vectorMove(size), 'written', e.part(result, size), location(e, load));
  }
  return result;
}

function lowerStore(e: Emitter, store: Store): void {
  const { value, size, count } = store;
  const source = e.register(value);
  if (value.type === 'int') {
    e.emit('mov', 'read', location(e, store, size), sized(source.register, size));
  } else if (count) {
    const mask = byteMask(e, count);
    e.push({ ...instruction('vmovdqu8', 'read', [location(e, store), e.part(source, size)]), mask });
  } else {
    e.emit(store.bypassesCache ? 'vmovntps' : vectorMove(size), 'read', location(e, store), e.part(source, size));
  }
}

function lowerLoop(e: Emitter, { index, end, carried, body, once }: Loop): void {
  for (const { variable, initial } of carried) e.bind(variable, e.copy(e.register(initial)));
  const [top, done, bound] = [label(), label(), e.argument(end)];
  // A register of its own, so that the loop keeps it even if the value is spilled elsewhere.
  const limit = typeof bound === 'number' ? bound : e.make('int', 'mov', bound);
  const jump = (mnemonic: string, target: Label): void => {
    e.emit('cmp', 'read', e.register(index), limit);
    e.push({ ...fixed(mnemonic, target), carried: carried.map(({ variable }) => e.register(variable).register) });
  };
  jump('jge', done);
  const { ahead, lines } = e.scoped(() => {
    lowerBlock(e, body);
    // Through copies, since one variable's next value may be another's present one.
    const next = carried.map((each) => e.copy(e.register(each.next)));
    carried.forEach(({ variable }, at) => e.emit('copy', 'written', e.register(variable), next[at]));
    if (!once) jump('jl', top);
  });
  e.push(...ahead, top, ...lines, done);
}

function lowerBranch(e: Emitter, { condition, taken, otherwise }: Branch): void {
  const [skipped, done] = [label(), label()];
  e.emit('cmp', 'read', e.register(condition), 0);
  e.emit('je', 'read', skipped);
  lowerBlock(e, taken);
  if (otherwise.length > 0) e.emit('jmp', 'read', done);
  e.push(skipped);
  lowerBlock(e, otherwise);
  e.push(done);
}

function lowerBlock(e: Emitter, block: Block): void {
  for (const statement of block) {
    switch (statement.kind) {
      case 'operation':
        e.bind(
          statement,
          (statement.operands[0].type === 'int' && statement.type === 'int' ? lowerScalar : lowerVector)(e, statement),
        );
        break;
      case 'load':
        e.bind(statement, lowerLoad(e, statement));
        break;
      case 'store':
        lowerStore(e, statement);
        break;
      case 'prefetch':
        e.emit(statement.distant ? 'prefetcht1' : 'prefetcht0', 'read', location(e, statement));
        break;
      case 'loop':
        lowerLoop(e, statement);
        break;
      case 'branch':
        lowerBranch(e, statement);
    }
  }
}

/** Turns a program into a System V function over hardware registers. */
export function lower(program: Program, target: Target): MachineFunction {
  const e = new Emitter(target);
  const parameterSlots = PARAMETER_REGISTERS.map((_, at) => memory(rsp, 8 * at));
  const { ahead, lines } = e.scoped(() => {
    program.parameters.forEach((parameter, at) => {
      e.bind(parameter, e.fresh('int'));
      e.push({ ...instruction('mov', 'written', [e.register(parameter), parameterSlots[at]]), repeatable: true });
    });
    lowerBlock(e, program.body);
  });
  const body = allocate([...ahead, ...lines], target, 8 * parameterSlots.length);
  return {
    constants: e.constants,
    lines: [
      fixed('push', rbp),
      fixed('mov', rbp, rsp),
      ...CALLEE_SAVED.map((register) => fixed('push', register)),
      fixed('sub', rsp, roundUp(body.frameBytes, 64)),
      fixed('and', rsp, -64),
      ...PARAMETER_REGISTERS.map((register, at) => fixed('mov', parameterSlots[at], register)),
      ...body.lines,
      fixed('vzeroupper'),
      fixed('lea', rsp, memory(rbp, -8 * CALLEE_SAVED.length)),
      ...[...CALLEE_SAVED.toReversed(), rbp].map((register) => fixed('pop', register)),
      fixed('ret'),
    ],
  };
}
