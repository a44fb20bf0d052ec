/** Damage that a checksum shows. pyarrow wrote the fixture, and the programs lz4, zstd and gzip the frames. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import { zipSync } from 'fflate';
import { tensor, zeros } from '../../src/index.js';
import { fromGzip, fromLz4Frame, fromZstd } from '../../src/io/columnar/frames.js';
import { load, open } from '../../src/io/index.js';
import { hex, saved } from './tensors.js';

const doubleOf = (value: number) => Buffer.from(Float64Array.of(value).buffer);

function damaged(bytes: Uint8Array, at: number) {
  const copy = Buffer.from(bytes);
  copy[at] ^= 1;
  return copy;
}

it("names the page of pyarrow's Parquet that is damaged, in any column", async () => {
  const bytes = readFileSync(new URL('fixtures/tables/summed.parquet', import.meta.url));
  assert.deepEqual((await load(bytes)).columns, { text: ['cat', 'dog', 'ant', 'bee'] });
  for (const [at, place] of [
    [bytes.indexOf(doubleOf(2.5)), 'page 0 of column "embedding" in row group 0'],
    [bytes.indexOf('bee'), 'page 0 of column "text" in row group 1'],
    [bytes.indexOf('\x01\0\0\0d') + 4, 'page 0 of column "id" in row group 1'],
    // The last byte before the footer.
    [bytes.length - 9 - bytes.readUInt32LE(bytes.length - 8), 'page 1 of column "text" in row group 1'],
  ] as const) {
    const message = new RegExp(`^a\\.parquet: .* in ${place} \\(its checksum does not match`);
    await assert.rejects(load(new File([damaged(bytes, at)], 'a.parquet')), { code: 'INVALID_FILE', message });
  }
});

it('writes the checksums of vectors in Parquet', async () => {
  const bytes = await saved(tensor([[1.5, 2.5]], { dtype: 'float64' }), { format: 'parquet' });
  await assert.rejects(load(damaged(bytes, bytes.indexOf(doubleOf(2.5)))), { message: /checksum does not match/ });
});

const TEXT = Buffer.from('the cat sat on the mat; '.repeat(4));
const LZ4_BLOCK = '24000000 f0007468652063617420736174206f6e200f00416d61743b09000f18002c506d61743b20';

for (const [name, unpack, spelled] of [
  ['an LZ4 frame', fromLz4Frame, `04224d186440a7 ${LZ4_BLOCK} 00000000 bcaa08d8`],
  ['an LZ4 block', fromLz4Frame, `04224d187040ad ${LZ4_BLOCK} 471a39d0 00000000`],
  ['zstd', fromZstd, '28b52ffd0458050100b87468652063617420736174206f6e20746865206d61743b0200b11381144a13f6bc6cff'],
  ['gzip', fromGzip, '1f8b08000000000000032bc94855484e2c512806e2fc3c8512203737b1c41acca0863800956f3c5060000000'],
] as const) {
  it(`checks the sum of ${name}`, () => {
    assert.deepEqual(Buffer.from(unpack(hex(spelled), TEXT.length)), TEXT);
    assert.throws(() => unpack(damaged(hex(spelled), 15), TEXT.length), /checksum does not match/);
  });
}

it('checks a member of an npz file that is read out of order', async () => {
  const zip = Buffer.from(zipSync({ 'x.npy': await saved(zeros([2, 500]), { format: 'npy' }) }, { level: 0 }));
  const file = await open(damaged(zip, 3000));
  await file.read('x', { rows: [1, 2] });
  await assert.rejects(file.read('x', { rows: [0, 1] }), { message: /checksum does not match/ });
});
