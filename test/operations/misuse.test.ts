import assert from 'node:assert/strict';
import { it } from 'node:test';
import { inspect } from 'node:util';
import { runInNewContext } from 'node:vm';
import * as library from '../../src/index.js';
import {
  allClose,
  arange,
  attention,
  bernoulli,
  compile,
  concat,
  DemitensorError,
  fromPlain,
  linear,
} from '../../src/index.js';
import { initWeights, lengthMask, ones, rand, randn, stack, tensor, Tensor, where, zeros } from '../../src/index.js';

const loose = (value: unknown) => value as never;
const [x, ints, empty] = [ones([2, 3]), ones([2, 3], { dtype: 'int8' }), zeros([2, 0])];
const deep = ones(new Array(32).fill(1));

const MISUSES: [call: () => unknown, code: string, message: RegExp][] = [
  [() => x.add(x, loose(x)), 'INVALID_ARGUMENT', /^add: options must be a plain object with any of out, .*Tensor/],
  [() => linear(x, x, loose(ones([2]))), 'INVALID_ARGUMENT', /^linear: options .*bias.*Tensor/],
  [() => x.sum(new (class Settings {})()), 'INVALID_ARGUMENT', /^sum: options .*Settings/],
  [() => x.sum(Object.create({ axis: 0 })), 'INVALID_ARGUMENT', /^sum: options must be a plain object/],
  [() => x.sum({ axis: 2 }), 'INVALID_ARGUMENT', /^sum: axis .* from -2 to 1, not 2/],
  [() => x.mean({ axis: [0, -2] }), 'INVALID_ARGUMENT', /^mean: .*no axis twice, not \[0, -2\]/],
  [() => x.softmax({ axis: loose(null) }), 'INVALID_ARGUMENT', /^softmax: axis .* not null/],
  [() => x.topk(1, { axis: loose(null) }), 'INVALID_ARGUMENT', /^topk: axis .* not null/],
  [() => x.split(1, { axis: loose(null) }), 'INVALID_ARGUMENT', /^split: axis .* not null/],
  [() => x.max(loose({ keepdims: true })), 'UNKNOWN_OPTION', /^max: .*"keepdims"; use axis, keepDims/],
  [() => empty.argmax({ axis: 1 }), 'INVALID_SHAPE', /^argmax: .*\[2, 0\] must hold at least one/],
  [
    () =>
      ones([1])
        .broadcastTo([2 ** 31])
        .argmin(),
    'TOO_LARGE',
    /^argmin: .*int32.* not 2147483648/,
  ],
  [() => x.variance({ correction: -1 }), 'INVALID_ARGUMENT', /^variance: correction .* from 0 up, not -1/],
  [() => x.sum({ out: zeros([1]) }), 'INVALID_SHAPE', /^sum: out must have shape \[\], not \[1\]/],
  [() => x.softmax({ out: ones([3]).broadcastTo([2, 3]) }), 'INVALID_ARGUMENT', /^softmax: out .*broadcast/],
  [() => x.layerNorm({ weight: ones([2]) }), 'INVALID_SHAPE', /^layerNorm: weight, of shape \[2\].*\[2, 3\]/],
  [() => x.topk(4), 'INVALID_ARGUMENT', /^topk: k .* from 0 to 3, not 4/],
  [() => x.take([0, 2]), 'INDEX_OUT_OF_RANGE', /^take: index 2 .* -2 to 1/],
  [() => x.take(tensor([-4n]), { axis: 1 }), 'INDEX_OUT_OF_RANGE', /^take: index -4 .* 0 to 2/],
  [() => x.take([-4], { axis: 1 }), 'INDEX_OUT_OF_RANGE', /^take: index -4 .* -3 to 2/],
  [
    () => x.take(tensor([2n ** 64n - 1n], { dtype: 'uint64' })),
    'INDEX_OUT_OF_RANGE',
    /^take: index 18446744073709551615 /,
  ],
  [() => x.scatterAdd(tensor([-(2n ** 53n) - 1n, 0n]).flip(), 1), 'INDEX_OUT_OF_RANGE', /index -9007199254740993 /],
  [() => tensor([2n ** 53n + 1n]).to('int32', { overflow: 'throw' }), 'OVERFLOW', /^to: 9007199254740993 at/],
  [
    () => tensor(2n ** 63n + 1n, { dtype: 'uint64' }).to('int64', { overflow: 'throw' }),
    'OVERFLOW',
    /^to: 9223372036854775809 at/,
  ],
  [() => x.gather(tensor([[0n], [3n]])), 'INDEX_OUT_OF_RANGE', /^gather: index 3 .* 0 to 2/],
  [() => x.gather(tensor([[-1n]])), 'INDEX_OUT_OF_RANGE', /^gather: index -1 /],
  [() => x.gather(tensor([0n])), 'INVALID_SHAPE', /^gather: .*rank of \[2, 3\]/],
  [() => library.rotary(x), 'INVALID_SHAPE', /^rotary: .*an even depth/],
  [() => library.categorical(tensor([-Infinity]), { seed: 1 }), 'INVALID_ARGUMENT', /^categorical: .*all -Inf/],
  [() => library.categorical(tensor([0, NaN]), { seed: 1 }), 'INVALID_ARGUMENT', /^categorical: .*NaN/],
  [
    () => compile((at: Tensor) => empty.take(at, { axis: 1 }))(tensor([0n])),
    'INDEX_OUT_OF_RANGE',
    /^take: .* is empty/,
  ],
  [() => x.take([1e30]), 'INVALID_ARGUMENT', /^take: indices .* not 1e\+30/],
  [() => x.take(tensor([0])), 'INVALID_DTYPE', /^take: .*integer dtype, not float32/],
  [() => empty.take([0], { axis: 1 }), 'INDEX_OUT_OF_RANGE', /^take: index 0 .* is empty/],
  [() => empty.take([2]), 'INDEX_OUT_OF_RANGE', /^take: index 2 .* -2 to 1/],
  [() => compile(() => empty.take([2]).exp())(), 'INDEX_OUT_OF_RANGE', /^take: index 2/],
  [() => empty.scatterAdd([-3], 1), 'INDEX_OUT_OF_RANGE', /^scatterAdd: index -3 .* -2 to 1/],
  [() => zeros([0]).scatterAdd([0], 1), 'INDEX_OUT_OF_RANGE', /^scatterAdd: index 0 .* is empty/],
  [() => x.scatterAdd([5], 1), 'INDEX_OUT_OF_RANGE', /^scatterAdd: index 5/],
  [() => x.scatterAdd([0], ones([2])), 'INVALID_SHAPE', /^scatterAdd: the updates, of shape \[2\].*\[1, 3\]/],
  [() => where(x, 1, 0), 'INVALID_DTYPE', /^where: .*bool, not float32/],
  [() => concat([x, ones([2, 2])]), 'INVALID_SHAPE', /^concat: .*\[2, 2\] may differ only on axis 0/],
  [() => stack([x, ones([3, 2])]), 'INVALID_SHAPE', /^stack: .*\[3, 2\] must be equal/],
  [() => stack([x, x.to('float8_e5m2')]), 'INVALID_DTYPE', /^stack: cannot mix/],
  [() => stack([deep]), 'TOO_LARGE', /^stack: .*32 axes/],
  [() => x.split(2, { axis: 1 }), 'INVALID_SHAPE', /^split: .*size 3, which 2 must divide/],
  [() => x.pad([[1, 1]]), 'INVALID_ARGUMENT', /^pad: .*each of 2 axes/],
  [() => ints.reshape([6]).pad([[1, 1]], { value: 300 }), 'INVALID_ARGUMENT', /^pad: 300 .* -128 to 127/],
  [() => attention(x, x, ones([3, 3])), 'INVALID_SHAPE', /^attention: .*\[3, 3\] must be/],
  [() => attention(x, x, x, { mask: ones([2], { dtype: 'int32' }) }), 'INVALID_DTYPE', /^attention: .*not int32/],
  [() => x.dropout(1.5, { seed: 1 }), 'INVALID_ARGUMENT', /^dropout: .*from 0 to 1, not 1.5/],
  [() => rand([1], { seed: 1, min: 1, max: 1 }), 'INVALID_ARGUMENT', /^rand: float32 has no value from min 1/],
  [() => rand([1], { seed: 1, min: -3e38, max: 3e38 }), 'INVALID_ARGUMENT', /^rand: max - min .* not 6e\+38/],
  [() => randn([1], { seed: 1, dtype: 'int8' }), 'INVALID_DTYPE', /^randn: .*floating.*int8/],
  [() => bernoulli([1], { seed: -1 }), 'INVALID_ARGUMENT', /^bernoulli: seed .* not -1/],
  [() => initWeights([2], loose({ seed: 1 })), 'INVALID_ARGUMENT', /^initWeights: scheme .*lecun, xavier, he/],
  [() => arange(300, { dtype: 'uint8' }), 'INVALID_ARGUMENT', /^arange: 299 .* 0 to 255/],
  [() => arange(2.5, { step: 0.5, dtype: 'int32' }), 'INVALID_ARGUMENT', /^arange: 0.5 /],
  [() => lengthMask(deep, 2), 'TOO_LARGE', /^lengthMask: .*32 axes/],
  [() => allClose(x, ones([2])), 'INVALID_SHAPE', /^allClose: .*\[2, 3\] and \[2\]/],
  [() => compile((y: Tensor) => (allClose(y, y) ? y : x))(x), 'TRACED_VALUE', /^allClose: /],
  [() => fromPlain(loose({ ...x.asPlain(), version: 0 })), 'INVALID_ARGUMENT', /^fromPlain: the version .* not 0/],
  [() => fromPlain({ ...x.asPlain(), shape: [7] }), 'INVALID_SHAPE', /^fromPlain: .*28 bytes, not 24/],
  [() => fromPlain(loose({ ...x.asPlain(), shape: undefined })), 'INVALID_SHAPE', /^fromPlain: .*not undefined/],
  [() => fromPlain(JSON.parse(JSON.stringify(x.asPlain()))), 'INVALID_ARGUMENT', /^fromPlain: .*ArrayBuffer/],
];

