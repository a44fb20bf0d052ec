/** Reads a block's fields by name and type, and remembers which were never asked for. */
import { invalidArgument } from '../../core/arguments.js';
import { show, type DemitensorError, type ErrorCode } from '../../core/errors.js';
import { abridged, lineError, printable } from '../../io/messages.js';
import { isIdle } from './idle-fields.js';
import { parseFields, type Field } from './syntax.js';

interface Source {
  readonly file: string;
  readonly used: Set<Field>;
  /** The first line of each remark, and how often it was made. */
  readonly remarks: Map<string, { line: number; count: number }>;
}

const NUMBER = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?f?$/i;
const FLAGS: Record<string, boolean> = { true: true, t: true, 1: true, false: false, f: false, 0: false };
const LARGEST_INTEGER = 2 ** 31 - 1;

export class Message {
  private constructor(
    private readonly source: Source,
    private readonly path: string,
    readonly line: number,
    private readonly fields: readonly Field[],
  ) {}

  static parse(operation: string, text: unknown, file: string): Message {
    if (typeof text !== 'string')
      throw invalidArgument(operation, 'the text', "a string, such as readFile(path, 'utf8') gives", text);
    return new Message({ file, used: new Set(), remarks: new Map() }, '', 1, parseFields(file, text));
  }

  has(name: string): boolean {
    return this.fields.some((field) => field.name === name);
  }

  lineOf(name: string, index = 0): number {
    return this.fields.filter((field) => field.name === name)[index]?.line ?? this.line;
  }

  error(problem: string, line: number = this.line, code?: ErrorCode): DemitensorError {
    return lineError(this.source.file, line, problem, code);
  }

  warn(remark: string, line: number = this.line): void {
    const known = this.source.remarks.get(remark);
    this.source.remarks.set(remark, { line: Math.min(known?.line ?? line, line), count: (known?.count ?? 0) + 1 });
  }

  blocks(name: string): Message[] {
    return this.#all(name).map(({ line, value }) => {
      if (typeof value === 'string') throw this.error(`${name} must be a block in braces, not ${show(value)}`, line);
      return new Message(this.source, `${this.path}${name}.`, line, value);
    });
  }

  /** An absent block is an empty one. */
  block(name: string): Message {
    return this.#single(name, this.blocks(name), new Message(this.source, `${this.path}${name}.`, this.line, []));
  }

  /** The same message without a field, which is read elsewhere. */
  without(name?: string): Message {
    return new Message(
      this.source,
      this.path,
      this.line,
      this.fields.filter((field) => field.name !== name),
    );
  }

  texts(name: string): string[] {
    return this.#values(name, 'a word or a string', (text) => text);
  }

  numbers(name: string, min = -Infinity, max = Infinity): number[] {
    const range = min === -Infinity ? '' : ` from ${min} ${max === Infinity ? 'up' : `to ${max}`}`;
    return this.#values(name, `a number${range}`, (text) => {
      const value = NUMBER.test(text) ? parseFloat(text) : NaN;
      return Number.isFinite(value) && value >= min && value <= max ? value : undefined;
    });
  }

  integers(name: string, min: number): number[] {
    return this.#values(name, `a whole number from ${min} to ${LARGEST_INTEGER}`, (text) => {
      const value = text === '' ? NaN : Number(text);
      return Number.isInteger(value) && value >= min && value <= LARGEST_INTEGER ? value : undefined;
    });
  }

  flags(name: string): boolean[] {
    return this.#values(name, 'true or false', (text) =>
      Object.hasOwn(FLAGS, text.toLowerCase()) ? FLAGS[text.toLowerCase()] : undefined,
    );
  }

  /** This and those below take the field's default, without which it is required. */
  text(name: string, fallback?: string): string {
    return this.#single(name, this.texts(name), fallback);
  }

  number(name: string, fallback?: number, min?: number, max?: number): number {
    return this.#single(name, this.numbers(name, min, max), fallback);
  }

  integer(name: string, min: number, fallback?: number): number {
    return this.#single(name, this.integers(name, min), fallback);
  }

  optionalInteger(name: string, min: number): number | undefined {
    return this.has(name) ? this.integer(name, min) : undefined;
  }

  flag(name: string, fallback: boolean): boolean {
    return this.#single(name, this.flags(name), fallback);
  }

  /** In any letter case. */
  choice<T extends string>(name: string, choices: readonly T[], fallback?: T): T {
    const find = (text: string): T | undefined => choices.find((choice) => choice.toLowerCase() === text.toLowerCase());
    return this.#single(name, this.#values(name, `one of ${choices.join(', ')}`, find), fallback);
  }

  /** For the outermost message, once all is read: the remarks. A field that nothing asked for gets one, or is refused. */
  warnings(): string[] {
    const visit = (fields: readonly Field[], path: string): void => {
      for (const field of fields) {
        const name = abridged(path + field.name);
        if (this.source.used.has(field)) {
          if (typeof field.value !== 'string') visit(field.value, `${path}${field.name}.`);
        } else if (isIdle(path, field.name)) this.warn(`${name} is ignored`, field.line);
        else
          throw this.error(
            `${name} is unknown or not supported, and could change the result; correct or remove it`,
            field.line,
          );
      }
    };
    visit(this.fields, '');
    return [...this.source.remarks]
      .sort(([, left], [, right]) => left.line - right.line)
      .map(([remark, { line, count }]) =>
        printable(`${this.source.file}: line ${line}: ${remark}${count > 1 ? ` (${count} times)` : ''}`),
      );
  }

  #all(name: string): Field[] {
    const found = this.fields.filter((field) => field.name === name);
    for (const field of found) this.source.used.add(field);
    return found;
  }

  #values<T>(name: string, accepted: string, read: (text: string) => T | undefined): T[] {
    return this.#all(name).map(({ line, value }) => {
      const result = typeof value === 'string' ? read(value) : undefined;
      if (result !== undefined) return result;
      throw this.error(`${name} must be ${accepted}, not ${typeof value === 'string' ? show(value) : 'a block'}`, line);
    });
  }

  #single<T>(name: string, values: readonly T[], fallback: T | undefined): T {
    if (values.length > 1) throw this.error(`${name} is given twice`, this.lineOf(name, 1));
    const value = values[0] ?? fallback;
    if (value === undefined) throw this.error(`${this.path}${name} is missing`);
    return value;
  }
}
