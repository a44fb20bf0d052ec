import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { randn } from '../../src/index.js';
import { folderWith } from '../io/files.js';
import { hex, saved } from '../io/tensors.js';
import { commandAfter, fails, reportOf, start, succeeds } from './command.js';
import { posix } from '../support/systems.js';

const LINES = '{"id":"a","embedding":[1.5,-2.0]}\n{"id":7,"embedding":[0.25,4.0]}\n';

describe('the commands, on other formats', { concurrency: 2 }, () => {
  it('carry ids through a narrower binary file, and say where they cannot', async () => {
    const folder = folderWith({ 'a.jsonl': LINES });
    await succeeds(folder, 'convert a.jsonl a.safetensors --field embedding --to f16');
    assert.match(await succeeds(folder, 'inspect a.safetensors'), /2 ids in "id"\n[^]*embedding +float16 +\[2, 2\]/);
    await succeeds(folder, 'convert a.safetensors b.jsonl');
    assert.equal(readFileSync(join(folder, 'b.jsonl'), 'utf8'), LINES);
    await fails(folder, 'convert a.jsonl a.npy', /no room for ids.*--drop-ids/);
    await succeeds(folder, 'convert a.jsonl a.npy --drop-ids');
  });

  it('name the columns that they leave out, and the flag for one that could be ids', async () => {
    const rows = '7,0.5,1.5\n8,2.5,3.5\n9,4.5,5.5\n';
    const folder = folderWith({ 'a.csv': `label,e_1,e_2\n${rows}`, 'b.csv': rows });
    assert.match(await succeeds(folder, 'inspect a.csv'), /left out: \["label"\]/);
    await fails(folder, 'inspect b.csv', /column 1 has whole numbers beside fractions.*--id 1/);
  });

  it('stream from standard input to standard output, rounding once', async () => {
    const { child, ended } = start(folderWith(), 'convert - - --out-format jsonl --to bf16');
    child.stdin.end(`key;x\nk;${String(1 + 2 ** -8 + 2 ** -40).replace('.', ',')}\n`);
    const { status, stdout, stderr } = await ended;
    assert.deepEqual([status, stdout], [0, '{"key":"k","embedding":[1.0078125]}\n']);
    assert.match(stderr, /Wrote standard output/);
  });

  it('escape the ids of a table that goes to a terminal', async () => {
    const folder = folderWith({ 'a.jsonl': '{"id":"\\u001b[2J","v":[1]}\n' });
    const { ended } = start(folder, 'convert a.jsonl - --out-format tsv', commandAfter('process.stdout.isTTY=true'));
    assert.equal((await ended).stdout, 'id\tv_0\n\\u001b[2J\t1.0\n');
  });

  it('end quietly when the reader of standard output has seen enough', async () => {
    const folder = folderWith({ 'a.npy': await saved(randn([1000, 500], { seed: 1 }), { format: 'npy' }) });
    const { child, ended } = start(folder, 'convert a.npy - --out-format csv');
    child.stdout.once('readable', () => child.stdout.destroy());
    const { status, stderr } = await ended;
    assert.deepEqual([status, stderr], [0, '']);
  });

  it('take a layout, choose a tensor, and give a flag to the side that has a use for it', async () => {
    const layout = '[{"name": "w", "dtype": "float16", "shape": [2]}, {"dtype": "uint32", "shape": []}]';
    const folder = folderWith({ 'a.bin': hex('003c 00c0 07000000'), 'layout.json': layout });
    const { tensors } = await reportOf(folder, 'inspect a.bin --layout w=f16:1,-1,epoch=u32 --rows 0:1');
    assert.deepEqual(
      tensors.map(({ name, values }) => [name, values]),
      [
        ['w', [[1, -2]]],
        ['epoch', 7],
      ],
    );
    await succeeds(
      folder,
      'convert a.bin b --layout layout.json --tensor w --out-format cereal-portable --variant gpu',
    );
    assert.deepEqual(readFileSync(join(folder, 'b')), hex('01 0200000000000000 0000803f 000000c0'));
    await fails(folder, 'convert a.bin b.npy --dtype f16 --variant gpu', /--variant does nothing for raw/);
    await fails(folder, 'convert a.bin b.bin --dtype f16', /several formats.*--out-format/);
  });

  it('leave the old output whole after a bad line, or Ctrl-C while a server is silent', posix, async (t) => {
    const folder = folderWith({ 'a.csv': '1,2\n3\n', 'old.npz': 'old' });
    await fails(folder, 'convert a.csv old.npz --force', /a.csv: line 2: has 1 field/);

    const bytes = await saved(randn([1e5], { seed: 1 }), { format: 'npy' });
    const server = createServer((request, response) => {
      if (!request.headers.range!.startsWith('bytes=0-')) return void command.child.kill('SIGINT');
      response.writeHead(206, { 'content-range': `bytes 0-999/${bytes.length}` }).end(bytes.subarray(0, 1000));
    }).listen(0, '127.0.0.1');
    t.after(() => server.close().closeAllConnections());
    await once(server, 'listening');
    const command = start(
      folder,
      `convert http://127.0.0.1:${(server.address() as AddressInfo).port}/a.npy old.npz --force`,
    );
    assert.equal((await command.ended).signal, 'SIGINT');
    assert.deepEqual(
      [readdirSync(folder), readFileSync(join(folder, 'old.npz'), 'utf8')],
      [['a.csv', 'old.npz'], 'old'],
    );
  });
});
