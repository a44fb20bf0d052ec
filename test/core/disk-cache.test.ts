import assert from 'node:assert/strict';
import {
  chmodSync,
  copyFileSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, it, type TestContext } from 'node:test';
import { runtimeInfo } from '../../src/index.js';
import { run } from '../support/script.js';
import { posix, WINDOWS } from '../support/systems.js';

const WORK = 'print(d.tensor([1, 2]).mul(3).sum().item())';

/** A folder that one run has filled, and a way to run again that says which files that run left as they were. */
function filled(t: TestContext) {
  const root = mkdtempSync(join(tmpdir(), 'demitensor-'));
  t.after(() => rmSync(root, { recursive: true }));
  const folder = WINDOWS ? join(root, 'demitensor', 'kernels') : root;
  const settings = WINDOWS ? { LOCALAPPDATA: root } : { DEMITENSOR_CACHE: root };
  const work = () => assert.equal(run(WORK, [], settings), 9);
  work();
  const paths = readdirSync(folder).map((name) => join(folder, name));
  assert.ok(paths.length >= 2);
  const kept = () => {
    paths.forEach((path) => utimesSync(path, 0, 0));
    work();
    return paths.map((path) => statSync(path).mtimeMs === 0);
  };
  return { folder, paths, work, kept };
}

describe('the cache of kernels', { skip: runtimeInfo().backend === 'wasm' && 'only native code is cached' }, () => {
  it('serves the next process, from files that only the user can read', (t) => {
    const { paths, kept } = filled(t);
    assert.deepEqual(new Set(kept()), new Set([true]));
    if (!WINDOWS) assert.equal(statSync(paths[0]).mode & 0o777, 0o600);
  });

  it('replaces a file that is damaged, short, misnamed or writable by others', (t) => {
    const { paths, kept } = filled(t);
    const good = readFileSync(paths[0]);
    for (const spoil of [
      () => writeFileSync(paths[0], good.with(-2, good.at(-2) ^ 1)),
      () => writeFileSync(paths[0], good.subarray(0, 9)),
      () => copyFileSync(paths[1], paths[0]),
      ...(WINDOWS ? [] : [() => chmodSync(paths[0], 0o666)]),
    ]) {
      spoil();
      assert.deepEqual(kept().slice(0, 2), [false, true]);
      assert.deepEqual(readFileSync(paths[0]), good);
    }
  });

  it('is not used where others could write, where it cannot be made, or when it is off', posix, (t) => {
    const { folder, paths } = filled(t);
    paths.forEach((path) => rmSync(path));
    assert.equal(run(WORK, [], { DEMITENSOR_CACHE: 'off', XDG_CACHE_HOME: folder }), 9);
    chmodSync(folder, 0o777);
    for (const path of [folder, join(process.execPath, 'below')])
      assert.equal(run(WORK, [], { DEMITENSOR_CACHE: path }), 9);
    assert.deepEqual(readdirSync(folder), []);
  });

  it('drops its older half when it is full, and no file of another kind', (t) => {
    const { folder, paths, work } = filled(t);
    paths.forEach((path) => rmSync(path));
    for (let at = 0; at < 4096; at++) writeFileSync(join(folder, `${String(at).padStart(64, '0')}.kernel`), '');
    writeFileSync(join(folder, 'notes.txt'), '');
    utimesSync(join(folder, 'notes.txt'), 0, 0);
    work();
    assert.equal(readdirSync(folder).length, 2048 + paths.length + 1);
    assert.ok(readdirSync(folder).includes('notes.txt'));
  });
});
