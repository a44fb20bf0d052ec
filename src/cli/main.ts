#!/usr/bin/env node
import { CommanderError } from 'commander';
import { setAudience } from '../core/audience.js';
import { DemitensorError } from '../core/errors.js';
import { printable } from '../io/messages.js';
import { COMMAND_USERS } from './audience.js';
import { createProgram } from './program.js';
import { watchStandardStreams } from './standard-streams.js';

const FAILURE = 1;
const MISUSE = 2;
/** As for `diff`, status 1 of `compare` means that the files differ. */
const TROUBLE = 2;

let failure = FAILURE;
let failed = false;

function fail(message: string): void {
  if (failed) return;
  failed = true;
  process.stderr.write(`demitensor: ${printable(message)}\n`);
  process.exitCode = failure;
  // A command that goes on after its output has failed may yet set a status of its own.
  process.once('exit', () => (process.exitCode = failure));
}

watchStandardStreams(fail);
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
