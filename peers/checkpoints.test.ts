/** Holds the folders that `convert` writes to transformers, and our decoding to the tools that pack weights. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { convert, type ConversionOptions } from '../src/convert/index.js';
import { loadLanguageModel } from '../src/models/index.js';
import { assertClose } from '../test/graph/support.js';
import { assertDecodes } from '../test/io/packed.js';
import { BYTE_TOKENIZER, writeJson } from '../test/models/tiny.js';
import { temporaryFolder } from '../test/package/support.js';
import { SEED } from '../test/support/random.js';
import { openPeer } from './support/peer.js';

process.env.DEMITENSOR_THREADS = '1';
const python = openPeer('with_checkpoints');
const root = temporaryFolder();

it('weights are decoded as the tools that packed them decode them', async () => {
  const tools = ['compressed_tensors', 'bitsandbytes', 'mlx', 'gpt_oss'];
  await python('save_packed', root, tools, SEED);
  for (const tool of tools) await assertDecodes(join(root, tool));
});

const IDS = [5, 99, 200, 17, 3, 128];
const SIZES = {
  vocab_size: 257,
  hidden_size: 64,
  intermediate_size: 192,
  num_hidden_layers: 2,
  num_attention_heads: 4,
};
const DECODER = { ...SIZES, num_key_value_heads: 2 };
const CASES: [className: string, settings: object, dtype: string, options: ConversionOptions[]][] = [
  [
    'LlamaForCausalLM',
    { ...DECODER, tie_word_embeddings: true },
    'bfloat16',
    [
      { to: 'int4', splitSize: 20_000 },
      { to: 'int4', zeroPoint: true, blockSize: 32, keep: '*.1.mlp.up_proj.*' },
      { to: 'int4', scale: 'row', type: { '*.down_proj.*': 'int8', '*.o_proj.*': 'e4m3' } },
      { to: 'int8' },
      { to: 'e4m3', scale: 'tensor' },
      { to: 'e4m3', blockSize: [128, 128] },
    ],
  ],
  ['Qwen2ForCausalLM', DECODER, 'float16', [{ to: 'e4m3' }, { to: 'int8', blockSize: 32, zeroPoint: true }]],
  ['MistralForCausalLM', DECODER, 'float32', [{ to: 'int4' }]],
  ['BertModel', SIZES, 'float32', [{ to: 'int8', keep: '*.0.output.dense.*' }]],
];

for (const [className, settings, dtype, targets] of CASES) {
  it(`transformers loads a quantised ${className} whole, and gives what our dequantised weights do`, async () => {
    const original = join(root, className);
    await python('save_random', original, className, settings, dtype);
    writeJson(join(original, 'tokenizer.json'), BYTE_TOKENIZER);
    const plain = await python('run', original, className, IDS);
    for (const [at, options] of targets.entries()) {
      const [small, wide] = ['small', 'wide'].map((name) => `${original}-${at}-${name}/`);
      await convert(original, small, options);
      await convert(small, wide, { to: 'f32' });
      const [got, expected] = [await python('run', small, className, IDS), await python('run', wide, className, IDS)];
      const title = JSON.stringify(options);
      assert.deepEqual(
        [got.amiss, got.isQuantized, expected.amiss, expected.isQuantized],
        [[], true, [], false],
        title,
      );
      assertClose(got.output, expected.output, 1e-4);
      // Both could be wrong alike, so they must be near the original's too.
      const error = got.output.sub(plain.output).norm().item() / plain.output.norm().item();
      assert.ok(error > 0 && error < { int8: 0.04, e4m3: 0.15, int4: 0.5 }[options.to!]!, `${title}: ${error}`);
      if (!/Llama|Qwen/.test(className)) continue;
      assertClose(
        await (await loadLanguageModel(small, { activations: 'float32', cacheDtype: 'float32' })).logits(IDS),
        expected.output,
        1e-4,
      );
    }
  });
}
