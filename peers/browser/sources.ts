/** The browser's own Blob, fetch and streams. The site serves `model.safetensors`, which holds 0 to 99,999 as int32. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { load, open } from '../../src/io/index.js';
import { loadOne } from '../../test/io/tensors.js';

const url = new URL('/model.safetensors', location.href);
const VALUES = Int32Array.from({ length: 100_000 }, (_, at) => at);

const SOURCES = {
  'a URL': async () => url,
  'a Blob': async () => (await fetch(url)).blob(),
  bytes: async () => (await fetch(url)).arrayBuffer(),
  'a stream': async () => (await fetch(url)).body!,
};

for (const [name, sourceOf] of Object.entries(SOURCES)) {
  it(`reads ${name}, whole and by rows`, async () => {
    assert.deepEqual((await loadOne(await sourceOf())).data, VALUES);
    const file = await open(await sourceOf());
    assert.deepEqual((await file.read('x', { rows: [900, 903] })).data, VALUES.slice(90_000, 90_300));
    await file.close();
  });
}

it('says what is wrong with a missing file, and with a path', async () => {
  await assert.rejects(load(new URL('/missing', url)), { code: 'FILE_NOT_FOUND' });
  await assert.rejects(load('model.safetensors'), { code: 'INVALID_ARGUMENT', message: /paths need Node/ });
});
