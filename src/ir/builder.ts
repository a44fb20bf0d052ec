import { roundUp, times } from '../core/numbers.js';
import { Expressions, type Operand } from './expressions.js';
import {
  laneBytes,
  literalOf,
  type Access,
  type Block,
  type Effect,
  type Operation,
  type Program,
  type Type,
  type Value,
  type Variable,
} from './nodes.js';
import { prune } from './prune.js';
import type { Target } from './target.js';
import { verify } from './verify.js';

export const CACHE_LINE = 64;

const variable = (type: Type): Variable => ({ kind: 'variable', type });

/** Builds a CPU kernel: expressions, plus memory and control flow. */
export class Builder extends Expressions {
  readonly frame = variable('int');
  readonly chunk = variable('int');
  readonly #scratch = variable('int');
  /** The first line of scratch serves partial loads and stores on targets that have none. */
  #scratchBytes = CACHE_LINE;

  static build(name: string, target: Target, body: (b: Builder) => void): Program {
    const b = new Builder(target);
    body(b);
    const parameters = [b.frame, b.chunk, b.#scratch] as const;
    const program = { name, parameters, body: prune(b.block), scratchBytes: b.#scratchBytes };
    verify(program);
    return program;
  }

  lanes(type: Type): number {
    return this.target.vectorBytes / laneBytes(type);
  }

  /** The address of aligned, uninitialised memory that belongs to the running thread. */
  reserve(bytes: number): Value {
    const address = this.add(this.#scratch, this.#scratchBytes);
    this.#scratchBytes += roundUp(bytes, CACHE_LINE);
    return address;
  }

  /** `base + index·stride` */
  advance(base: Value, index: Value, stride: Operand): Value {
    // A constant term goes last, where an access can take it as its offset.
    const term = index.kind === 'operation' && index.op === 'add' ? literalOf(index.operands[1]) : undefined;
    if (term === undefined || term < 0 || typeof stride !== 'number') return this.add(base, this.mul(index, stride));
    return this.add(this.advance(base, (index as Operation).operands[0], stride), term * stride);
  }

  loadInt(address: Value, size = 8): Value {
    return this.append({ kind: 'load', type: 'int', ...this.#access(address, size) });
  }

  storeInt(address: Value, value: Operand, size = 8): void {
    this.append({ kind: 'store', value: this.operand('int', value), ...this.#access(address, size) });
  }

  /** One element, in every lane. */
  loadSplat(address: Value, type: Type): Value {
    return this.append({ kind: 'load', type, ...this.#access(address, laneBytes(type)) });
  }

  /** `size` bytes. Given a `count` from 0 to `size`, it reads only so many and makes the rest zero. */
  loadBytes(address: Value, size: number, count?: Value): Value {
    if (count && !this.target.partialMemory) {
      this.store(this.#scratch, this.constant('i32', 0));
      this.#copyBytes(this.#scratch, address, count);
      return this.loadBytes(this.#scratch, size);
    }
    return this.append({ kind: 'load', type: 'bytes', count, ...this.#access(address, size) });
  }

  storeBytes(address: Value, value: Value, size: number, count?: Value): void {
    if (count && !this.target.partialMemory) {
      this.storeBytes(this.#scratch, value, size);
      this.#copyBytes(address, this.#scratch, count);
    } else {
      this.append({ kind: 'store', value, count, ...this.#access(address, size) });
    }
  }

  storeBypassingCache(address: Value, value: Value, size: number): void {
    this.append({ kind: 'store', value, bypassesCache: true, ...this.#access(address, size) });
  }

  load(address: Value, type: Type): Value {
    return this.bitcast(this.loadBytes(address, this.target.vectorBytes), type);
  }

  store(address: Value, value: Value): void {
    this.storeBytes(address, this.bitcast(value, 'bytes'), this.target.vectorBytes);
  }

  prefetch(address: Value, distant = false): void {
    if (this.target.controlsCache) this.append({ kind: 'prefetch', distant, ...this.#access(address, 1) });
  }

  effect(effect: Effect['effect'], ...operands: Operand[]): Value {
    return this.append({
      kind: 'effect',
      type: 'int',
      effect,
      operands: operands.map((each) => this.operand('int', each)),
    });
  }

  /** A loop whose body decides how far to step. It gives the last values. */
  foldUnevenly(
    start: Operand,
    end: Operand,
    initial: readonly Value[],
    body: (index: Value, values: Value[]) => { step: Operand; values: readonly Value[] },
    once = false,
  ): Value[] {
    const index = variable('int');
    const variables = initial.map(({ type }) => variable(type));
    const [block, next] = this.#nested(() => {
      const { step, values } = body(index, variables);
      return [...values, this.add(index, step)];
    });
    const first = [...initial, this.operand('int', start)];
    const carried = [...variables, index].map((each, at) => ({ variable: each, initial: first[at], next: next[at] }));
    this.append({ kind: 'loop', index, end: this.operand('int', end), carried, body: block, once });
    return variables;
  }

  /** `for (index = start; index < end; index += step) values = body(index, values)`, giving the last values. */
  fold(
    start: Operand,
    end: Operand,
    step: Operand,
    initial: readonly Value[],
    body: (index: Value, values: Value[]) => readonly Value[],
  ): Value[] {
    return this.foldUnevenly(start, end, initial, (index, values) => ({ step, values: body(index, values) }));
  }

  loop(start: Operand, end: Operand, step: Operand, body: (index: Value) => void): void {
    this.fold(start, end, step, [], (index) => {
      body(index);
      return [];
    });
  }

  /** Builds independent copies of a body with their statements dealt in turn, so that their latencies overlap. */
  interleaved<T>(copies: number, body: (copy: number) => T): T[] {
    const built = times(copies, (copy) => this.#nested(() => body(copy)));
    const longest = Math.max(...built.map(([block]) => block.length));
    for (let at = 0; at < longest; at++) for (const [block] of built) if (at < block.length) this.append(block[at]);
    return built.map(([, result]) => result);
  }

  /** How many statements a body comes to. Nothing is kept. */
  sizeOf(body: () => readonly Value[]): number {
    const [block, results] = this.#nested(body);
    return prune(block, new Set(results)).length;
  }

  /** Folds over `count` items in whole steps, then once over what is left, if anything is, with its size. */
  foldSteps(
    count: Value,
    step: number,
    initial: readonly Value[],
    body: (index: Value, values: Value[], left?: Value) => readonly Value[],
    start: Operand = 0,
  ): Value[] {
    const whole = this.roundDown(count, step);
    const values = this.fold(start, whole, step, initial, body);
    const tail = (index: Value, sofar: Value[]): readonly Value[] => body(index, sofar, this.sub(count, index));
    return this.foldUnevenly(whole, count, values, (index, sofar) => ({ step, values: tail(index, sofar) }), true);
  }

  loopSteps(count: Value, step: number, body: (index: Value, left?: Value) => void, start: Operand = 0): void {
    this.foldSteps(count, step, [], (index, _, left) => (body(index, left), []), start);
  }

  when(condition: Value, taken: () => void, otherwise?: () => void): void {
    const [first, second] = [taken, otherwise].map((build) => this.#nested(() => build?.())[0]);
    this.append({ kind: 'branch', condition, taken: first, otherwise: second });
  }

  /** The values, after `change` if the condition is 1. */
  changeIf(condition: Value, values: readonly Value[], change: (values: Value[]) => readonly Value[]): Value[] {
    return this.foldUnevenly(0, condition, values, (_, sofar) => ({ step: 1, values: change(sofar) }), true);
  }

  override selectRare(mask: Value, costly: () => Value, usual: Value): Value {
    return this.changeIf(this.op('any', mask), [usual], () => [this.select(mask, costly(), usual)])[0];
  }

  /** `while (more !== 0) [more, ...values] = body(values)`, giving the last values. `more` is 0 or 1. */
  repeatWhile(more: Value, initial: readonly Value[], body: (values: Value[]) => readonly Value[]): Value[] {
    return this.foldUnevenly(0, more, initial, (_, sofar) => {
      const [again, ...values] = body(sofar);
      return { step: this.xor(again, 1), values };
    });
  }

  roundDown(value: Value, multiple: number): Value {
    return this.mul(this.div(value, multiple), multiple);
  }

  ceilDiv(value: Value, divisor: Value | number): Value {
    return this.div(this.add(this.add(value, divisor), -1), divisor);
  }

  divRem(value: Value, divisor: Operand): [quotient: Value, remainder: Value] {
    const quotient = this.div(value, divisor);
    return [quotient, this.sub(value, this.mul(quotient, divisor))];
  }

  #nested<T>(build: () => T): [Block, T] {
    const outer = this.block;
    const inner = (this.block = []);
    const result = build();
    this.block = outer;
    return [inner, result];
  }

  /** Moves the last steps of an address's arithmetic into the instruction. Wasm takes no negative offsets. */
  #access(address: Value, size: number, offset = 0): Access {
    if (address.kind !== 'operation' || address.op !== 'add') return { base: address, offset, size };
    const [base, term] = address.operands;
    const literal = literalOf(term);
    if (literal !== undefined && literal >= 0) return this.#access(base, size, offset + literal);
    // A sum from outside the block holds one register, where its terms would hold two.
    if (literal !== undefined || !this.block.includes(address)) return { base: address, offset, size };
    const shift = term.kind === 'operation' && term.op === 'shl' ? literalOf(term.operands[1])! : Infinity;
    const scaled = shift <= 3 && this.block.includes(term as Operation);
    return scaled
      ? { base, index: (term as Operation).operands[0], shift, offset, size }
      : { base, index: term, shift: 0, offset, size };
  }

  #copyBytes(to: Value, from: Value, count: Value): void {
    const whole = this.roundDown(count, 4);
    const copy = (size: number) => (at: Value) =>
      this.storeInt(this.add(to, at), this.loadInt(this.add(from, at), size), size);
    this.loop(0, whole, 4, copy(4));
    this.loop(whole, count, 1, copy(1));
  }
}
