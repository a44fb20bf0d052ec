import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  closeSync,
  cpSync,
  futimesSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import fs from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, it } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { randn } from '../../src/index.js';
import { VectorIndex } from '../../src/search/index.js';
import { folder as serveFolder, startServer } from '../io/server.js';
import { SEED, seeded } from '../support/random.js';
import { linux, posix } from '../support/systems.js';
import { contentsOf, newPath, range, segmentsIn, sizesIn } from './support.js';

const FIXTURE = fileURLToPath(new URL('fixtures/index-v1', import.meta.url));
const add = (index: VectorIndex, count: number, first = 0) =>
  index.upsert(range(count, first), randn([count, index.dimensions], { seed: first }), { data: range(count, first) });

async function savedIndex(count: number, dimensions = 16) {
  const folder = newPath();
  const index = await VectorIndex.open(folder, { dimensions });
  await add(index, count);
  await index.save();
  return { folder, index };
}

async function savedContents(folder: string | URL) {
  const reader = await VectorIndex.open(folder, { readOnly: true });
  return contentsOf(reader).finally(() => reader.close());
}

const total = (sizes: Iterable<number>) => [...sizes].reduce((sum, size) => sum + size, 0);
const locksIn = (folder: string) => readdirSync(folder).filter((name) => name.endsWith('.lock'));

/** Windows without POSIX's way of deleting lists a removed file until its last reader has closed it. */
async function listsRemovedFiles() {
  if (process.platform !== 'win32') return false;
  const folder = newPath();
  await fs.mkdir(folder);
  writeFileSync(join(folder, 'probe'), '');
  const reader = await fs.open(join(folder, 'probe'));
  await fs.unlink(join(folder, 'probe'));
  return fs
    .readdir(folder)
    .then(({ length }) => length > 0)
    .finally(() => reader.close());
}

describe('saving', () => {
  it('writes only what changed, in few segments, and gives back the room of deleted rows', async () => {
    const { folder, index } = await savedIndex(8000, 64);
    const full = sizesIn(folder);
    await index.upsert([5], randn([1, 64], { seed: 9 }));
    await index.save();
    assert.ok(total([...sizesIn(folder)].map(([name, size]) => (full.has(name) ? 0 : size))) < 1500);

    for (const first of range(40, 8000)) await add(index, 1, first).then(() => index.save());
    assert.ok(segmentsIn(folder).length <= 8);
    await index.delete(range(6000));
    await index.close();
    assert.ok(total(sizesIn(folder).values()) < 0.3 * total(full.values()));
    assert.equal((await savedContents(folder)).size, 2040);
  });

  it('leaves nothing of a deleted row when it compacts', async () => {
    const { folder, index } = await savedIndex(100);
    await index.upsert([...range(99), 'x'], randn([100, 16], { seed: 1 }), { data: [...range(99), 'a secret'] });
    await index.save();
    const isThere = () => segmentsIn(folder).some((name) => readFileSync(join(folder, name)).includes('a secret'));
    await index.delete(['x']);
    await index.save();
    assert.ok(isThere());
    await index.save({ compact: true });
    assert.ok(!isThere());
    await index.close();
  });

  it('counts what a large upsert wrote only once it is saved, and removes nothing but its own', async () => {
    const { folder, index } = await savedIndex(10, 1024);
    const others = ['notes.txt', 'segment-1.safetensors', 'model.safetensors.0123abcd.partial', 'writer.lock'];
    for (const name of others) writeFileSync(join(folder, name), '');
    const before = readdirSync(folder).length;
    await add(index, 4096, 10);
    assert.equal(readdirSync(folder).length, before + 1);
    const { vector } = (await index.get(4000))!;
    assert.equal((await index.search(vector))[0].data, 4000);

    // It is as a killed writer leaves it.
    const copy = newPath();
    cpSync(folder, copy, { recursive: true });
    await index.close({ save: false });
    await (await VectorIndex.open(copy)).close();
    for (const each of [folder, copy]) {
      assert.equal(readdirSync(each).length, before - 1);
      assert.ok(others.every((name) => sizesIn(each).has(name)));
      assert.equal((await savedContents(each)).size, 10);
    }
  });

  it(
    'loses nothing if the disk fails at any step, and syncs each file and the folder around its renaming',
    posix,
    async (t) => {
      const handle = await fs.open(FIXTURE);
      const handles = Object.getPrototypeOf(handle);
      await handle.close();
      const { folder, index } = await savedIndex(50);
      let [steps, left] = [[] as string[], Infinity];
      for (const [owner, name] of [
        [handles, 'write'],
        [handles, 'sync'],
        [fs, 'rename'],
      ]) {
        const real = owner[name];
        t.mock.method(owner, name, function (this: unknown, ...args: unknown[]) {
          if (steps.at(-1) !== name || name !== 'write') steps.push(name);
          return left-- > 0
            ? real.apply(this, args)
            : Promise.reject(Object.assign(new Error('no space left'), { code: 'ENOSPC' }));
        });
      }
      const old = await contentsOf(index);
      await add(index, 5, 48);
      const expected = await contentsOf(index);
      let failures = 0;
      for (; ; failures++) {
        [steps, left] = [[], failures];
        const error = await index.close().catch((error) => error);
        left = Infinity;
        if (!error) break;
        assert.equal(error.code, 'IO_ERROR');
        assert.deepEqual(await contentsOf(index), expected);
        const saved = await savedContents(folder);
        assert.deepEqual(saved, saved.size === old.size ? old : expected);
      }
      assert.ok(failures > 12);
      assert.equal(steps.join(' '), Array(3).fill('write sync rename sync').join(' '));
      assert.deepEqual(await savedContents(folder), expected);
      assert.equal(readdirSync(folder).length, 4);
    },
  );
});

