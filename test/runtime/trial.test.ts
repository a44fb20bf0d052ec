/** The child process in which macOS tries native code first. Here the platform is only said to be unproven. */
import assert from 'node:assert/strict';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { it } from 'node:test';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { presentPlatform } from '../../src/backends/native/platforms.js';
import { runtimeInfo } from '../../src/index.js';
import { run } from '../support/script.js';

const root = fileURLToPath(new URL('../..', import.meta.url));

it('runs native code only after a pass, which it remembers', { skip: runtimeInfo().whyNotNative }, (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'demitensor-'));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const name of ['dist', 'package.json']) cpSync(join(root, name), join(folder, name), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'), 'junction');
  const record = `name: "${presentPlatform().name}",`;
  const path = join(folder, 'dist/chunks/native/index.js');
  writeFileSync(path, readFileSync(path, 'utf8').replace(record, `${record} isUnproven: true,`));
  const why = (cache: string, before = '') =>
    run(
      `${before}; print((await import('${pathToFileURL(join(folder, 'dist/index.js'))}')).runtimeInfo().whyNotNative ?? null)`,
      [],
      {
        DEMITENSOR_CACHE: cache,
      },
    );
  const [cache, trial] = [join(folder, 'cache'), join(folder, 'dist/cli/native-trial.js')];

  assert.equal(why(cache), null);
  assert.match(why(cache, "process.versions.electron = '40'"), /Electron/);
  writeFileSync(trial, "process.kill(process.pid, 'SIGKILL')");
  assert.match(why('off'), /failed its self-test in a child process/);
  if (process.platform !== 'win32') assert.equal(why(cache), null);
  rmSync(trial);
  assert.match(why(cache), /not in this bundle/);
});
