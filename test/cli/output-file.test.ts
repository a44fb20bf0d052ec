/** What `convert` does to the disk. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, readdirSync, readFileSync, statSync, watch, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { build, folderWith, shardedModel, SHARDS, takeApart, writeSparse } from '../io/files.js';
import { COMMAND, commandAfter, fails, start, succeeds } from './command.js';
import { posix } from '../support/systems.js';

const SMALL = build([['w', 'F32', [1], Float32Array.of(1)]]);

function largeInput(dtype: string, size: number, bytes: number, patches: [number, ArrayBufferView][] = []) {
  const folder = folderWith();
  writeSparse(join(folder, 'in'), { w: { dtype, shape: [size], data_offsets: [0, bytes] } }, bytes, patches);
  return folder;
}

function assertUntouched(folder: string) {
  assert.deepEqual([readdirSync(folder).sort(), readFileSync(join(folder, 'out'), 'utf8')], [['in', 'out'], 'old']);
}

/** Starts a long conversion, and waits until it has begun to write. */
async function underWay(folder: string, line: string) {
  const watcher = watch(folder);
  const run = start(folder, line);
  await Promise.race([once(watcher, 'change'), run.ended]);
  watcher.close();
  return run;
}

describe('the output of convert', { concurrency: 2 }, () => {
  it('replaces a file only with --force', async () => {
    const folder = folderWith({ in: SMALL, out: 'old' });
    await fails(folder, 'convert in out --to f16', /out: exists already; --force/);
    assertUntouched(folder);
    await succeeds(folder, 'convert in out --to f16 --force');
    assert.equal(takeApart(join(folder, 'out')).tensors.get('w')!.dtype, 'F16');
  });

  it('does not replace a file that appeared meanwhile', posix, async () => {
    // It appears as late as it can: when the output has been written, and is being synced.
    const rival = `import fs from 'node:fs/promises';
      const handle = await fs.open('in');
      Object.getPrototypeOf(handle).sync = () => fs.writeFile('out', 'old', { flag: 'wx' });
      await handle.close();`;
    const folder = folderWith({ in: SMALL });
    await fails(folder, 'convert in out --to f16', /exists already/, 1, commandAfter(encodeURIComponent(rival)));
    assertUntouched(folder);
  });

  it('may be the input with --force, but never one of its shards', async () => {
    const folder = folderWith({ in: SMALL });
    await fails(folder, 'convert in ./in --to f16', /is the input itself/);
    await succeeds(folder, 'convert in in --to f16 --force');
    assert.deepEqual([...takeApart(join(folder, 'in')).tensors.get('w')!.data], [0, 0x3c]);
    await fails(shardedModel(), `convert . ${SHARDS[0]} --force`, /part of the input/);
  });

  it('is not started for a damaged input', async () => {
    const folder = folderWith({ in: SMALL.subarray(0, -1), out: 'old' });
    await fails(folder, 'convert in out --to f16 --force', /in: tensor "w".*truncated/);
    assertUntouched(folder);
  });

  it('leaves no trace when a write fails', posix, async () => {
    const folder = largeInput('F32', 2 ** 22, 2 ** 24);
    writeFileSync(join(folder, 'out'), 'old');
    const limited = ['sh', '-c', 'ulimit -f 64; exec "$@"', 'sh', ...COMMAND];
    await fails(folder, 'convert in out --to f16 --force', /out: cannot write: file too large/, 1, limited);
    assertUntouched(folder);
  });

  it('fails when a file that takes its standard output fills', posix, async () => {
    const values = Float32Array.from({ length: 4000 }, (_, at) => at / 7);
    const folder = folderWith({ in: build([['w', 'F32', [40, 100], values]]) });
    const limited = ['sh', '-c', 'ulimit -f 8; exec "$@" > out', 'sh', ...COMMAND];
    for (const line of ['convert in - --out-format csv', 'inspect in --rows 0:40 --json', 'inspect in --rows 0:40']) {
      await fails(folder, line, /standard output.*too large/, 1, limited);
    }
  });

  it('is synced before it is named, and its folder afterwards', posix, async () => {
    const spy = `import fs from 'node:fs/promises';
      const handle = await fs.open('in'), { sync } = handle, { rename } = fs;
      Object.getPrototypeOf(handle).sync = async function () {
        console.error((await this.stat()).isDirectory() ? 'folder' : 'file');
        return sync.call(this);
      };
      fs.rename = (...paths) => (console.error('rename'), rename(...paths));
      await handle.close();`;
    const { stderr } = await start(folderWith({ in: SMALL }), 'convert in out', commandAfter(encodeURIComponent(spy)))
      .ended;
    assert.equal(stderr, 'file\nrename\nfolder\n');
  });

  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    it(`leaves no trace after ${signal}`, posix, async () => {
      const folder = largeInput('F32', 2 ** 31, 2 ** 33);
      writeFileSync(join(folder, 'out'), 'old');
      const { child, ended } = await underWay(folder, 'convert in out --to f4 --force');
      child.kill(signal);
      assert.deepEqual(await ended, { status: null, signal, stdout: '', stderr: '' });
      assertUntouched(folder);
    });
  }

  it('streams a tensor into a pipe, in less memory than it takes', posix, async () => {
    const size = 2 ** 26 + 4;
    const folder = largeInput('F64', size, 8 * size, [[2 ** 29 - 16, Float64Array.of(0.5, 1, 1.5, 2, 3, -6)]]);
    execFileSync('mkfifo', [join(folder, 'pipe')]);
    const peak = 'process.on("exit", () => console.error(process.resourceUsage().maxRSS))';
    const { ended } = start(folder, 'convert in pipe --to f4', commandAfter(peak));
    let tail = Buffer.alloc(0);
    for await (const chunk of createReadStream(join(folder, 'pipe')))
      tail = Buffer.concat([tail, chunk.subarray(-4)]).subarray(-4);
    const { status, stderr } = await ended;
    assert.deepEqual([status, [...tail], statSync(join(folder, 'pipe')).isFIFO()], [0, [0, 0x21, 0x43, 0xf5], true]);
    assert.ok(Number(stderr) < 300_000, `${stderr} kB`);
  });
});
