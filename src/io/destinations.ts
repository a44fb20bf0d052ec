/** What a command that reads one file and writes another settles of its output, before it reads. */
import type { Stats } from 'node:fs';
import { option } from '../core/audience.js';
import { diskFor, pathIn, pathOrUrlOf, WEB_ADDRESS } from './bytes/disk.js';
import type { Output } from './bytes/sink.js';
import type { Source } from './bytes/source.js';
import { fileError } from './messages.js';
import { checkOptions, namesOf, WRITER_OPTIONS, type FormatName, type WriterOptions } from './options.js';

/** `format` is the input's there, and so is each option in `ofInput`. */
export function writerOptionsOf(
  operation: string,
  options: Omit<WriterOptions, 'format'> & { readonly outFormat?: FormatName },
  ofInput: readonly string[] = [],
): WriterOptions {
  const all: WriterOptions = { ...options, format: options.outFormat };
  const names = namesOf(WRITER_OPTIONS).filter((name) => name === 'format' || !ofInput.includes(name));
  return checkOptions(operation, WRITER_OPTIONS, Object.fromEntries(names.map((name) => [name, all[name]])));
}

/**
 * Refuses to replace a file without `force`. Writing would too, but only after text had been parsed or a stream used up. Where
 * the output is the input, or may be one of its parts, it says so and leaves the choice to the caller.
 */
export async function checkFree(
  operation: string,
  input: Source,
  { name, renamed }: Output,
  force = false,
): Promise<'input' | 'part' | undefined> {
  if (!renamed) return undefined;
  const { fs } = diskFor(name);
  const statOf = async (path?: string): Promise<Stats | undefined> =>
    path === undefined ? undefined : fs.stat(path).catch(() => undefined);
  const path = WEB_ADDRESS.test(pathOrUrlOf(input) ?? '') ? undefined : pathIn(operation, input);
  const [read, written] = await Promise.all([statOf(path), statOf(name)]);
  if (!written?.isFile()) return undefined;
  if (read?.isDirectory()) return 'part';
  if (read?.ino === written.ino && read.dev === written.dev) return 'input';
  if (force) return undefined;
  throw fileError('FILE_EXISTS', name, `exists already; ${option('force', true)} replaces it`);
}
