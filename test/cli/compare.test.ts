import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { times } from '../../src/core/numbers.js';
import { tensor } from '../../src/index.js';
import { build, folderWith, writeSparse } from '../io/files.js';
import { saved } from '../io/tensors.js';
import { seeded } from '../support/random.js';
import { assertClose, COMMAND, fails, finished, reportOf, start, succeeds } from './command.js';
import { posix } from '../support/systems.js';

const floats = (...values: number[]) => Float32Array.from(values);

describe('compare A B', { concurrency: 2 }, () => {
  const folder = folderWith({
    a: build([
      ['same', 'F32', [3], floats(1, NaN, -0)],
      ['near', 'F32', [2], floats(3, 4)],
      ['far\x1b', 'F32', [2, 2], floats(1, 1, 1, 1)],
      ['lost', 'F32', [1], floats(1)],
      ['turned', 'F32', [1, 2], floats(1, 2)],
      ['complex', 'C64', [1], floats(1, 2)],
      ['gone', 'I8', [1], Int8Array.of(1)],
      ['fc.weight', 'F32', [1, 2], floats(1, 2)],
    ]),
    b: build([
      ['near', 'F64', [2], Float64Array.of(3, 4.5)],
      ['same', 'F16', [3], Uint16Array.of(0x3c00, 0x7e00, 0)],
      ['far\x1b', 'I8', [2, 2], Int8Array.of(1, 1, 3, 1)],
      ['lost', 'F32', [1], floats(Infinity)],
      ['turned', 'F32', [2, 1], floats(1, 2)],
      ['complex', 'C64', [1], floats(1, 3)],
      ['fc.weight', 'F8_E4M3', [1, 2], Uint8Array.of(0x40, 0x48)],
      ['fc.weight_scale', 'F32', [], floats(0.5)],
    ]),
    'x.csv': 'id,u,v\np,1,2\nq,3,4\n',
    'y.jsonl': '{"id":"p","vector":[1,2]}\n{"id":"r","vector":[3,4]}\n',
  });

  it('lists the worst first, with status 1', async () => {
    const { status, stdout } = await finished(folder, 'compare a b --rtol 0.125 --json');
    const { same, tensors } = JSON.parse(stdout);
    assert.deepEqual([status, same], [1, false]);
    assert.deepEqual(
      tensors.map(({ name, status }) => `${name} ${status}`),
      [
        'turned shapes-differ',
        'gone only-in-a',
        'complex bytes-differ',
        'lost differs',
        'far\x1b differs',
        'near close',
        'same equal',
        'fc.weight equal',
      ],
    );
    const { relativeError, largestError, differing, first } = tensors[4];
    assert.deepEqual([relativeError, largestError, differing, first], [1, 2, 1, { index: [1, 0], a: 1, b: 3 }]);
  });

  it('has status 0 within the tolerance', async () => {
    const text = await succeeds(folder, 'compare a b --atol 2 --tensor {far*,near,same}');
    assert.match(
      text,
      /\nfar\\u001b +float32 \/ int8 .*\nnear .*\n\na and b match.*\n3 tensors: 2 within tolerance, 1 equal/,
    );
  });

  it('compares the vectors of two formats, and their ids', async () => {
    const { status, stdout } = await start(folder, 'compare x.csv y.jsonl').ended;
    assert.equal(status, 1);
    assert.match(stdout, /1 tensor: 1 equal\nThe ids differ, first in row 1: "q" \/ "r"/);
  });

  it("gives --dtype and --id to the text, and not to NumPy's file", async () => {
    const others = folderWith({ 'a.npz': await saved(tensor([[1, 2]]), { format: 'npz' }), 'b.csv': 'k,u,v\n7,1,2\n' });
    assert.match(await succeeds(others, 'compare a.npz b.csv --dtype f16 --id k'), /match/);
    await fails(others, 'compare a.npz a.npz --dtype f16', /--dtype does nothing/, 2);
  });

  it('refuses a flag that neither format has a use for', () =>
    fails(folder, 'compare a y.jsonl --header', /--header does nothing for safetensors or jsonl/, 2));

  it('has status 2 for trouble', () => fails(folder, 'compare a missing', /missing: there is no such file/, 2));

  it('has status 2 if the report cannot be written', { skip: process.platform !== 'linux' }, () =>
    fails(folder, 'compare a b', /cannot write to standard output/, 2, [
      'sh',
      '-c',
      'exec "$@" >/dev/full',
      'sh',
      ...COMMAND,
    ]),
  );
});

