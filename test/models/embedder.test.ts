/** What holds of any embedder or reranker. peers/models.test.ts holds their values to sentence-transformers. */
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { arange, concat, tensor } from '../../src/index.js';
import { ACTIVATIONS } from '../../src/models/architectures/layers.js';
import { loadEmbedder, loadLanguageModel, loadReranker } from '../../src/models/index.js';
import { onGpu } from '../gpu/support.js';
import { assertClose } from '../graph/support.js';
import { temporaryFolder } from '../package/support.js';
import { onEachBackend } from '../support/backends.js';
import { seeded, SEED } from '../support/random.js';
import { WIDTH, writeBert, writeJson } from './tiny.js';

const root = temporaryFolder();
let made = 0;
const bert = (change?: Parameters<typeof writeBert>[1]) => writeBert(join(root, `${made++}`), change);
const folder = await bert();

function textsOf(count: number) {
  const random = seeded(SEED);
  const letters = () =>
    Array.from({ length: random.pick([0, 3, 20, 70, 130]) + random.integer(0, 9) }, () => random.pick([...'abc xyz']));
  return Array.from({ length: count }, () => letters().join(''));
}

onEachBackend('an embedder', () => {
  it('gives a text the same vector in any batch, and in calls that overlap', async () => {
    const [embedder, texts] = [await loadEmbedder(folder), textsOf(40)];
    const alone = await Promise.all(texts.map((text) => embedder.embed([text])));
    assertClose(await embedder.embed(texts), concat(alone), 1e-5);
  });

  for (const [dtype, tolerance] of [
    ['bfloat16', 0.03],
    ['int8', 0.05],
    ['q4_k', 0.05],
  ] as const) {
    it(`stays close in ${dtype}`, async () => {
      const [narrow, wide] = await Promise.all(
        [{ dtype }, {}].map(async (options) => (await loadEmbedder(folder, options)).embed(textsOf(5))),
      );
      assertClose(narrow, wide, tolerance);
      assert.notDeepEqual(narrow.toBytes(), wide.toBytes());
    });
  }
});

onGpu('encoders', (gpu) => {
  it("give the CPU's results, and hold on to nothing but their weights", async () => {
    const texts = ['ab', '', 'x y z '.repeat(12)];
    const embedder = await loadEmbedder(folder, { gpu });
    const { usedBytes } = gpu.info();
    for (const some of [texts, ['a b']])
      assertClose(await embedder.embed(some), await (await loadEmbedder(folder)).embed(some), 1e-4);
    assert.ok(gpu.info().usedBytes <= usedBytes);
    const scoresBy = async (options) => (await loadReranker(folder, { dtype: 'q8_0', ...options })).score('a b', texts);
    assertClose(await scoresBy({ gpu }), await scoresBy({ activations: 'float32' }), 1e-3, '', 1);
  });
});

it('gives one vector for one string, and no rows for no texts', async () => {
  const embedder = await loadEmbedder(folder);
  assert.deepEqual((await embedder.embed('a')).toArray(), (await embedder.embed(['a'])).toArray()[0]);
  assert.deepEqual((await embedder.embed([])).shape, [0, WIDTH]);
  await assert.rejects(embedder.embed(['a', null as never]), { message: /texts\[1\] must be a string/ });
});

it('cuts a long text at once, says which, or refuses', async () => {
  const embedder = await loadEmbedder(folder, { maxTokens: 12 });
  const [cut, texts] = [[] as number[], ['a '.repeat(10), 'a '.repeat(11), 'a '.repeat(2e7)]];
  const vectors = (await embedder.embed(texts, { onTruncate: (index) => cut.push(index) })).toArray();
  assert.deepEqual(cut, [1, 2]);
  assert.deepEqual(vectors.slice(1), [vectors[0], vectors[0]]);
  await assert.rejects(embedder.embed(texts, { truncate: false }), {
    code: 'TOO_LARGE',
    message: /text 1 has more than the 12 tokens/,
  });
});

it('puts a prefix before each kind of text, and keeps the first dimensions at a length of 1', async () => {
  const plain = await loadEmbedder(folder);
  const embedder = await loadEmbedder(folder, {
    prefixes: { query: 'q: ', passage: 'p: ' },
    dimensions: 10,
    normalize: true,
  });
  for (const [kind, prefix] of [
    ['query', 'q: '],
    ['document', 'p: '],
    [undefined, ''],
  ])
    assertClose(
      await embedder.embed('abc', { kind }),
      (await plain.embed(`${prefix}abc`)).slice(0, 10).normalize(),
      1e-6,
    );
  await assert.rejects(embedder.embed('abc', { kind: 'qeury' }), { message: /kind must be one of query, document/ });
  await assert.rejects(loadEmbedder(folder, { dimensions: WIDTH + 1 }), {
    message: /dimensions must be an integer from 1 to 64/,
  });
});

