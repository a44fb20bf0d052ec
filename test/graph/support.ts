import assert from 'node:assert/strict';
import type { Backend } from '../../src/backends/backend.js';
import { useBackend } from '../../src/backends/runtime.js';
import { tensor, type Tensor } from '../../src/index.js';
import type { Random } from '../support/random.js';
import { sizeOf } from '../support/views.js';
import { intercepted } from '../support/intercept.js';

/** Values between two bounds, from the tests' own generator. */
export function uniform(random: Random, shape: readonly number[], low = -2, high = 2) {
  const values = Float64Array.from({ length: sizeOf(shape) }, () => low + ((high - low) * random.uint32()) / 2 ** 32);
  return tensor(values, { shape });
}

/** Equal dtypes and shapes, and values within `tolerance` times the largest expected one, or `least` if that is more. */
export function assertClose(actual: Tensor, expected: Tensor, tolerance: number, context = '', least = 0) {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape], context);
  const [left, right] = [actual.toFloat64Array(), expected.toFloat64Array()];
  const bound =
    tolerance * right.filter(Number.isFinite).reduce((most, value) => Math.max(most, Math.abs(value)), least);
  const at = left.findIndex((value, at) => !(Object.is(value, right[at]) || Math.abs(value - right[at]) <= bound));
  if (at >= 0) assert.fail(`${context}: element ${at} is ${left[at]}, not ${right[at]}`);
}

/** For random programs and finite differences. Their terms are near 1 and may cancel, but their errors stay. */
export function assertCloseAtUnitScale(actual: Tensor, expected: Tensor, tolerance: number, context = '') {
  assertClose(actual, expected, tolerance, context, 1);
}

/** What `body` asks of the backend: its jobs' names, and the size of each new buffer of 16 KiB or more. */
export function watch(backend: Backend, body: () => unknown) {
  const [jobs, buffers]: [string[], number[]] = [[], []];
  useBackend({
    ...intercepted(backend, (job, threads) => (jobs.push(job.name), backend.run(job, threads))),
    prepareBuffer: (buffer, ...rest) => (
      buffers.push(buffer.byteLength),
      backend.prepareBuffer?.(buffer, ...rest) ?? 0
    ),
  });
  try {
    body();
  } finally {
    useBackend(backend);
  }
  return { jobs, buffers };
}
