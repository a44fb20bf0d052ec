import assert from 'node:assert/strict';
import { iinfo, tensor } from '../src/index.js';
import { assertAgree, assertSameBits, type Difference } from './support/compare.js';
import { peerSuite } from './support/peer.js';
import { E8M0, FP8, probes, randomBits } from './support/probes.js';
import { torch } from './support/torch.js';

const suite = peerSuite('PyTorch casts');
const FLOATS = ['float64', 'float32', 'float16', 'bfloat16', ...FP8, E8M0];

/** PyTorch saturates to float8_e4m3fn, where ml_dtypes and our default give NaN. */
const SATURATION: Difference = {
  where: (value) => Math.abs(value) > 464,
  ours: () => NaN,
  theirs: (value) => Math.sign(value) * 448,
};

for (const target of FLOATS.filter((dtype) => dtype !== E8M0)) {
  const saturates = target === 'float8_e4m3fn';
  const sources = FLOATS.filter((source) => source !== target);
  const inputs = sources.map((source) => probes(source, target === 'float64' ? 'float32' : target));
  suite.add(
    `every float to ${target}${saturates ? ' (differs: it saturates, as we do on request)' : ''}`,
    () => Promise.all(inputs.map((input) => torch('cast', input, target))),
    (answers) =>
      inputs.forEach((input, position) => {
        const differs = saturates && input.toFloat64Array().some(SATURATION.where);
        assertAgree(input, input.to(target), answers[position], differs ? [SATURATION] : [], input.dtype);
        if (saturates) assertSameBits(input.to(target, { overflow: 'saturate' }), answers[position], input.dtype);
      }),
  );
}

for (const source of ['float64', 'float32', 'bfloat16']) {
  const input = probes(source, E8M0);
  const magnitudes = tensor(input.toFloat64Array().map(Math.abs));
  suite.add(
    `${source} to ${E8M0} (differs: it drops the sign and makes zero 2^-127, where we give NaN)`,
    () => torch('cast', input, E8M0),
    (theirs) => {
      const unsigned = magnitudes.to(E8M0).toFloat64Array();
      assertAgree(input, input.to(E8M0), theirs, [
        { where: (value) => value < 0, ours: () => NaN, theirs: (_, index) => unsigned[index] },
        { where: (value) => value === 0, ours: () => NaN, theirs: () => 2 ** -127 },
      ]);
    },
  );
}

for (const dtype of ['int8', 'uint8', 'int16', 'int32', 'int64', 'bool']) {
  const { bits, signed } = iinfo(dtype);
  const integers = randomBits(dtype, [2000]);
  const fractions = randomBits(signed ? 'int32' : 'uint32', [2000])
    .to('float64')
    .mul(2 ** (bits - 32));
  suite.add(
    `${dtype} to floats, and floats in range to ${dtype} toward zero`,
    async () => ({
      floats: await Promise.all(['float64', 'float32', 'float16'].map((target) => torch('cast', integers, target))),
      truncated: await torch('cast', fractions, dtype),
    }),
    ({ floats, truncated }) => {
      for (const theirs of floats) assertSameBits(integers.to(theirs.dtype), theirs, theirs.dtype);
      assertSameBits(fractions.to(dtype, { rounding: 'toward-zero' }), truncated);
    },
  );
}

/** Where PyTorch departs from our contract: the input, the target, and the values that we and it give. */
const DIFFERENCES = {
  'integers round twice to bfloat16': [tensor(Int32Array.of(16842753)), 'bfloat16', [16908288], [16777216]],
  'floats truncate to integers, where we round to nearest': [tensor([2.75, -3.5]), 'int8', [3, -4], [2, -3]],
  'integers out of range wrap, where we saturate': [tensor(Int32Array.of(300, -200)), 'int8', [127, -128], [44, 56]],
} as const;

for (const [name, [input, target, ours, theirs]] of Object.entries(DIFFERENCES)) {
  suite.add(
    `differs: ${name}`,
    () => torch('cast', input, target),
    (answer) => assert.deepEqual([input.to(target).toArray(), answer.toArray()], [ours, theirs]),
  );
}

suite.run();
