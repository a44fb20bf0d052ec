import assert from 'node:assert/strict';
import { readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { load, open } from '../../src/io/index.js';
import { build, folderWith, INDEX, shardedModel, SHARDS, WEIGHT_MAP } from './files.js';
import { posix } from '../support/systems.js';

async function assertWhole(path: string) {
  const { tensors, metadata } = await load(path);
  assert.deepEqual(
    Array.from(tensors, ([name, x]) => [name, x.toArray()]),
    [
      ['c', [1, 2]],
      ['b', [3]],
      ['a', [4]],
    ],
  );
  assert.deepEqual(metadata, { format: 'pt', note: 'second' });
}

it('reads shards in order, through the index or its folder', async () => {
  const folder = shardedModel();
  await assertWhole(join(folder, INDEX));
  await assertWhole(folder);
});

it('reads an index with a byte-order mark, CRLF, or paths that start with a dot', async () => {
  const text = JSON.stringify({ weight_map: { ...WEIGHT_MAP, a: `.\\${SHARDS[1]}`, b: `./${SHARDS[0]}` } }, null, 2);
  await assertWhole(shardedModel({}, { [INDEX]: `\ufeff${text.replaceAll('\n', '\r\n')}\r\n` }));
});

it('follows the links of a download cache from where they stand', posix, async () => {
  const [blobs, snapshot] = [shardedModel(), folderWith()];
  for (const name of [INDEX, ...SHARDS]) symlinkSync(join(blobs, name), join(snapshot, name));
  await assertWhole(snapshot);
});

it("refuses a shard outside the index's folder", async () => {
  const outside = join(shardedModel(), SHARDS[1]);
  for (const a of [
    outside,
    '../x',
    'sub/../../x',
    '..\\x',
    'C:x',
    '\\\\host\\x',
    'file:///x',
    'x\0',
    '',
    '.',
    7,
    null,
  ]) {
    await assert.rejects(open(shardedModel({ ...WEIGHT_MAP, a })), {
      code: 'INVALID_FILE',
      message: /"a" must be in a file inside/,
    });
  }
});

it('passes over a tensor that the index does not list', async () => {
  const file = await open(shardedModel({ ...WEIGHT_MAP, b: undefined }));
  assert.deepEqual(
    file.entries.map(({ name }) => name).sort(),
    Object.keys(WEIGHT_MAP)
      .filter((name) => name !== 'b')
      .sort(),
  );
  await file.close();
});

it('refuses an index and shards that disagree', async () => {
  await assert.rejects(open(shardedModel({ ...WEIGHT_MAP, d: SHARDS[0] })), /"d" is not in its shard/);
  await assert.rejects(open(shardedModel({}, { [INDEX]: '{"weight_map":{"a":"x","a":"y"}}' })), /"a" twice/);
});

it('names a shard that is missing, cut or only a pointer', async () => {
  const folder = shardedModel();
  const cut = readFileSync(join(folder, SHARDS[1])).subarray(0, -1);
  rmSync(join(folder, SHARDS[1]));
  await assert.rejects(open(folder), { code: 'FILE_NOT_FOUND', message: /"a" is in the shard "model-00002.*missing/ });
  await assert.rejects(
    open(shardedModel(WEIGHT_MAP, { [SHARDS[1]]: cut })),
    /00002.safetensors: tensor "a".*truncated/,
  );
  for (const name of [SHARDS[1], INDEX]) {
    await assert.rejects(open(shardedModel(WEIGHT_MAP, { [name]: 'version https://git-lfs.github.com' })), /Git LFS/);
  }
});

it('cannot follow an index that has no folder', async () => {
  await assert.rejects(open(readFileSync(join(shardedModel(), INDEX))), /opened by its path/);
});

it("takes a folder's one model, and never guesses between several", async () => {
  const model = build([['x', 'U8', [], Uint8Array.of(1)]]);
  assert.equal((await load(folderWith({ 'm.safetensors': model, '._m.safetensors': 'junk' }))).tensors.size, 1);
  await assert.rejects(open(folderWith({ 'a.safetensors': model, 'b.safetensors': model })), /several models/);
  await assert.rejects(open(shardedModel(WEIGHT_MAP, { 'model.safetensors': model })), /several models/);
  await assert.rejects(open(folderWith({ [SHARDS[0]]: model })), /shards but no/);
  await assert.rejects(open(folderWith()), /no .safetensors file/);
});
