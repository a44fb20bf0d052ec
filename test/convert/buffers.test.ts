/** A conversion reuses its buffers while earlier ones are being written, and takes its input's as they are. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { convertTo } from '../../src/convert/convert.js';
import { compare, convert } from '../../src/convert/index.js';
import { randn } from '../../src/index.js';
import { folderWith } from '../io/files.js';
import { saved } from '../io/tensors.js';

const ids = randn([1 << 20], { seed: 1 })
  .mul(1e6)
  .to('int32');
const large = randn([3 << 10, 1 << 10], { seed: 2 }).to('float16');
const small = large.slice(0, 8);

for (const [name, options] of [
  ['out.safetensors', { to: 'int8', scale: 'tensor' }],
  ['out.gguf', { to: 'q8_0' }],
] as const) {
  it(`a slow disk gets the bytes that it was given, for ${name}`, async () => {
    const input = await saved({ ids, large, a: small, b: small.neg(), more: ids.neg(), c: small });
    const done = async () => {};
    async function write(bytes: Uint8Array) {
      const given = Buffer.from(bytes);
      await setTimeout(30);
      assert.ok(given.equals(bytes));
    }
    const { total } = await convertTo(
      input,
      { name, open: async () => ({ write, finish: done, abort: done }) },
      options,
    );
    assert.equal(total.converted, 4);
  });
}

it('never makes text of an input that is in memory, which fails from 512 MB on', async () => {
  const input = Object.assign(Buffer.from(await saved({ small })), { toString: () => assert.fail('it was spelt out') });
  const output = join(folderWith(), 'out.safetensors');
  assert.equal((await convert(input, output, { to: 'float32' })).total.converted, 1);
  assert.equal((await compare(input, output)).tensors.length, 1);
});
