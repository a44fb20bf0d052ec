/** What the commands' help and complaints share. */
import type { Command } from 'commander';
import { DemitensorError } from '../core/errors.js';

export const JSON_HELP = 'print the report as JSON';
export const GLOBS = 'In a GLOB, * matches anything, ? one character, and {a,b} either. Quote it.';
export const LIST_HELP = `A LIST has dtypes and schemes as "convert --help" names them. Integers and fp8
may end in :row for a scale to a row, or a block size: f16,e4m3:row,int4:32.`;

/** Runs the library's check of options, whose complaints are of the command line. */
export function orMisuse<T>(command: Command, check: () => T): T {
  try {
    return check();
  } catch (error) {
    if (error instanceof DemitensorError) command.error(error.message);
    throw error;
  }
}

/** Fails if any of the flags, which are named as their values are, was given. */
export function refuseFlags(command: Command, names: readonly string[], circumstance: string): void {
  const given = command.options.find(
    (option) => names.includes(option.attributeName()) && command.getOptionValue(option.attributeName()) !== undefined,
  );
  if (given) command.error(`${given.long} does nothing ${circumstance}`);
}
