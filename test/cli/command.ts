import assert from 'node:assert/strict';
import { fork, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { after } from 'node:test';
import { fileURLToPath } from 'node:url';

export const COMMAND = [process.execPath, fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))];

/** The command, with a script that runs before it. */
export const commandAfter = (script: string) => [COMMAND[0], '--import', `data:text/javascript,${script}`, COMMAND[1]];

/** Starts the built command in a process of its own. Arguments are separated by spaces. */
export function start(folder: string, line: string, command = COMMAND) {
  const child = spawn(command[0], [...command.slice(1), ...line.split(' ')], { cwd: folder });
  const output = [child.stdout, child.stderr].map((stream) => text(stream).catch(() => ''));
  const ended = Promise.all([once(child, 'close'), ...output]);
  return { child, ended: ended.then(([[status, signal], stdout, stderr]) => ({ status, signal, stdout, stderr })) };
}

interface Outcome {
  status: number;
  stdout: string;
  stderr: string;
}

let resident: ChildProcess | undefined;
let turn: Promise<unknown> = Promise.resolve();
after(() => resident?.kill());

/** Runs the built command in a process that the whole test file shares, since a start costs more than most runs do. */
export function finished(folder: string, line: string | string[]) {
  const ask = (resolve: (outcome: Outcome) => void, reject: (error: Error) => void) => {
    resident ??= fork(new URL('resident.js', import.meta.url), [COMMAND[1]], { execArgv: [] });
    resident.removeAllListeners('exit').once('exit', (status, signal) => {
      resident = undefined;
      reject(new Error(`"${line}" ended its process, with ${signal ?? status}`));
    });
    resident.once('message', resolve).send({ folder, args: Array.isArray(line) ? line : line.split(' ') });
  };
  const outcome = turn.then(() => new Promise(ask));
  turn = outcome.catch(() => {});
  return outcome;
}

export async function succeeds(folder: string, line: string | string[]) {
  const { status, stdout, stderr } = await finished(folder, line);
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  return stdout;
}

export const reportOf = async (folder: string, line: string) => JSON.parse(await succeeds(folder, `${line} --json`));

/** Expects one line on stderr and nothing on stdout. */
export async function fails(folder: string, line: string, message: RegExp, expectedStatus = 1, command?: string[]) {
  const { status, stdout, stderr } = await (command ? start(folder, line, command).ended : finished(folder, line));
  assert.match(stderr, /^demitensor: [^\p{Cc}]*\n$/u);
  assert.match(stderr, message);
  assert.deepEqual({ status, stdout }, { status: expectedStatus, stdout: '' });
}

export function assertClose(actual: number, expected: number) {
  assert.ok(Math.abs(actual - expected) <= 1e-9 * Math.abs(expected), `${actual} is not ${expected}`);
}