describe('one writer, and readers', () => {
  it('opens at once after a kill, with the last save, and a reader keeps up until then', linux, async () => {
    const [folder, random] = [newPath(), seeded(SEED)];
    async function check(index: VectorIndex, least: number) {
      const last = (await index.get('last'))!.data as number;
      const idsOf = (number: number) =>
        (number > last - 2 ? range(300) : range(100, 200)).map((at) => `${number}/${at}`);
      assert.ok(last >= least);
      assert.deepEqual(new Set(index.ids()), new Set(['last', ...range(last, 1).flatMap(idsOf)]));
    }
    for (let round = 0; round < 4; round++) {
      const child = spawn(process.execPath, [fileURLToPath(new URL('writer.js', import.meta.url)), folder], {
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      const [lines, ended] = [createInterface(child.stdout), once(child, 'close')];
      let saved = 0;
      lines.on('line', (line) => (saved = Number(line)));
      try {
        await Promise.race([once(lines, 'line'), ended]);
        await assert.rejects(VectorIndex.open(folder), {
          code: 'INDEX_LOCKED',
          message: new RegExp(`process ${child.pid};`),
        });
        const reader = await VectorIndex.open(folder, { readOnly: true });
        for (let refreshes = 0; refreshes < 3; refreshes++) {
          const least = saved;
          await reader.refresh();
          await check(reader, least);
        }
        await reader.close();
        await setTimeout(random.integer(0, 30));
      } finally {
        child.kill('SIGKILL');
      }
      assert.deepEqual(await ended, [null, 'SIGKILL']);
      // If it waited for the claim to fall silent, it would be refused.
      const claim = openSync(join(folder, locksIn(folder)[0]), 'r+');
      const beat = setInterval(() => futimesSync(claim, new Date(), new Date()), 20);
      futimesSync(claim, new Date(), new Date());
      const index = await VectorIndex.open(folder).finally(() => (clearInterval(beat), closeSync(claim)));
      await check(index, saved);
      await index.close();
      assert.deepEqual(
        readdirSync(folder).filter((name) => /\.(partial|lock)$/.test(name)),
        [],
      );
    }
  });

  it('lets exactly one of several in', async () => {
    const folder = newPath();
    const outcomes = await Promise.allSettled(range(5).map(() => VectorIndex.open(folder, { dimensions: 2 })));
    const codes = outcomes.map((each) => (each.status === 'rejected' ? each.reason.code : 'open'));
    assert.deepEqual(codes.sort(), [...Array(4).fill('INDEX_LOCKED'), 'open']);
    for (const each of outcomes) if (each.status === 'fulfilled') await each.value.close();
  });

  it("goes by the heartbeat of another machine's writer, which can then no longer save", async () => {
    const { folder, index } = await savedIndex(3);
    const [own] = locksIn(folder);
    const foreign = join(folder, own.replace(/^writer-\w+/, 'writer-00000000'));
    await fs.rename(join(folder, own), foreign);
    const beat = setInterval(() => utimesSync(foreign, new Date(), new Date()), 20);
    await assert.rejects(VectorIndex.open(folder), /another machine/).finally(() => clearInterval(beat));

    utimesSync(foreign, 1, 1);
    const next = await VectorIndex.open(folder);
    await add(index, 1, 3);
    await assert.rejects(index.close(), { code: 'INDEX_LOCKED' });
    await index.close({ save: false });
    await next.close();
    assert.equal((await savedContents(folder)).size, 3);
  });

  it('lets readers outlive the files that a writer compacts away, even as they open', async () => {
    const { folder, index } = await savedIndex(8000, 64);
    await add(index, 3, 8000).then(() => index.save());
    const early = await VectorIndex.open(folder, { readOnly: true });
    const [before, names] = [await contentsOf(early), segmentsIn(folder)];
    await index.delete(range(4000, 4001));

    // The writer saves between the reader's reading the manifest and its opening the first segment.
    const { stat } = fs;
    fs.stat = (async (path: string) => {
      if (path.includes('segment-')) await ((fs.stat = stat), index.close());
      return stat(path);
    }) as typeof stat;
    const late = await VectorIndex.open(folder, { readOnly: true }).finally(() => (fs.stat = stat));
    const listed = () => segmentsIn(folder).filter((name) => names.includes(name));
    // Where they are still listed, they go as soon as the early reader lets go, with no writer left to remove them.
    if (!(await listsRemovedFiles())) assert.deepEqual(listed(), []);
    assert.ok(!names.some((name) => readFileSync(join(folder, 'manifest.json'), 'utf8').includes(name)));
    assert.deepEqual(await contentsOf(early), before);
    await early.refresh();
    assert.deepEqual([early.size, late.size, listed()], [4003, 4003, []]);
    await Promise.all([early.close(), late.close()]);
  });

  it('keeps no file open that it has no more use for', linux, async () => {
    const count = () => readdirSync('/proc/self/fd').length;
    const before = count();
    const { index } = await savedIndex(8000, 64);
    await index.delete(range(2000));
    await Promise.all([index.search(randn([64], { seed: 1 }), { filter: () => false }), index.save()]);
    await index.save();
    assert.equal(count(), before + 1);
    await index.close();
    assert.equal(count(), before);
  });
});

describe('damage', () => {
  it('names the file, wherever a bit has changed', async () => {
    const [{ folder, index }, random] = [await savedIndex(8000, 64), seeded(SEED)];
    await index.delete([1, 2]);
    await index.close();
    for (const name of readdirSync(folder).filter((each) => each.endsWith('.safetensors'))) {
      const [path, expected] = [
        join(folder, name),
        { code: 'INVALID_FILE', message: new RegExp(`${name}: is damaged`) },
      ];
      const bytes = readFileSync(path);
      for (const at of [2, 30, bytes.length - 1, ...range(5).map(() => random.integer(0, bytes.length - 1))]) {
        writeFileSync(path, bytes.with(at, bytes[at] ^ (1 << random.integer(0, 7))));
        await assert.rejects(VectorIndex.open(folder), expected);
      }
      writeFileSync(path, bytes.subarray(0, -1));
      await assert.rejects(VectorIndex.open(folder), expected);
      rmSync(path);
      await assert.rejects(VectorIndex.open(folder), { code: 'FILE_NOT_FOUND', message: new RegExp(name) });
      writeFileSync(path, bytes);
    }
    assert.equal((await savedContents(folder)).size, 7998);
  });

  it('refuses a manifest that is not right, or is gone, and removes no segment', async () => {
    const folder = newPath();
    cpSync(FIXTURE, folder, { recursive: true });
    const path = join(folder, 'manifest.json');
    const text = readFileSync(path, 'utf8');
    for (const [from, to, code, message] of [
      [/"version": ?1/, '"version":2', 'UNSUPPORTED_FORMAT', /upgrade/],
      ['demitensor.index', 'a web app', 'UNSUPPORTED_FORMAT', /not the manifest of an index/],
      ['"segment-', '"../segment-', 'INVALID_FILE', /a name of the index's own/],
      ['"deleted"', '"delated"', 'INVALID_FILE', /is damaged/],
      ['"metric"', '"metrix"', 'INVALID_FILE', /unknown field/],
      [/"dimensions": ?4/, '"dimensions":5', 'INVALID_FILE', /as the manifest has it/],
      [/.\s*$/, '', 'INVALID_FILE', /not valid JSON/],
    ] as const) {
      writeFileSync(path, text.replace(from, to));
      await assert.rejects(VectorIndex.open(folder), { code, message });
    }
    rmSync(path);
    await assert.rejects(VectorIndex.open(folder, { dimensions: 4 }), /has lost its manifest/);
    assert.deepEqual(segmentsIn(folder), segmentsIn(FIXTURE));
  });
});

describe('version 1 of the layout, which fixtures/make.py wrote', () => {
  async function check(index: VectorIndex) {
    assert.deepEqual([index.size, index.dtype, index.model], [41, 'int8', 'a model']);
    assert.deepEqual(await index.search([1, 0, 0, 1], { k: 3 }), [
      { id: 'naïve', score: 1000.5, data: { tags: ['a', 'b'] } },
      { id: 39, score: 40, data: undefined },
      { id: 38, score: 39, data: 38 },
    ]);
    assert.deepEqual(
      range(41).filter((id) => !index.has(id)),
      [7, 40],
    );
    assert.deepEqual((await index.get('7'))!.vector.toArray(), [0.25, 2, 3, 4]);
  }

  it('opens from a folder', async () => check(await VectorIndex.open(FIXTURE, { readOnly: true })));

  it('opens from a URL, read-only, and then asks the server nothing', async () => {
    const { serve, requests } = await startServer();
    const files = Object.fromEntries(
      readdirSync(FIXTURE).map((name) => [`my/${name}`, readFileSync(join(FIXTURE, name))]),
    );
    for (const path of ['/my?token=1', '/my/?token=1']) {
      const progress: { done: number; total: number }[] = [];
      const index = await VectorIndex.open(serve(serveFolder(files), path), {
        onProgress: (each) => progress.push(each),
      });
      await check(index);
      assert.deepEqual(
        requests.map(({ url }) => url).sort(),
        Object.keys(files)
          .map((name) => `/${name}?token=1`)
          .sort(),
      );
      assert.equal(progress.at(-1)!.done, progress[0].total);
      await assert.rejects(index.delete([1]), { code: 'READ_ONLY' });
    }
  });
});