it('answers misuse with a code, the operation, the bad value and what is accepted', () => {
  for (const [call, code, message] of MISUSES) assert.throws(call, { code, message }, String(call));
});

it('takes options from another realm, and without a prototype', () => {
  for (const options of [runInNewContext('({ axis: 0 })'), Object.assign(Object.create(null), { axis: 0 })])
    assert.deepEqual(x.sum(options).toArray(), [2, 2, 2]);
});

/** A valid call of each operation that takes more than its options. A method's receiver is `x`. */
const ARGUMENTS: Record<string, unknown[]> = {
  ...Object.fromEntries(
    'add sub mul div pow minimum maximum eq ne lt le gt ge and or fill'.split(' ').map((name) => [name, [x]]),
  ),
  mulAdd: [x, x],
  clamp: [0, 1],
  dropout: [0.5, { seed: 1 }],
  topk: [1],
  take: [[0]],
  gather: [tensor([[0]], { dtype: 'int32' })],
  update: [x, { at: 0 }],
  categorical: [x, { seed: 1 }],
  rotary: [ones([2, 4])],
  scatterAdd: [[0], 1],
  pad: [
    [
      [0, 1],
      [1, 0],
    ],
  ],
  split: [2],
  broadcastTo: [[2, 2, 3]],
  reshape: [[6]],
  to: ['float16'],
  bitcast: ['int32'],
  matmul: [x.transpose()],
  allClose: [x, x],
  arange: [3],
  attention: [x, x, x],
  bernoulli: [[2], { seed: 1 }],
  concat: [[x, x]],
  fromPlain: [x.asPlain()],
  initWeights: [[2], { seed: 1, scheme: 'he' }],
  lengthMask: [x, 2],
  rand: [[2], { seed: 1 }],
  randn: [[2], { seed: 1 }],
  stack: [[x, x]],
  where: [x.gt(0), x, 0],
};

