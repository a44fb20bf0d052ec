import { DemitensorError, show } from './errors.js';

export function invalidArgument(operation: string, name: string, accepted: string, value: unknown): DemitensorError {
  return new DemitensorError('INVALID_ARGUMENT', `${operation}: ${name} must be ${accepted}, not ${show(value)}`);
}

/** An object literal of any realm, or an object without a prototype. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // Another realm has its own Object.prototype.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Copies an options object, so that its getters run once and before anything is checked. Unknown keys throw. */
export function readOptions<T extends object>(
  operation: string,
  options: T | undefined,
  known: readonly (keyof T & string)[],
): Partial<T> {
  if (options === undefined) return {};
  if (!isPlainObject(options)) {
    throw invalidArgument(operation, 'options', `a plain object with any of ${known.join(', ')}`, options);
  }
  const copy = { ...options };
  for (const key of Object.keys(copy)) {
    if (!(known as readonly string[]).includes(key)) {
      throw new DemitensorError('UNKNOWN_OPTION', `${operation}: unknown option ${show(key)}; use ${known.join(', ')}`);
    }
  }
  return copy;
}

export function checkChoice<T extends string>(
  operation: string,
  name: string,
  value: unknown,
  choices: readonly T[],
): T {
  if (choices.includes(value as T)) return value as T;
  throw invalidArgument(operation, name, `one of ${choices.join(', ')}`, value);
}

export function checkInteger(
  operation: string,
  name: string,
  value: unknown,
  min: number,
  max: number = Number.MAX_SAFE_INTEGER,
): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value + 0;
  throw invalidArgument(operation, name, `an integer from ${min} to ${max}`, value);
}

export function checkNumber(operation: string, name: string, value: unknown, min = -Infinity, max = Infinity): number {
  if (typeof value === 'number' && Number.isFinite(value) && value >= min && value <= max) return value + 0;
  const range = min === -Infinity ? '' : max === Infinity ? ` from ${min} up` : ` from ${min} to ${max}`;
  throw invalidArgument(operation, name, `a finite number${range}`, value);
}

/** False if it is absent. */
export function checkFlag(operation: string, name: string, value: unknown = false): boolean {
  if (typeof value === 'boolean') return value;
  throw invalidArgument(operation, name, 'true or false', value);
}

export function checkCallback(operation: string, name: string, value: unknown): void {
  if (value !== undefined && typeof value !== 'function') throw invalidArgument(operation, name, 'a function', value);
}
