/** Help, and command lines that are refused before any file is opened. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { COMMAND_USERS } from '../../src/cli/audience.js';
import { createProgram } from '../../src/cli/program.js';
import { setAudience } from '../../src/core/audience.js';

setAudience(COMMAND_USERS);

async function outputOf(line: string) {
  const program = createProgram();
  let text = '';
  const write = (part: string) => void (text += part);
  for (const command of program.commands) command.configureOutput({ writeOut: write, writeErr: write });
  await assert.rejects(program.parseAsync(line.split(' '), { from: 'user' }), { name: 'CommanderError' });
  return text;
}

it('every command has --json, and examples that use only its flags', async () => {
  for (const command of createProgram().commands) {
    const [, examples] = (await outputOf(`${command.name()} --help`)).split('\nExamples:\n');
    assert.ok(examples.includes(`demitensor ${command.name()} `));
    const flags = command.options.flatMap(({ long, short }) => [long, short]);
    const own = examples.replace(/mpiexec .*?(?=demitensor)/g, '');
    for (const flag of ['--json', ...(own.match(/(?<= )--?[a-z][a-z-]*/g) ?? [])])
      assert.ok(flags.includes(flag), flag);
  }
});

it('no kernel is loaded before a command runs', async () => {
  const [main, absWorkingDir] = ['src/cli/main.ts', fileURLToPath(new URL('../..', import.meta.url))];
  const settings = { bundle: true, write: false, metafile: true, format: 'esm', packages: 'external' } as const;
  const { inputs } = (await build({ entryPoints: [main], absWorkingDir, ...settings })).metafile;
  const loaded = new Set([main]);
  for (const file of loaded) {
    for (const { kind, path } of inputs[file]?.imports ?? []) if (kind === 'import-statement') loaded.add(path);
  }
  assert.ok(loaded.has('src/cli/searching/command.ts'));
  assert.deepEqual(
    [...loaded].filter((path) =>
      /^src\/(kernels\/|tensor\/|reports\/(?!planning\/(spellings|target-list|mixtures|llama)))/.test(path),
    ),
    [],
  );
});

it('compare and search refuse flags that would do nothing, or mean nothing', async () => {
  const cases: [string, RegExp][] = [
    ['compare a --atol 0', /--atol does nothing without a second file/],
    ['compare a b --html x', /--html does nothing with two files/],
    ['compare a b --rtol 1%', /a number from 0 up/],
    ['compare - -', /only one input/],
    ['compare a --to f16,fp8', /'fp8' is at fault. It could mean/],
    ['compare a --to q4_0:64', /q4_0 has no choice of scales/],
    ['compare a --to int4:', /int4:row, or a block size/],
    ['search a', /needs QUERIES, or --recall/],
    ['search a b --sample 5', /--sample does nothing without --recall/],
    ['search a b -k 0', /from 1 up/],
    ['search a --recall --metric hamming', /a metric for floats/],
    ['search a --recall --shortlist 9', /at least -k, which is 10/],
  ];
  for (const [line, message] of cases) assert.match(await outputOf(line), message);
});

it('train refuses flags that would do nothing, or mean nothing', async () => {
  const cases: [string, RegExp][] = [
    ['--resume', /--resume does nothing without --out/],
    ['--out a --resume --force', /--force does nothing with --resume/],
    ['--gradient-dtype bf16', /--gradient-dtype does nothing without --mpi/],
    ['--keep a', /--keep does nothing without --fake-quantize/],
    ['--label 1', /--label does nothing without --train or --test/],
    ['--train - --test -', /only one input/],
    ['--train - --mpi', /cannot be standard input/],
    ['--dtype int8', /Use one of float32, bfloat16, float16/],
    ['--train a --sample-shape 28x0', /from 1 up/],
  ];
  for (const [flags, message] of cases) assert.match(await outputOf(`train net solver ${flags}`), message);
});
