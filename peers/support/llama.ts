/** Runs llama.cpp's programs. */
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { llama } from '../../scripts/setup.js';

/** What the program printed. `LLAMA_BIN` names the folder of another build. */
export function llamaTool(folder: string, name: string, args: string[]) {
  const program = join(process.env.LLAMA_BIN ?? join(llama(), 'bin'), `llama-${name}`);
  const { status, stdout, stderr, error } = spawnSync(program, args, { cwd: folder, encoding: 'utf8' });
  assert.equal(status, 0, error?.message ?? stderr.slice(-2000));
  return stdout + stderr;
}

/** The programs may exit before their logging thread has printed the last lines. They give the same each time. */
export function llamaPrints(expected: RegExp, folder: string, name: string, args: string[]) {
  for (let attempt = 1; ; attempt++) {
    const printed = llamaTool(folder, name, [...args, '--threads', '1', '--no-warmup']);
    const match = expected.exec(printed);
    if (match) return match[1];
    assert.ok(attempt < 50, printed);
  }
}
