/** Turns a program into machine code. Control flow is the same for every instruction set, which selects all the rest. */
import type { Block, Branch, Loop, Program } from '../../ir/nodes.js';
import { allocate } from './allocate.js';
import { Emitter } from './emitter.js';
import { fixed, instruction, label, memory, type Label, type Line } from './instruction.js';
import type { Isa, Selector } from './isa.js';

/** A function's constants and then its instructions, which start at `entry`. It runs at any address. */
export interface MachineCode {
  readonly bytes: Uint8Array;
  readonly entry: number;
}

function lowerLoop(e: Emitter, selector: Selector, { index, end, carried, body, once }: Loop): void {
  const { moves, jumps } = e.isa;
  for (const { variable, initial } of carried) e.bind(variable, e.copy(e.register(initial)));
  const [top, done, bound] = [label(), label(), e.argument(end)];
  // A register of its own, so that the loop keeps it even if the value is spilled elsewhere.
  const limit = typeof bound === 'number' ? bound : e.make('int', moves.general, bound);
  const jump = (mnemonic: string, target: Label): void => {
    e.emit('cmp', 'read', e.register(index), limit);
    e.push({ ...fixed(mnemonic, target), carried: carried.map(({ variable }) => e.register(variable).register) });
  };
  jump(jumps.notLess, done);
  const { ahead, lines } = e.scoped(() => {
    lowerBlock(e, selector, body);
    // Through copies, since one variable's next value may be another's present one.
    const next = carried.map((each) => e.copy(e.register(each.next)));
    carried.forEach(({ variable }, at) => e.emit('copy', 'written', e.register(variable), next[at]));
    if (!once) jump(jumps.less, top);
  });
  e.push(...ahead, top, ...lines, done);
}

function lowerBranch(e: Emitter, selector: Selector, { condition, taken, otherwise }: Branch): void {
  const { jumps } = e.isa;
  const [skipped, done] = [label(), label()];
  e.emit('cmp', 'read', e.register(condition), 0);
  e.emit(jumps.equal, 'read', skipped);
  lowerBlock(e, selector, taken);
  if (otherwise.length > 0) e.emit(jumps.always, 'read', done);
  e.push(skipped);
  lowerBlock(e, selector, otherwise);
  e.push(done);
}

function lowerBlock(e: Emitter, selector: Selector, block: Block): void {
  for (const statement of block) {
    switch (statement.kind) {
      case 'operation':
        e.bind(statement, selector.operation(e, statement));
        break;
      case 'load':
        e.bind(statement, selector.load(e, statement));
        break;
      case 'store':
        selector.store(e, statement);
        break;
      case 'prefetch':
        selector.prefetch(e, statement);
        break;
      case 'effect': {
        const result = selector.effect(e, statement);
        if (result) e.bind(statement, result);
        break;
      }
      case 'loop':
        lowerLoop(e, selector, statement);
        break;
      case 'branch':
        lowerBranch(e, selector, statement);
    }
  }
}

/** A whole function over hardware registers, and the vectors that go right before it. */
export function lower(program: Program, isa: Isa): { lines: Line[]; constants: readonly Uint8Array[] } {
  const e = new Emitter(isa);
  const move = isa.moves.general;
  const slots = isa.parameters.map((_, at) => memory(isa.stackPointer, isa.reservedBytes + 8 * at));
  const { ahead, lines } = e.scoped(() => {
    program.parameters.forEach((parameter, at) => {
      e.bind(parameter, e.fresh('int'));
      e.push({ ...instruction(move, 'written', [e.register(parameter), slots[at]]), repeatable: true });
    });
    lowerBlock(e, isa.selectorFor(program), program.body);
  });
  const body = allocate([...ahead, ...lines], isa, isa.reservedBytes + 8 * slots.length);
  const saves = isa.parameters.map((register, at) => fixed(move, slots[at], register));
  const last = program.body.at(-1);
  const tailCalls = last?.kind === 'effect' && last.effect === 'tailCall';
  return { constants: e.constants, lines: isa.wrap([...saves, ...body.lines], body.frameBytes, tailCalls) };
}

export function machineCodeOf(program: Program, isa: Isa): MachineCode {
  const { lines, constants } = lower(program, isa);
  const entry = constants.length * isa.target.vectorBytes;
  return { entry, bytes: Buffer.concat([...constants, isa.assemble(lines, entry)]) };
}
