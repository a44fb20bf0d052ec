/** ggml's types that are only read. */
import { it } from 'node:test';
import { llama, llamaSource } from '../scripts/setup.js';
import { concat, full, type Tensor } from '../src/index.js';
import { WIDENED } from '../src/io/gguf/tensor-types.js';
import { load } from '../src/io/index.js';
import { buildGguf } from '../test/io/gguf-files.js';
import { assertSame } from '../test/quantized/support/numbers.js';
import { openPeer } from './support/peer.js';
import { randomBits } from './support/probes.js';

const peer = openPeer('with_newest_ggml');

async function assertReadAs(type: string, packed: Tensor, expected: Tensor) {
  const { tensors } = await load(buildGguf([], [['x', WIDENED[type][0], [expected.size], packed.toBytes()]]));
  assertSame((tensors.get('x') as Tensor).toFloat32Array(), expected.toFloat32Array(), type);
}

for (const [type, [, length, bytes]] of Object.entries(WIDENED).filter(([name]) => name !== 'Q8_1')) {
  it(`${type} is read from random bytes as ggml reads it`, async () => {
    // Enough to meet every point of the largest codebook, and to pass the end of a slab.
    const packed = randomBits('uint8', [1100, (256 / length) * bytes]);
    const theirs =
      type === 'Q8_K' ? peer('dequantize_q8_k', packed, llama()) : peer('dequantize', packed, type, llamaSource());
    await assertReadAs(type, packed, await theirs);
  });
}

it('Q8_1 gives back the values that ggml wrote, where it can hold them', async () => {
  const codes = randomBits('int8', [100, 31]).to('float32').clamp(-127, 127);
  const values = concat([codes, full([100, 1], 127)], { axis: 1 }).mul(0.25);
  await assertReadAs('Q8_1', await peer('quantize_q8_1', values, llama()), values);
});
