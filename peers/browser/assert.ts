/** As much of `node:assert/strict` as the suites use. ../browser.test.ts holds its verdicts to Node's. */
import { inspect } from './util.js';

class AssertionError extends Error {}

function check(passed: unknown, message: string | undefined, describe: () => string): void {
  if (!passed) throw new AssertionError([message, describe()].filter(Boolean).join(': '));
}

function isDeepEqual(left, right): boolean {
  if (Object.is(left, right)) return true;
  if (typeof left !== 'object' || typeof right !== 'object' || !left || !right) return false;
  if (Object.getPrototypeOf(left) !== Object.getPrototypeOf(right)) return false;
  if (ArrayBuffer.isView(left)) {
    const [first, second] = [left, right].map((view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
    return first.length === second.length && first.every((byte, at) => byte === second[at]);
  }
  if (left instanceof Set) return left.size === right.size && [...left].every((item) => right.has(item));
  if (left instanceof Map)
    return (
      left.size === right.size && [...left].every(([key, item]) => right.has(key) && isDeepEqual(item, right.get(key)))
    );
  if (Array.isArray(left) && left.length !== right.length) return false;
  const keys = Object.keys(left);
  return (
    keys.length === Object.keys(right).length &&
    keys.every((key) => Object.hasOwn(right, key) && isDeepEqual(left[key], right[key]))
  );
}

function matches(error, expected): boolean {
  if (expected === undefined || typeof expected === 'string') return true;
  if (expected instanceof RegExp) return expected.test(String(error));
  if (expected === Error || expected.prototype instanceof Error) return error instanceof expected;
  if (typeof expected === 'function') return expected(error) === true;
  return Object.entries(expected).every(([key, value]) =>
    value instanceof RegExp ? value.test(error[key]) : isDeepEqual(error[key], value),
  );
}

const checkError = (error, expected, message?: string) =>
  check(matches(error, expected), message, () => `${inspect(error)} does not match ${inspect(expected)}`);

const comparing = (relation: string, test: (actual, expected) => boolean) => (actual, expected, message?: string) =>
  check(test(actual, expected), message, () => `${inspect(actual)} should ${relation} ${inspect(expected)}`);

const fail = (message?: string) => check(false, message, () => 'failed');

export default {
  fail,
  ok: (value, message?: string) => check(value, message, () => `${inspect(value)} should be true`),
  equal: comparing('be', Object.is),
  notEqual: comparing('not be', (actual, expected) => !Object.is(actual, expected)),
  deepEqual: comparing('equal', isDeepEqual),
  notDeepEqual: comparing('not equal', (actual, expected) => !isDeepEqual(actual, expected)),
  match: comparing('match', (text, pattern) => typeof text === 'string' && pattern.test(text)),
  doesNotMatch: comparing('not match', (text, pattern) => typeof text === 'string' && !pattern.test(text)),
  throws(action: () => unknown, expected?, message?: string) {
    try {
      action();
    } catch (error) {
      return checkError(error, expected, message);
    }
    fail(message ?? 'nothing was thrown');
  },
  rejects: (action, expected?, message?: string) =>
    (typeof action === 'function' ? action() : action).then(
      () => fail(message ?? 'nothing was rejected'),
      (error) => checkError(error, expected, message),
    ),
};
