/** Runs the shell snippets of the README and the docs. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { COMMAND, finished } from '../cli/command.js';
import { run, temporaryFolder } from '../package/support.js';
import { writeFilesFor } from './files.js';
import { fillHubCache } from './hub.js';
import { whyNotRunInShell } from './needs.js';
import { pageSnippets } from './snippets.js';
import { posix } from '../support/systems.js';

// Idle threads spin, which on such small work only costs time.
process.env.DEMITENSOR_THREADS = '1';
await fillHubCache();

/** A shell reads every line, but only a pipeline gets a process of its own, which costs more than most runs do. */
async function runLine(folder: string, line: string): Promise<void> {
  const inShell = (command: string) =>
    run(folder, ['bash', '-o', 'pipefail', '-c', `demitensor() { ${command} "$@"; }; ${line.replace(/^npx /, '')}`]);
  if (/ [|<>] /.test(line)) return void inShell(COMMAND.map((word) => `'${word}'`).join(' '));
  const { status, stderr } = await finished(folder, inShell("printf '%s\\0'").split('\0').slice(0, -1));
  assert.equal(status, 0, stderr);
}

for (const { path, line, code } of pageSnippets().filter(({ language }) => language === 'sh')) {
  const folder = temporaryFolder();
  it(`${path}:${line}`, posix, async (test) => {
    await writeFilesFor(code, folder);
    for (const command of code.replaceAll('\\\n', '').match(/^ *[^\s#].*/gm) ?? [])
      await test.test(command, { skip: whyNotRunInShell(command) }, () => runLine(folder, command));
  });
}