describe('compare FILE', { concurrency: 2 }, () => {
  const random = seeded(3);
  const noise = (count: number) => floats(...times(count, () => random.integer(-999, 999) / 997));
  const model = build([
    ['w', 'F32', [3, 64], noise(192)],
    ['ragged', 'F32', [2, 5], noise(10)],
    ['bias', 'F32', [2], floats(1e5, 1e-9)],
    ['ids', 'I32', [1], Int32Array.of(1)],
  ]);

  it('foretells what convert writes, and what compare then finds', async () => {
    const folder = folderWith({ in: model });
    const [{ formats, tensors }, { total }] = await Promise.all([
      reportOf(folder, 'compare in --to F16,q4_0 --to int4:32 --html page'),
      reportOf(folder, 'convert in out --to q4_0'),
    ]);
    assert.deepEqual(
      formats.map(({ format, byteLength, converted, overflowed }) => [format, byteLength, converted, overflowed]),
      [
        ['float16', 204 * 2 + 4, 3, 1],
        ['q4_0', 6 * 18 + 52, 1, undefined],
        ['int4:32', 6 * 20 + 2 * 7 + 12, 2, undefined],
      ],
    );
    assert.deepEqual(
      tensors.map(({ costs }) => costs[1].kept),
      [undefined, 'partial-block', 'vector', 'not-floating'],
    );
    assert.equal(total.bytesAfter, formats[1].byteLength);
    assertClose(total.relativeError, formats[1].relativeError);
    assertClose((await reportOf(folder, 'compare in out --atol 1')).total.relativeError, total.relativeError);
    assert.match(readFileSync(join(folder, 'page'), 'utf8'), /^<!doctype html>.*ragged.*<\/html>\n$/s);
  });

  it('starts with the summary, in percent', async () => {
    const text = await succeeds(folderWith({ in: model }), 'compare in --to f16 --keep w');
    assert.match(text, /^in: 4 tensors.*\n\nformat .*\nfloat16 +796 B +34\.5% +best +97\.1% +2 .* bias\n/);
    assert.match(text, /\nNote: 1 tensor kept: --keep/);
  });

  function assertUntouched(folder: string) {
    assert.deepEqual([readdirSync(folder).sort(), readFileSync(join(folder, 'page'), 'utf8')], [['in', 'page'], 'old']);
  }

  it('harms neither an old page nor the input', posix, async () => {
    const folder = folderWith({ in: model, page: 'old' });
    await fails(folder, 'compare in --html page', /page: exists already; --force/, 2);
    await fails(folder, 'compare in --html ./in --force', /is the input/, 2);
    const limited = ['sh', '-c', 'ulimit -f 1; exec "$@"', 'sh', ...COMMAND];
    await fails(folder, 'compare in --to f16 --html page --force', /page: cannot write/, 2, limited);
    assertUntouched(folder);
  });

  it('leaves no trace after Ctrl-C', posix, async () => {
    const folder = folderWith({ page: 'old' });
    writeSparse(join(folder, 'in'), { w: { dtype: 'F32', shape: [2 ** 31], data_offsets: [0, 2 ** 33] } }, 2 ** 33);
    const watcher = watch(folder);
    const { child, ended } = start(folder, 'compare in --html page --force');
    await Promise.race([once(watcher, 'change'), ended]);
    watcher.close();
    child.kill('SIGINT');
    assert.deepEqual(await ended, { status: null, signal: 'SIGINT', stdout: '', stderr: '' });
    assertUntouched(folder);
  });
});
