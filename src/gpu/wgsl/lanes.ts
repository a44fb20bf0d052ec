/** Turns what the IR's builder builds into the body of a WGSL function. A vector has one lane, and memory is the thread's own. */
import { DemitensorError } from '../../core/errors.js';
import { Builder } from '../../ir/builder.js';
import { laneBytes, type Access, type Block, type Statement, type Type, type Value } from '../../ir/nodes.js';
import { prune } from '../../ir/prune.js';
import type { Target } from '../../ir/target.js';
import { hex, operationText } from './operations.js';

const ONE_LANE: Target = {
  vectorBytes: 4,
  vectorRegisters: Infinity,
  fusedMulAdd: true,
  partialMemory: false,
  controlsCache: false,
  scale: false,
  rotate: false,
  halfConversion: false,
  dots: [],
  countBits: true,
  looseFloats: true,
  tuning: { cacheBytes: 0, tiles: [], tileWithPartials: { rows: 1, vectors: 1 }, interleaving: 1 },
};

export function refuse64Bits(what: string): DemitensorError {
  return new DemitensorError(
    'UNSUPPORTED_DTYPE',
    `gpu: ${what}, and a GPU has no 64-bit dtypes; convert its operands to float32 first`,
  );
}

export class ShaderLanes extends Builder {
  /** Whether any arithmetic needs `EXACT_FLOATS`. */
  usesExactFloats = false;
  readonly #inputs = new Map<Value, string>();
  readonly #exact = new Set<Statement>();
  readonly #effects: { mask: Value; text: string }[] = [];
  readonly #arrays = new Map<Statement, string>();
  #array?: string;
  #exactly = false;
  #words = 0;

  constructor() {
    super(ONE_LANE);
  }

  /** The bits that a WGSL expression gives. It is worked out once, at the start, and only if it is used. */
  input(text: string, type: Type = 'i32'): Value {
    const value: Value = { kind: 'variable', type };
    this.#inputs.set(value, text);
    return value;
  }

  /** Float arithmetic that `build` adds gives the CPU's bits. */
  exactly<T>(build: () => T): T {
    const before = this.#exactly;
    this.#exactly = true;
    const result = build();
    this.#exactly = before;
    return result;
  }

  /** Loads and stores that `build` adds reach one of the shader's arrays of words, and not the thread's own memory. */
  inArray<T>(array: string, build: () => T): T {
    this.#array = array;
    const result = build();
    this.#array = undefined;
    return result;
  }

  /** Runs a WGSL statement at the end, if the mask is set. */
  onlyIf(mask: Value, text: string): void {
    this.#effects.push({ mask, text });
  }

  override reserve(bytes: number): Value {
    this.#words += bytes / 4;
    return this.constant('int', 4 * this.#words - bytes);
  }

  /** A body that returns the results as an array. `zero` is an expression whose value no compiler can know. */
  bodyOf(results: readonly Value[], zero: string): string {
    const names = new Map<Value | string, string>();
    const [first, lines]: string[][] = [this.#words > 0 ? [`var memory: array<u32, ${this.#words}>;`] : [], []];
    const fresh = (key: Value | string): string => names.set(key, `v${names.size}`).get(key)!;
    const nameOf = (value: Value): string => {
      if (value.type !== 'int' && value.type !== 'bytes' && laneBytes(value.type) === 8)
        throw refuse64Bits('an operation works in 64 bits');
      // As a name, a constant is never folded, which WGSL would refuse to do for Inf and NaN.
      const text = value.kind === 'constant' ? hex(Number(BigInt.asUintN(32, value.bits))) : this.#inputs.get(value);
      if (text !== undefined && !names.has(text)) first.push(`let ${fresh(text)} = ${text};`);
      return names.get(text ?? value)!;
    };
    const wordAt = (access: Access & Statement): string => {
      const { base, index, shift, offset } = access;
      const address = `${nameOf(base)} + ${index ? `(${nameOf(index)} << ${shift}u) + ` : ''}${offset}u`;
      return `${this.#arrays.get(access) ?? 'memory'}[(${address}) / 4u]`;
    };
    const define = (value: Value, text: string): unknown => lines.push(`let ${fresh(value)} = ${text};`);

    const emit = (block: Block): void => {
      for (const statement of block) {
        if (statement.kind === 'operation') {
          const text = operationText(statement, statement.operands.map(nameOf), this.#exact.has(statement), zero);
          this.usesExactFloats ||= text.startsWith('exact');
          define(statement, text);
        } else if (statement.kind === 'load') {
          define(statement, wordAt(statement));
        } else if (statement.kind === 'store') {
          lines.push(`${wordAt(statement)} = ${nameOf(statement.value)};`);
        } else if (statement.kind === 'loop') {
          const { carried, index, end, body } = statement;
          for (const { variable, initial } of carried) lines.push(`var ${fresh(variable)} = ${nameOf(initial)};`);
          lines.push(`while (i32(${nameOf(index)}) < i32(${nameOf(end)})) {`);
          emit(body);
          // One carried value may be another's next.
          lines.push(...carried.map(({ next }, at) => `let next${at} = ${nameOf(next)};`));
          lines.push(...carried.map(({ variable }, at) => `${nameOf(variable)} = next${at};`), '}');
        } else {
          throw new Error(`WGSL lanes have no ${statement.kind}`);
        }
      }
    };
    emit(prune(this.block, new Set([...results, ...this.#effects.map(({ mask }) => mask)])));
    for (const { mask, text } of this.#effects) lines.push(`if (${nameOf(mask)}) { ${text} }`);
    lines.push(`return array<u32, ${results.length}>(${results.map(nameOf).join(', ')});`);
    return [...first, ...lines].join('\n');
  }

  protected override append<T extends Statement>(statement: T): T {
    if (this.#exactly) this.#exact.add(statement);
    if (this.#array) this.#arrays.set(statement, this.#array);
    return super.append(statement);
  }
}
