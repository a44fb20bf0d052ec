import assert from 'node:assert/strict';
import { it } from 'node:test';
import { llama } from '../scripts/setup.js';
import { concat, fromCodes, full, quantize, randn, tensor, zeros, type Tensor } from '../src/index.js';
import { ENCODERS, GGML } from '../test/quantized/support/ggml.js';
import { assertSame } from '../test/quantized/support/numbers.js';
import { SEARCHED } from '../test/quantized/support/schemes.js';
import { assertSameBits } from './support/compare.js';
import { openPeer, peerSuite } from './support/peer.js';
import { randomBits } from './support/probes.js';
import { syntheticWeights } from './support/weights.js';

const peer = openPeer('with_ggml');
const suite = peerSuite('ggml');

const SHAPE = [128, 1024];
const SYNTHETIC = syntheticWeights(SHAPE);
const TRAINED = ['embeddings.word_embeddings', 'encoder.layer.0.attention.self.query', 'encoder.layer.5.output.dense'];

async function weightsOf(name: string): Promise<Tensor> {
  if (name in SYNTHETIC) return SYNTHETIC[name];
  const model = 'sentence-transformers/all-MiniLM-L6-v2';
  return (await peer('trained_weights', model, `${name}.weight`, SHAPE[0] * SHAPE[1])).reshape(SHAPE);
}

const widened = (packed: Tensor, dtype: string) => fromCodes(packed, { dtype }).to('float32');

for (const scheme of Object.keys(ENCODERS)) {
  suite.add(
    `${scheme} is written byte for byte as gguf-py writes it`,
    async () => {
      const constant = [0, 1, -1, 1e-9, 1e-30, 65504].map((value) => full([1, SHAPE[1]], value));
      const input = concat([...Object.values(SYNTHETIC), await weightsOf(TRAINED[2]), ...constant]);
      return { input, theirs: await peer('quantize', input, scheme) };
    },
    ({ input, theirs }) => assertSameBits(quantize(input, scheme).codes, theirs),
  );
}

for (const [scheme, { bytes }] of Object.entries(GGML)) {
  const packed = randomBits('uint8', [300, 7 * bytes]);
  suite.add(
    `${scheme} is read from random bytes as gguf-py reads it`,
    () => peer('dequantize', packed, scheme),
    (theirs) => assertSame(widened(packed, scheme).toFloat32Array(), theirs.toFloat32Array(), scheme),
  );
}

/** The root of the weighted mean square. */
function errorOf(input: Tensor, values: Tensor, importance: Tensor | number = 1) {
  const miss = values.to('float64').sub(input);
  return Math.sqrt(miss.mul(miss).mul(importance).mean().item() as number);
}

/** Mild, as most layers' inputs have it, and with a few columns thousands of times the rest. */
const IMPORTANCES = [0.5, 2].map((spread) => randn([SHAPE[1]], { seed: 5 }).mul(spread).exp());

// test/quantized/importance.test.ts holds every backend to the same bytes.
for (const name of [...Object.keys(SYNTHETIC), ...TRAINED]) {
  async function assertNoWorse(input: Tensor, scheme: string, slack: number, importance?: Tensor) {
    const packed = await peer('quantize_in_c', input, scheme, llama(), importance ?? null);
    const theirs = errorOf(input, widened(packed, scheme), importance);
    const ours = errorOf(input, quantize(input, scheme, { importance }).to('float32'), importance);
    // Any block holds a constant but for the rounding of its halves, which is luck. q4_k and q6_k do without this.
    const isLuck = name === 'constant rows' && (importance || !['q4_k', 'q6_k'].includes(scheme));
    const rounding = isLuck ? 2 ** -11 * errorOf(input, zeros([]), importance) : 0;
    assert.ok(ours <= Math.max(slack * theirs, rounding), `${scheme}: the ratio is ${ours / theirs}`);
  }

  it(`${name} weights have an error within 1% of ggml's, or lower, in each type that is searched`, async () => {
    const input = await weightsOf(name);
    for (const scheme of SEARCHED) await assertNoWorse(input, scheme, 1.01);
  });

  it(`${name} weights have a weighted error no higher than ggml's with the same importance, in each type`, async () => {
    const input = (await weightsOf(name)).slice(0, 48);
    // Values far from zero share a few codes, and leave a search little to choose.
    const slack = name.startsWith('offset') ? 1.01 : 1;
    for (const scheme of [...Object.keys(ENCODERS), ...SEARCHED])
      for (const importance of IMPORTANCES) await assertNoWorse(input, scheme, slack, importance);
  });
}

const blockWith = (value: number) => concat([tensor([[value]]), zeros([1, 31])], { axis: 1 });

suite.add(
  'differs: a scale past float16 becomes Inf, and NaN is written, where we refuse both',
  () => Promise.all([1e7, NaN].map((value) => peer('quantize', blockWith(value), 'q8_0'))),
  (theirs) => {
    assert.deepEqual(
      theirs.map((packed) => widened(packed, 'q8_0').data[0]),
      [Infinity, NaN],
    );
    assert.throws(() => quantize(blockWith(1e7), 'q8_0'), { code: 'OVERFLOW' });
    assert.throws(() => quantize(blockWith(NaN), 'q8_0'), { code: 'INVALID_ARGUMENT' });
  },
);

suite.run();
