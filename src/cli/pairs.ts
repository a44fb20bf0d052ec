/** Opens the two inputs of a command, which share its flags for reading. */
import { option } from '../core/audience.js';
import { idleOption, READABLE } from '../io/choosing.js';
import { fileError } from '../io/messages.js';
import { checkOptions, namesOf, READER_OPTIONS, type ReaderOptions } from '../io/options.js';
import type { OpenContents } from '../io/reading.js';
import { openInput } from './input.js';

const promisesFormat = (name: string): boolean => READABLE.some(({ extension }) => extension?.test(name));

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

/** Each input takes the flags that it has a use for. The second's own replace the shared ones, or undo them if empty. */
export async function withPair<T>(
  command: string,
  names: readonly [string, string],
  [flags, secondFlags = {}]: readonly [ReaderOptions, ReaderOptions?],
  task: (first: OpenContents, second: OpenContents) => Promise<T>,
): Promise<T> {
  const open = (name: string, own: ReaderOptions, columnOrder?: readonly string[]): Promise<OpenContents> => {
    // If only one name is silent on its format, --format is for that one.
    const format = promisesFormat(name) && !names.every(promisesFormat) ? undefined : own.format;
    return openInput(command, name, { ...own, format }, { shared: namesOf(READER_OPTIONS), columnOrder });
  };
  const first = await open(names[0], flags);
  try {
    const second = await open(names[1], withoutEmpty({ ...flags, ...secondFlags }), first.columnNames);
    try {
      checkUsed(command, [first, second], flags);
      checkUsed(command, [second], withoutEmpty(secondFlags));
      return await task(first, second);
    } finally {
      await second.close();
    }
  } finally {
    await first.close();
  }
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