it('reports progress, and stops at a signal', async () => {
  const [embedder, controller, seen] = [await loadEmbedder(folder), new AbortController(), [] as number[]];
  const onProgress = ({ done, total }) => (seen.push(done / total), controller.abort(new Error('enough')));
  await assert.rejects(embedder.embed(textsOf(200), { signal: controller.signal, onProgress }), /enough/);
  assert.ok(seen.length === 1 && seen[0] > 0 && seen[0] < 1, `${seen}`);
  await assert.rejects(loadEmbedder(folder, { signal: controller.signal }), /enough/);
});

for (const [title, change, code, message] of [
  [
    'an unknown architecture',
    (config) => (config.model_type = 'deberta'),
    'UNSUPPORTED_MODEL',
    /"model_type" is "deberta".*bert, distilbert/,
  ],
  [
    'other positions',
    (config) => (config.position_embedding_type = 'alibi'),
    'UNSUPPORTED_MODEL',
    /"position_embedding_type" is "alibi"/,
  ],
  [
    'an unknown activation',
    (config) => (config.hidden_act = 'constructor'),
    'UNSUPPORTED_MODEL',
    /"hidden_act" is "constructor"/,
  ],
  [
    'code of its own',
    (config) => (config.auto_map = { AutoModel: 'own.Model' }),
    'UNSUPPORTED_MODEL',
    /"auto_map".*never run/,
  ],
  ['a billion layers', (config) => (config.num_hidden_layers = 1e9), 'INVALID_FILE', /"num_hidden_layers" must be/],
  [
    'a missing weight',
    (_, shapes) => delete shapes['encoder.layer.1.output.dense.bias'],
    'TENSOR_NOT_FOUND',
    /"encoder.layer.1.output.dense.bias"/,
  ],
  [
    'a layer too many',
    (config) => (config.num_hidden_layers = 1),
    'UNSUPPORTED_MODEL',
    /tensor "encoder.layer.1\..* is no weight/,
  ],
  [
    'another width',
    (config) => (config.intermediate_size = 100),
    'INVALID_SHAPE',
    /intermediate.dense.weight" has shape \[96, 64\].*\[100, 64\]/,
  ],
] as const) {
  it(`refuses a model with ${title}, and names it`, async () =>
    assert.rejects(loadEmbedder(await bert(change)), { code, message }));
}

it('refuses a model of another kind, a module that it lacks, and a path out of the folder', async () => {
  await assert.rejects(loadLanguageModel(folder), { message: /bert is an encoder/ });
  await assert.rejects(loadReranker(await bert((_, shapes) => delete shapes['classifier.weight'])), {
    message: /no tensor "classifier.weight"/,
  });
  const own = await bert();
  const withSecond = (type: string, path: string) => {
    writeJson(join(own, 'modules.json'), [
      { type: 'sentence_transformers.models.Transformer', path: '' },
      { type, path },
    ]);
    return loadEmbedder(own);
  };
  await assert.rejects(withSecond('own.Pooling', '1'), { code: 'UNSUPPORTED_MODEL', message: /"own.Pooling"/ });
  for (const path of ['../0', '/tmp', 'a\\..\\..', 'C:x'])
    await assert.rejects(withSecond('sentence_transformers.models.Pooling', path), { message: /not a name inside/ });
});

it('says what a folder lacks', async () => {
  const empty = join(root, 'pickled');
  mkdirSync(empty);
  writeFileSync(join(empty, 'pytorch_model.bin'), '');
  await assert.rejects(loadEmbedder(empty), { code: 'FILE_NOT_FOUND', message: /has no config.json/ });
  await assert.rejects(loadEmbedder(join(root, 'absent')), {
    code: 'FILE_NOT_FOUND',
    message: /no such file or folder/,
  });
});

it("has a gelu that is within float32's rounding of the exact one", () => {
  const x = concat([arange(9000, { start: -9000 }).div(1000), tensor([-1e30, -100, 100, 1e30, Infinity])]);
  const [own, exact] = [ACTIVATIONS.gelu(x), x.to('float64').gelu()].map((each) => each.toFloat64Array());
  exact.forEach((value, at) =>
    assert.ok(own[at] === value || Math.abs(own[at] - value) < 3e-7 + 6e-8 * value, `${own[at]} is not ${value}`),
  );
  assert.ok(Number.isNaN(ACTIVATIONS.gelu(tensor(NaN)).item()));
});
