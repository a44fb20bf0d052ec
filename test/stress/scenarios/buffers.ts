/** A buffer is detached or resized before a call or during it. The call must refuse it, or give the right answer. */
import assert from 'node:assert/strict';
import { attention, compile, concat, fromBytes, linear, ones, quantize, search, where } from '../../../src/index.js';
import { valueAndGrad, type Tensor } from '../../../src/index.js';
import { uniform } from '../../quantized/support/numbers.js';
import type { Random } from '../../support/random.js';
import { someSize, sometimes } from '../draws.js';
import { assertSameOutcome, outcomeOf } from '../outcomes.js';
import { usingAny } from '../setups.js';

/** Options whose getter runs `during`. */
const lazily = (key: string, during: () => void, value?: unknown) =>
  Object.defineProperty({}, key, { enumerable: true, get: () => (during(), value) });

/** Each uses a `[rows, columns]` tensor, and calls `during` at a point where a user's code can run. */
const USES: Record<string, (x: Tensor, during: () => void) => Tensor> = {
  add: (x, during) => x.add(1, lazily('out', during)),
  'add into it': (x, during) => ones(x.shape).add(1, lazily('out', during, x)),
  to: (x, during) => x.to('int4', lazily('rounding', during, 'up')),
  sum: (x, during) => x.sum(lazily('axis', during, 0)),
  softmax: (x, during) => x.softmax(lazily('axis', during)),
  cumsum: (x, during) => x.cumsum(lazily('axis', during)),
  topk: (x, during) => x.topk(1, lazily('axis', during)).indices,
  take: (x, during) => x.take([0, -1], lazily('axis', during)),
  concat: (x, during) => concat([x, x], lazily('axis', during)),
  where: (x, during) => where(x.gt(0), x, 0, lazily('out', during)),
  matmul: (x, during) => x.matmul(x.transpose(), lazily('out', during)),
  attention: (x, during) => attention(x, x, x, lazily('causal', during, true)),
  quantize: (x, during) => quantize(x, 'int8', lazily('scale', during)).to('float32'),
  'quantize to bits': (x, during) => quantize(x, 'binary', lazily('bitOrder', during)).to('float32'),
  linear: (x, during) => linear(x, quantize(x, 'int8'), lazily('activations', during, 'int8')),
  'search it': (x, during) => search(ones([x.shape[1]]), x, lazily('k', during, 3)).scores,
  'search for it': (x, during) => search(x, ones(x.shape), lazily('k', during, 3)).scores,
  'an argument of compile': (x, during) => compile((own: Tensor) => (during(), own.mul(2).exp()))(x),
  'captured by compile': (x, during) => {
    const step = compile((factor: Tensor) => x.mul(factor).sum({ axis: 1 }));
    step(ones([]));
    during();
    return step(ones([]));
  },
  'kept for a gradient': (x, during) =>
    valueAndGrad((weight: Tensor) => {
      const loss = weight.mul(x).sum();
      during();
      return loss;
    })(ones(x.shape))[1],
};

/** Each changes a buffer of which a tensor needs `needed` bytes, and says whether those are gone. */
const CHANGES: ((buffer: ArrayBuffer, needed: number, random: Random) => boolean)[] = [
  (buffer) => (structuredClone(buffer, { transfer: [buffer] }), true),
  (buffer, needed, random) => (buffer.resize(random.pick([0, needed - 1, random.integer(0, needed - 1)])), true),
  (buffer, needed) => (buffer.resize(needed), false),
  (buffer) => (buffer.resize(buffer.maxByteLength), false),
];

export function buffers(random: Random) {
  const shape = [someSize(random, 300), someSize(random, 300)];
  const values = Float32Array.from({ length: shape[0] * shape[1] }, () => uniform(random));
  const start = 4 * random.integer(0, 2000);
  const needed = start + values.byteLength;
  const buffer = new ArrayBuffer(needed + 9000, { maxByteLength: 2 * needed + 9000 });
  const stored = new Float32Array(buffer, start, values.length);
  stored.set(values);
  const flipped = sometimes(random);
  const [x, twin] = [stored, values].map((bytes) => {
    const whole = fromBytes(bytes, { dtype: 'float32', shape });
    return flipped ? whole.transpose() : whole;
  });

  const [[name, use], change] = [random.pick(Object.entries(USES)), random.pick(CHANGES)];
  let gone: boolean | undefined;
  const changeOnce = () => void (gone ??= change(buffer, needed, random));
  if (sometimes(random, 3)) changeOnce();
  usingAny(random, () => {
    const outcome = outcomeOf(() => [use(x, changeOnce)]);
    assert.notEqual(gone, undefined, `${name} never called back`);
    if (!gone) return assertSameOutcome(outcome, [use(twin, () => {})], name);
    assert.equal(outcome instanceof Error && outcome.code, 'BUFFER_GONE', name);
  });
}
