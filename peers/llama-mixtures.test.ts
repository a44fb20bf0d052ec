/** Holds mixtures and importance matrices to llama-quantize and llama-imatrix. */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { nouns } from '../examples/support/wordnet.js';
import { convert } from '../src/convert/index.js';
import { readImatrix, writeImatrix } from '../src/convert/llama/imatrix.js';
import { times } from '../src/core/numbers.js';
import { tensor, zeros } from '../src/index.js';
import { load, save } from '../src/io/index.js';
import { openContents } from '../src/io/reading.js';
import { MIXTURES } from '../src/reports/planning/mixtures.js';
import { planConversion } from '../src/reports/planning/plan.js';
import { targetOf } from '../src/reports/planning/target.js';
import { assertClose } from '../test/graph/support.js';
import { writeLlama } from '../test/models/tiny.js';
import { temporaryFolder } from '../test/package/support.js';
import { llamaTool } from './support/llama.js';

const root = temporaryFolder();
const at = (name: string) => join(root, name);
const THEIR_NAMES = { float16: 'f16', float32: 'f32' };

describe("each mixture picks llama-quantize's type for every tensor", () => {
  const DENSE = ['attn_q', 'attn_k', 'attn_v', 'attn_output', 'ffn_up', 'ffn_down'];
  const EXPERTS = [...DENSE.slice(0, 4), 'ffn_gate_inp', 'ffn_down_exps', 'ffn_down_shexp'];
  const FUSED = ['attn_qkv', ...DENSE.slice(3)];
  const cases = {
    'with grouped heads': { layers: 33, keyHeads: 2 },
    'with tied rows that do not fill the blocks': { layers: 9, isTied: true, widths: [96, 256, 96, 96, 96] },
    'with 8 experts': { layers: 17, modules: EXPERTS, experts: 8 },
    'with 4 experts': { layers: 17, modules: EXPERTS, experts: 4, isTied: true },
    'of 70B': { layers: 80, keyHeads: 4, modules: ['attn_v'] },
    'of Falcon': { architecture: 'falcon', layers: 33, modules: FUSED },
  };
  for (const [title, given] of Object.entries(cases)) {
    it(`of a model ${title}`, async () => {
      const usual = { architecture: 'llama', keyHeads: 8, modules: DENSE, experts: 0, isTied: false, widths: [256] };
      const { architecture, layers, keyHeads, modules, experts, isTied, widths } = { ...usual, ...given };
      // Backwards, since llama.cpp counts in an order of its own.
      const inLayers = times(layers, (layer) => modules.map((module) => `blk.${layer}.${module}`))
        .flat()
        .reverse();
      const names = ['token_embd', ...(isTied ? [] : ['output']), ...inLayers].map((name) => `${name}.weight`);
      const tensors = new Map(names.map((name, index) => [name, zeros([2, widths[index % widths.length]])]));
      const keys = {
        block_count: layers,
        context_length: 64,
        embedding_length: 256,
        feed_forward_length: 256,
        vocab_size: 2,
        'attention.head_count': 8,
        'attention.head_count_kv': keyHeads,
        'attention.layer_norm_epsilon': 1e-5,
        'attention.layer_norm_rms_epsilon': 1e-5,
        ...(experts && { expert_count: experts, expert_used_count: 2 }),
      };
      const own = Object.entries(keys).map(([key, value]) => [`${architecture}.${key}`, value]);
      await save(at('plan.gguf'), tensors, {
        metadata: { 'general.architecture': architecture, ...Object.fromEntries(own) },
      });
      const importance = new Map([[names[0], new Float32Array(widths[0]).fill(1)]]);
      await writeImatrix(at('ones.gguf'), { importance, tokens: 1, chunkSize: 1, datasets: ['none'] }, { force: true });

      const file = await openContents('convert', at('plan.gguf'));
      await file.close();
      for (const { name: to } of MIXTURES) {
        for (const hasImportance of [false, true]) {
          const imatrix = hasImportance ? ['--imatrix', 'ones.gguf'] : [];
          const printed = llamaTool(root, 'quantize', ['--dry-run', ...imatrix, 'plan.gguf', to]);
          const lines = printed.matchAll(/^\[ *\d+\/ *\d+\] (\S+) .*?type = +(\w+), size = [^(\n]*(?:\((\w+)\))?/gm);
          const theirs = Array.from(lines, ([, name, before, after]) => [name, (after ?? before).toLowerCase()]);
          const steps = planConversion(file, { target: targetOf({ to }), keep: [], runnable: true, hasImportance });
          const ours = steps.map(({ stored, target: { name } = { name: stored.dtype } }) => [
            stored.name,
            THEIR_NAMES[name] ?? name,
          ]);
          assert.deepEqual(
            { to, imatrix, ...Object.fromEntries(ours) },
            { to, imatrix, ...Object.fromEntries(theirs) },
          );
        }
      }
    });
  }
});

describe('importance matrices', () => {
  it("are read from both of llama-imatrix's formats, and llama-quantize makes the same of ours", async () => {
    await convert(await writeLlama(at('tiny')), at('f16.gguf'));
    writeFileSync(
      at('text'),
      nouns(8)
        .map(({ text }) => text)
        .join('. '),
    );
    for (const format of ['gguf', 'dat']) {
      const args = ['-m', 'f16.gguf', '-f', 'text', '-c', '64', '--chunks', '2', '-t', '1', '--no-ppl'];
      llamaTool(root, 'imatrix', [...args, '-o', `theirs.${format}`, '--output-format', format]);
    }
    const [newer, older] = [await readImatrix(at('theirs.gguf')), await readImatrix(at('theirs.dat'))];
    assert.deepEqual(
      [newer.importance.size, older.importance.size, older.chunks, older.datasets],
      [14, 14, 2, ['text']],
    );
    for (const [name, values] of newer.importance)
      assertClose(tensor(older.importance.get(name)!), tensor(values), 1e-6);

    await writeImatrix(at('ours.gguf'), { ...newer, tokens: 128, chunkSize: 64 });
    for (const whose of ['ours', 'theirs'])
      llamaTool(root, 'quantize', ['--imatrix', `${whose}.gguf`, 'f16.gguf', `by-${whose}.gguf`, 'q4_0', '1']);
    llamaTool(root, 'quantize', ['f16.gguf', 'by-none.gguf', 'q4_0', '1']);
    await convert(at('f16.gguf'), at('by-us.gguf'), { to: 'q4_0', imatrix: at('theirs.gguf') });
    const [byOurs, byTheirs, byNone, byUs] = await Promise.all(
      ['ours', 'theirs', 'none', 'us'].map((name) => load(at(`by-${name}.gguf`))),
    );
    for (const name of newer.importance.keys()) {
      assert.deepEqual(byOurs.tensors.get(name)!.toBytes(), byTheirs.tensors.get(name)!.toBytes());
      assert.notDeepEqual(byOurs.tensors.get(name)!.toBytes(), byNone.tensors.get(name)!.toBytes());
    }
    assert.deepEqual(Object.entries(byUs.metadata).sort(), Object.entries(byTheirs.metadata).sort());
  });
});
