/** pgvector's text and sqlite-vec's bytes. peers/ gives them to the databases themselves. */
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { quantize, tensor, zeros } from '../../src/index.js';
import { toSqliteVec } from '../../src/io/index.js';
import { hex, saved } from './tensors.js';

/** The example of sqlite-vec's guide to binary quantisation, which packs to d4. */
const signs = tensor([[-0.73, -0.8, 0.12, -0.73, 0.79, -0.11, 0.23, 0.97]]);

describe('pgvector', () => {
  const copy = async (x, options = {}) => String(await saved(x, { format: 'pgvector', ...options }));

  it('has the id, the vector and the columns on a line, with text escaped', async () => {
    const columns = { text: ['a\tb\r\n\\.', null], data: [{ a: '"' }, ['\\N']], bytes: [hex('00ff'), null] };
    assert.equal(
      await copy(tensor([1, 2.5, -3, 1e-7]).reshape([2, 2]), { ids: ['\\N', 7], columns }),
      [
        ['\\\\N', '[1.0,2.5]', 'a\\tb\\r\\n\\\\.', '{"a":"\\\\""}', '\\\\x00ff\n7', '[-3.0,1e-7]'],
        ['\\N', '["\\\\\\\\N"]', '\\N\n'],
      ]
        .flat()
        .join('\t'),
    );
  });

  it('has bits in the order of the columns, however they are packed', async () => {
    const ten = signs.pad([
      [0, 0],
      [0, 2],
    ]);
    for (const bitOrder of ['little', 'big'] as const)
      assert.equal(await copy(quantize(ten, 'binary', { bitOrder })), '0010101100\n');
    assert.equal(await copy(tensor([[0, 1, 1]]).to('bool')), '011\n');
  });

  it('refuses what PostgreSQL would', async () => {
    for (const [x, options, message] of [
      [tensor([[1], [NaN]]), {}, /has NaN in row 1/],
      [tensor([[1e39]], { dtype: 'float64' }), {}, /has 1e\+39 in row 0/],
      [zeros([1, 16_001]), {}, /limit of 16000/],
      [zeros([4]), {}, /has shape \[4\]/],
      [quantize(signs, 'int8'), {}, /int8 with scales/],
      [signs, { columns: { text: ['a\0'] } }, /row 0 of "text" has a NUL/],
    ] as const)
      await assert.rejects(copy(x, options), { message });
  });
});

describe('toSqliteVec', () => {
  const blobsOf = (...args: Parameters<typeof toSqliteVec>) =>
    toSqliteVec(...args).blobs.map((blob) => Buffer.from(blob).toString('hex'));
  const rows = tensor([254, -100, 4, 1.2]).reshape([2, 2]);

  it('gives floats, whatever the dtype', () => {
    assert.deepEqual(toSqliteVec(tensor([1, -2], { dtype: 'float16' })), {
      columnType: 'float[2]',
      blobs: [new Uint8Array(hex('0000803f 000000c0'))],
    });
  });

  it("packs bits in sqlite-vec's order", () => {
    assert.deepEqual(blobsOf(signs, { type: 'bit' }), ['d4']);
    for (const bitOrder of ['little', 'big'] as const)
      assert.deepEqual(blobsOf(quantize(signs, 'binary', { bitOrder })), ['d4']);
  });

  it('gives int8 one scale, also where each row had its own', () => {
    assert.equal(toSqliteVec(rows, { type: 'int8' }).scale, 2);
    assert.deepEqual(blobsOf(rows, { type: 'int8' }), ['7fce', '0201']);
    assert.deepEqual(blobsOf(quantize(rows, 'int8')), ['7fce', '0201']);
    assert.deepEqual(blobsOf(quantize(rows, 'int8', { scale: 4 })), ['40e7', '0100']);
    assert.deepEqual(blobsOf(tensor([6, 1000]), { type: 'int8', scale: 2 }), ['037f']);
    assert.deepEqual(blobsOf(tensor([3, -1], { dtype: 'int8' })), ['03ff']);
  });

  it('refuses what sqlite-vec would refuse or misread', () => {
    for (const [x, options, message] of [
      [tensor([NaN]), {}, /finite/],
      [rows, { type: 'bit' }, /multiple of 8/],
      [zeros([8], { dtype: 'uint8' }), { type: 'bit' }, /packed bits/],
      [rows, { scale: 2 }, /unless type is 'int8'/],
      [rows, { order: 'big' }, /order/],
      [zeros([1, 1, 1]), {}, /a vector or a matrix/],
    ] as const)
      assert.throws(() => toSqliteVec(x, options as never), { message });
  });
});
