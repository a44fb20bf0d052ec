/** Reads the values of a model's JSON file, or of its GGUF metadata. Each error names the file and the key. */
import { show } from '../core/errors.js';
import { StoredStrings, type Strings } from '../io/gguf/stored-strings.js';
import { isRecord } from '../io/json.js';
import { fileError, quote } from '../io/messages.js';

const MOST_COUNT = 2 ** 31 - 1;

export class Settings {
  constructor(
    readonly file: string,
    readonly values: Readonly<Record<string, unknown>> = {},
    private readonly prefix = '',
  ) {}

  /** Python's `null` counts as absent. */
  get(key: string): unknown {
    const value = Object.hasOwn(this.values, this.prefix + key) ? this.values[this.prefix + key] : undefined;
    return typeof value === 'bigint' ? Number(value) : (value ?? undefined);
  }

  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  /** The keys that start with a prefix, as GGUF groups them. */
  under(prefix: string): Settings {
    return new Settings(this.file, this.values, `${this.prefix}${prefix}.`);
  }

  /** The whole of which this is `under` a prefix. */
  get root(): Settings {
    return new Settings(this.file, this.values);
  }

  /** An object inside this one. It is empty if there is none. */
  group(key: string): Settings {
    return new Settings(this.file, this.#checked(key, 'an object', isRecord, {}));
  }

  integer(key: string, fallback?: number, least = 0, most = MOST_COUNT): number {
    const fits = (value: unknown): boolean =>
      Number.isInteger(value) && Number(value) >= least && Number(value) <= most;
    return this.#checked(key, `a whole number from ${least} to ${most}`, fits, fallback);
  }

  count(key: string, fallback?: number): number {
    return this.integer(key, fallback, 1);
  }

  positive(key: string, fallback?: number): number {
    return this.#checked(key, 'a positive number', (value) => Number.isFinite(value) && Number(value) > 0, fallback);
  }

  flag(key: string, fallback = false): boolean {
    return this.#checked(key, 'true or false', (value) => typeof value === 'boolean', fallback);
  }

  text(key: string, fallback?: string): string {
    return this.#checked(key, 'a string', (value) => typeof value === 'string', fallback);
  }

  list<T>(key: string, fallback?: ArrayLike<T>): ArrayLike<T> {
    return this.#checked(key, 'a list', (value) => Array.isArray(value) || ArrayBuffer.isView(value), fallback);
  }

  strings(key: string): Strings {
    const fits = (value: unknown): boolean =>
      value instanceof StoredStrings || (Array.isArray(value) && value.every((each) => typeof each === 'string'));
    return this.#checked(key, 'a list of strings', fits);
  }

  /** For a setting that changes the result: it must be absent, which stands for the first choice, or one that is implemented. */
  choice<T>(key: string, choices: readonly T[]): T {
    const value = (this.get(key) ?? choices[0]) as T;
    if (choices.includes(value)) return value;
    throw this.unsupported(key, `only ${choices.map((each) => show(each)).join(', ')}`);
  }

  unsupported(key: string, supported?: string): Error {
    const problem = `${quote(this.prefix + key)} is ${show(this.get(key))}, which is not implemented`;
    return fileError('UNSUPPORTED_MODEL', this.file, supported ? `${problem}; ${supported}` : problem);
  }

  #checked<T>(key: string, accepted: string, fits: (value: unknown) => boolean, fallback?: T): T {
    const value = this.get(key) ?? fallback;
    if (fits(value)) return value as T;
    const problem = value === undefined ? 'is missing' : `must be ${accepted}, not ${show(value)}`;
    throw fileError('INVALID_FILE', this.file, `${quote(this.prefix + key)} ${problem}`);
  }
}
