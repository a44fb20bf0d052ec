#!/usr/bin/env node
import { CommanderError } from 'commander';
import { printable } from '../io/messages.js';
import { setAudience } from '../support/audience.js';
import { DemitensorError } from '../support/errors.js';
import { COMMAND_USERS } from './audience.js';
import { createProgram } from './program.js';

const FAILURE = 1;
const MISUSE = 2;
/** As for `diff`, status 1 of `compare` means that the files differ. */
const TROUBLE = 2;

let failure = FAILURE;

function fail(message: string): void {
  if (process.exitCode === failure) return;
  process.stderr.write(`demitensor: ${printable(message)}\n`);
  process.exitCode = failure;
}

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') fail(`cannot write to standard output: ${error.message}`);
});
process.stderr.on('error', () => {});

setAudience(COMMAND_USERS);
createProgram()
  .hook('preAction', (_program, command) => {
    if (command.name() === 'compare') failure = TROUBLE;
  })
  .parseAsync()
  .catch((error: unknown) => {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : MISUSE;
    else if (!(error instanceof DemitensorError)) {
      console.error(error);
      process.exitCode = failure;
    } else if ((error.cause as NodeJS.ErrnoException | undefined)?.code !== 'EPIPE') fail(error.message);
  });
