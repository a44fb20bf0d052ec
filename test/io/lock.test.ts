/** test/search/files.test.ts has the writers that compete. This also runs under qemu, where a process sees itself otherwise. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { it } from 'node:test';
import { lockFolder } from '../../src/io/bytes/lock.js';
import { folderWith } from './files.js';

it('a claim has the start time that another process finds', { skip: process.platform !== 'linux' }, async () => {
  const folder = folderWith();
  const lock = await lockFolder(folder);
  const [, , , pid, start] = readdirSync(folder)[0].split('-');
  await lock.release();
  const status = execFileSync('cat', [`/proc/${pid}/stat`], { encoding: 'latin1' });
  // It is the 22nd field, and the second is a name in brackets.
  assert.equal(start, status.split(') ').at(-1)!.split(' ')[22 - 3]);
});
