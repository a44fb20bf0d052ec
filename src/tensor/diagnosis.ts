/** A self-test of whatever backend is in use, against plain JavaScript, and a few speeds. */
import { configure, runtimeInfo, type RuntimeInfo } from '../backends/runtime.js';
import { readOptions } from '../core/arguments.js';
import { messageOf } from '../core/errors.js';
import { paced } from '../core/pacing.js';
import { times } from '../core/numbers.js';
import { formatOf } from '../formats/dtypes.js';
import { decode, round } from '../formats/reference.js';
import { defaultRule } from '../formats/rounding.js';
import { fromBytes } from './assembling.js';
import { tensor, zeros } from './creation.js';
import { linear } from './linear.js';
import { quantize } from './quantize.js';
import { randn } from './random.js';
import type { Tensor } from './tensor.js';
import { compile } from './transforms.js';

/** What `diagnose` gives. */
export interface Diagnosis {
  readonly runtime: RuntimeInfo;
  /** `failure` is absent from a check that passed. */
  readonly checks: readonly { readonly name: string; readonly failure?: string }[];
  /** Empty if a check failed. */
  readonly speeds: readonly { readonly name: string; readonly rate: number; readonly unit: string }[];
}

function expectValues(what: string, actual: Tensor, expected: ArrayLike<number>): void {
  const values = actual.toFloat64Array();
  const at = values.findIndex((value, each) => !Object.is(value, expected[each]));
  if (at >= 0) throw new Error(`${what}: element ${at} is ${values[at]}, not ${expected[at]}`);
}

function checkConversions(): void {
  const codes = Uint16Array.from({ length: 4099 }, (_, at) => at * 1021);
  const values = Array.from(codes, (code) => Number(decode(code, formatOf('diagnose', 'float16'))));
  const halves = fromBytes(codes, { dtype: 'float16' });
  expectValues('float16', halves, values);
  for (const dtype of ['bfloat16', 'float8_e4m3fn', 'int8'] as const) {
    const format = formatOf('diagnose', dtype);
    expectValues(
      dtype,
      halves.to(dtype),
      values.map((value) => Number(round(value, format, defaultRule(format)).value)),
    );
  }
}

/** Small whole numbers, so that every dtype holds them and every sum is exact. Each 32 have a 127, which makes their scale 1. */
function checkProducts(): void {
  const [depth, columns] = [96, 50];
  const matrix = (rows: number): number[][] =>
    times(rows, (row) => times(depth, (at) => (at % 32 === 0 ? 127 : ((row * 7 + at * at + rows) % 15) - 7)));
  const weights = matrix(columns);
  for (const inputs of [matrix(1), matrix(37)]) {
    const expected = inputs.flatMap((input) =>
      weights.map((weight) => weight.reduce((sum, value, at) => sum + value * input[at], 0)),
    );
    for (const dtype of ['float32', 'bfloat16', 'int8'] as const)
      expectValues(
        dtype,
        linear(tensor(inputs, { dtype }), tensor(weights, { dtype }), { dtype: 'float32' }),
        expected,
      );
    expectValues('q8_0', linear(tensor(inputs), quantize(tensor(weights), 'q8_0'), { activations: 'int8' }), expected);
  }
}

function checkThreads(): void {
  const { threads } = runtimeInfo();
  const x = randn([200, 200], { seed: 1 });
  const layers = compile((input: Tensor) => input.matmul(x).tanh().matmul(x));
  try {
    configure({ threads: 1 });
    const expected = layers(x).toFloat64Array();
    for (const count of [4, 2, 3]) {
      configure({ threads: count });
      for (let call = 0; call < 5; call++) expectValues(`${count} threads`, layers(x), expected);
    }
  } finally {
    configure({ threads });
  }
}

export function selfTest(): Diagnosis['checks'] {
  return Object.entries({ conversions: checkConversions, products: checkProducts, threads: checkThreads }).map(
    ([name, check]) => {
      try {
        check();
        return { name };
      } catch (error) {
        return { name, failure: messageOf(error) };
      }
    },
  );
}

const TIMING_MS = 150;

/** The most calls a second that any one of them managed. */
function bestRate(call: () => unknown): number {
  call();
  let best = Infinity;
  for (const end = performance.now() + TIMING_MS; performance.now() < end;) {
    const start = performance.now();
    call();
    best = Math.min(best, performance.now() - start);
  }
  return 1000 / best;
}

function measureSpeeds(): Diagnosis['speeds'] {
  const side = 512;
  const [x, out] = [randn([side, side], { seed: 1 }), zeros([side, side], { dtype: 'float16' })];
  const packed = quantize(x, 'q4_0');
  const product = (name: string, call: () => unknown): Diagnosis['speeds'][number] => ({
    name,
    rate: (2 * side ** 3 * bestRate(call)) / 1e9,
    unit: 'GOP/s',
  });
  return [
    { name: 'float32 to float16', rate: (x.size * bestRate(() => x.to('float16', { out }))) / 1e9, unit: 'G values/s' },
    product('float32 matmul', () => x.matmul(x)),
    product('q4_0 linear, int8 activations', () => linear(x, packed, { activations: 'int8' })),
  ];
}

/**
 * Tests conversions, products and threads on the backend in use, and times a few operations. It takes a few seconds, and
 * lets the event loop run between its parts.
 * @example
 * ```ts
 * (await diagnose()).checks.filter(({ failure }) => failure); // => []
 * ```
 */
export async function diagnose(options?: { signal?: AbortSignal }): Promise<Diagnosis> {
  const { signal } = readOptions('diagnose', options, ['signal']);
  const [runtime, checks] = [runtimeInfo(), await paced(signal, selfTest)];
  return { runtime, checks, speeds: checks.some(({ failure }) => failure) ? [] : await paced(signal, measureSpeeds) };
}