function detached() {
  const gone = ones([2, 3]);
  structuredClone(gone.data.buffer, { transfer: [gone.data.buffer as ArrayBuffer] });
  return gone;
}

const JUNK = [
  ...[undefined, null, NaN, -7, 0.5, 2 ** 60, 2n ** 70n, 'x', Symbol(), () => 1, {}, Object.create(null)],
  ...[[], [null], new Array(2), [[1]], [2 ** 45], new Float32Array(1), empty, deep, detached(), [detached()]],
];

/** The keys that an operation says it takes. */
function optionsOf(call: (options: unknown) => unknown) {
  try {
    call({ '?': 1 });
  } catch (error) {
    if ((error as DemitensorError).code === 'UNKNOWN_OPTION')
      return (error as Error).message.split('; use ')[1].split(', ');
  }
  return [];
}

it('gives a result or an error in its own name, whatever is put in any argument or option', () => {
  const methods = Object.entries(Object.getOwnPropertyDescriptors(Tensor.prototype))
    .filter(([name, { value }]) => value && name !== 'constructor')
    .map(([name, { value }]) => [name, value] as const);
  const functions = Object.entries(library).filter(([name]) => name in ARGUMENTS);
  const faults = new Set<string>();
  for (const [name, operation] of [...methods, ...functions]) {
    const attempt = (receiver: Tensor, args: unknown[]) => {
      try {
        Reflect.apply(operation, receiver, args);
      } catch (error) {
        if (!(error instanceof DemitensorError && error.message.startsWith(`${name}: `)))
          faults.add(`${name}(${inspect(args, { depth: 1, breakLength: Infinity })}): ${error}`);
      }
    };
    const args = ARGUMENTS[name] ?? [];
    const last = name === 'slice' ? 2 : operation.length - 1;
    const withArgument = (at: number, value: unknown) => Object.assign([...args], { [at]: value });
    for (const receiver of [empty, deep, tensor(1), detached()]) attempt(receiver, args);
    const keys =
      last < 0 ? [] : optionsOf((options) => Reflect.apply(operation, ones([2, 3]), withArgument(last, options)));
    for (const junk of JUNK) {
      for (let at = 0; at <= last; at++) attempt(ones([2, 3]), withArgument(at, junk));
      for (const key of keys) attempt(ones([2, 3]), withArgument(last, { ...(args[last] as object), [key]: junk }));
    }
  }
  assert.deepEqual([...faults], []);
});
