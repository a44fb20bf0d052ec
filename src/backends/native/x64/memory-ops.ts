/** Selects the instructions that touch memory. */
import { laneBytes, type Access, type Load, type Prefetch, type Store, type Value } from '../../../ir/nodes.js';
import type { Emitter } from '../emitter.js';
import { instruction, memory, sized, type Memory, type Register, type RegisterOperand } from '../instruction.js';
import { low32, rax } from './registers.js';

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

export function lowerLoad(e: Emitter, load: Load): RegisterOperand {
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

export function lowerStore(e: Emitter, store: Store): void {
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

export function lowerPrefetch(e: Emitter, prefetch: Prefetch): void {
  e.emit(prefetch.distant ? 'prefetcht1' : 'prefetcht0', 'read', location(e, prefetch));
}
