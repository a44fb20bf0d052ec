/** What calibration measures of a model, against the model's own logits. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { LayeredModel } from '../../src/convert/calibration/layered.js';
import { sampleText } from '../../src/convert/calibration/sampling.js';
import { measureSensitivity } from '../../src/convert/calibration/sensitivity.js';
import { randn, tensor, type Tensor } from '../../src/index.js';
import { load, save } from '../../src/io/index.js';
import { locate } from '../../src/models/files/locate.js';
import { loadLanguageModel } from '../../src/models/index.js';
import { openModel } from '../../src/models/opening.js';
import { writeLlama } from '../models/tiny.js';
import { at, llama } from './support.js';

const open = await openModel('test', await locate('test', llama, {}), undefined, {});
const [layered, model] = [new LayeredModel(open), await loadLanguageModel(llama)];
const sequences = await sampleText(layered, 48, 40, {});
const logsOf = async (of: typeof model, ids: number[]) => (await of.logits(ids)).logSoftmax();

it("samples from the model's own distribution", async () => {
  let [surprise, entropy] = [0, 0];
  for (const ids of sequences) {
    const logs = await logsOf(model, ids.slice(0, -1));
    surprise -= logs
      .gather(tensor(Int32Array.from(ids.slice(1))).reshape([-1, 1]), { axis: 1 })
      .mean()
      .item() as number;
    entropy -= logs.exp().mul(logs).sum({ axis: 1 }).mean().item() as number;
  }
  // Tokens that ignored their context would be about 1.4 nats more surprising.
  assert.ok(Math.abs(surprise - entropy) / sequences.length < 0.1, `${surprise} against ${entropy}`);
  assert.ok(new Set(sequences.map(([first]) => first)).size > 30);
});

it('predicts the divergence that noise in a matrix brings', async () => {
  const sums = new Map<string, number>();
  const batches = [0, 12, 24, 36].map((first) => sequences.slice(first, first + 12));
  await measureSensitivity(
    layered,
    batches,
    async ({ name }, _, { columns }) => void sums.set(name, columns.sum().item() as number),
    {},
  );
  assert.equal(sums.size, 2 * 7 + 2);
  const [{ tensors }, copy, deviation] = [await load(llama), await writeLlama(at('noisy')), 0.01];
  for (const name of [
    'model.embed_tokens.weight',
    'model.layers.0.self_attn.k_proj.weight',
    'model.layers.1.mlp.down_proj.weight',
    'lm_head.weight',
  ]) {
    const weight = tensors.get(name) as Tensor;
    await save(
      `${copy}/model.safetensors`,
      new Map(tensors).set(name, randn(weight.shape, { seed: 1000 }).mulAdd(deviation, weight)),
    );
    const noisy = await loadLanguageModel(copy);
    let divergence = 0;
    for (const ids of sequences) {
      const expected = await logsOf(model, ids);
      divergence += expected
        .exp()
        .mul(expected.sub(await logsOf(noisy, ids)))
        .sum()
        .item() as number;
    }
    // The prediction is of what compensation would leave, which is most of it for such even inputs.
    const ratio = (sums.get(name)! * deviation ** 2) / 2 / divergence;
    assert.ok(ratio > 0.6 && ratio < 1.25, `${name}: ${ratio}`);
  }
  await open.file.close();
});
