import type { Access, Block, Load, Loop, Program, Store } from '../../ir/nodes.js';
import type { Target } from '../../ir/target.js';
import { encodeModule, unsigned } from './binary.js';
import { writeScalar, writeVector } from './operations.js';
import { Writer } from './writer.js';

const NO_RESULT = 0x40;

function memoryArgument({ offset }: Access): number[] {
  return [0, ...unsigned(offset)];
}

function writeAddress(w: Writer, { base, index, shift }: Access): Writer {
  w.get(base).emit('i32.wrap_i64');
  return index ? w.get(index).emit('i32.wrap_i64').i32(shift!).emit('i32.shl').emit('i32.add') : w;
}

function writeLoad(w: Writer, load: Load): void {
  const { type, size } = load;
  const bits = 8 * size;
  let name = `v128.load${bits}_${type === 'bytes' && size > 2 ? 'zero' : 'splat'}`;
  if (type === 'int') name = `i64.load${bits}`;
  if (size === 16) name = 'v128.load';
  writeAddress(w, load)
    .emit(name, ...memoryArgument(load))
    .set(load);
}

function writeStore(w: Writer, store: Store): void {
  const { value, size } = store;
  writeAddress(w, store).get(value);
  if (value.type === 'int') w.emit(`i64.store${8 * size}`, ...memoryArgument(store));
  else if (size === 16) w.emit('v128.store', ...memoryArgument(store));
  else w.emit(`v128.store${8 * size}_lane`, ...memoryArgument(store), 0);
}

function writeLoop(w: Writer, { index, end, carried, body, once }: Loop, target: Target): void {
  for (const { variable, initial } of carried) w.get(initial).set(variable);
  w.get(index, end).emit('i64.lt').emit('if', NO_RESULT).emit('loop', NO_RESULT);
  writeBlock(w, body, target);
  w.get(...carried.map(({ next }) => next));
  for (const { variable } of carried.toReversed()) w.set(variable);
  if (!once) w.get(index, end).emit('i64.lt').emit('br_if', 0);
  w.emit('end').emit('end');
}

function writeBlock(w: Writer, block: Block, target: Target): void {
  for (const statement of block) {
    switch (statement.kind) {
      case 'operation':
        (statement.operands[0].type === 'int' && statement.type === 'int' ? writeScalar : writeVector)(
          w,
          statement,
          target,
        ).set(statement);
        break;
      case 'load':
        writeLoad(w, statement);
        break;
      case 'store':
        writeStore(w, statement);
        break;
      case 'effect':
        throw new Error('only the native thread pool has effects');
      case 'prefetch':
        break;
      case 'loop':
        writeLoop(w, statement, target);
        break;
      case 'branch':
        w.truth(statement.condition).emit('if', NO_RESULT);
        writeBlock(w, statement.taken, target);
        w.emit('else');
        writeBlock(w, statement.otherwise, target);
        w.emit('end');
    }
  }
}

/** Turns a program into a WebAssembly module. */
export function lower(program: Program, target: Target, sharedMemory: boolean): Uint8Array<ArrayBuffer> {
  const w = new Writer();
  program.parameters.forEach((parameter, at) => w.emit('local.get', at).emit('i64.extend_i32_u').set(parameter));
  writeBlock(w, program.body, target);
  return encodeModule(program.name, w.locals, w.code, sharedMemory);
}
