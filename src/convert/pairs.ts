/** Opens the two inputs of a call, which share its options for reading. */
import { option } from '../core/audience.js';
import { pathOrUrlOf } from '../io/bytes/disk.js';
import type { Source } from '../io/bytes/source.js';
import { idleOption, READABLE } from '../io/choosing.js';
import { fileError } from '../io/messages.js';
import { checkOptions, namesOf, READER_OPTIONS, type ReaderOptions } from '../io/options.js';
import type { OpenContents } from '../io/reading.js';
import { openInput, promisesFormat, type Input, type InputOptions } from './input.js';

const isTelling = (source: Source): boolean => promisesFormat(pathOrUrlOf(source) ?? '');

const withoutEmpty = (flags: ReaderOptions): ReaderOptions =>
  Object.fromEntries(Object.entries(flags).filter(([, value]) => value !== ''));

function checkUsed(command: string, files: readonly OpenContents[], flags: ReaderOptions): void {
  // NumPy's files take these two, but only some have a use for them.
  const unmet = [
    !files.some(({ tensors }) => tensors.some(({ dtype }) => dtype === flags.dtype)) && 'dtype',
    !files.some(({ ids }) => ids) && 'id',
  ];
  const taken = files
    .flatMap(({ format }) => READABLE.find(({ name }) => name === format)?.readerOptions ?? [])
    .filter((name) => !unmet.includes(name));
  const idle = idleOption(checkOptions(command, READER_OPTIONS, flags), taken);
  if (!idle) return;
  const formats = [...new Set(files.map(({ format }) => format))].join(' or ');
  const names = files.map(({ name }) => name).join(' and ');
  throw fileError('INVALID_ARGUMENT', names, `${option(idle)} does nothing for ${formats}`);
}

/** Each input takes the options that it has a use for. The second's own replace the shared ones, or undo them if empty. */
export async function openPair(
  operation: string,
  sources: readonly [Source, Source],
  options: InputOptions,
  secondOptions: ReaderOptions = {},
): Promise<[Input, Input]> {
  const files: Input[] = [];
  const open = async (source: Source, own: InputOptions, columnOrder?: readonly string[]): Promise<void> => {
    // If only one name is silent on its format, the format is for that one.
    const format = isTelling(source) && !sources.every(isTelling) ? undefined : own.format;
    files.push(
      await openInput(operation, source, { ...own, format }, { shared: namesOf(READER_OPTIONS), columnOrder }),
    );
  };
  try {
    await open(sources[0], options);
    // A revision is the first one's.
    const second = { ...withoutEmpty({ ...options, ...secondOptions }), revision: undefined };
    await open(sources[1], second, files[0].columnNames);
    checkUsed(operation, files, options);
    checkUsed(operation, [files[1]], withoutEmpty(secondOptions));
    return [files[0], files[1]];
  } catch (error) {
    await closeAll(files);
    throw error;
  }
}

export async function closeAll(files: readonly OpenContents[]): Promise<void> {
  await Promise.all(files.map((file) => file.close()));
}

/** What the user should know of how the files were read. */
export function readingNotes(files: readonly OpenContents[]): string[] {
  return [
    ...new Set(
      files.flatMap(({ name, notes = [] }) =>
        notes.map((note) => (note.startsWith(`${name}: `) ? note : `${name}: ${note}`)),
      ),
    ),
  ];
}
