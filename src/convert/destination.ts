/** Where a conversion's tensors go. */
import { option } from '../core/audience.js';
import { diskFor, onDisk } from '../io/bytes/disk.js';
import type { Output } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import { familyOf, formatToWrite } from '../io/choosing.js';
import { checkFree, writerOptionsOf } from '../io/destinations.js';
import type { OutgoingTensor, Writable } from '../io/format.js';
import { fileError } from '../io/messages.js';
import type { Metadata } from '../io/metadata.js';
import { namesOf, READER_OPTIONS, type WriterOptions } from '../io/options.js';
import { FORMATS, GGUF, SAFETENSORS } from '../io/registry.js';
import { writeFile, type Writing, type Written } from '../io/writing.js';
import type { Step } from '../reports/planning/plan.js';
import { promisesFormat, type Input } from './input.js';
import { checkScaled, type ConversionOptions } from './options.js';
import { isPartOf, notesOnOlderParts } from './replacing.js';

export interface Place {
  /** The family of the format that is written. */
  readonly format: string;
  /** For a place that holds only some targets: gives each step its defaults there, and leaves what must stay plain. */
  adapt?(steps: readonly Step[]): Step[];
  /** `file` is the input, with only the tensors that were chosen. */
  write(file: Input, tensors: readonly OutgoingTensor[], metadata: Metadata): Promise<Written>;
}

/** An option that readers have too is the output's only if its format takes it. */
export function outputOptionsOf(
  output: Output,
  options: ConversionOptions,
): { own: WriterOptions; shared: readonly string[] } {
  const { outFormat: format, vespaField } = options;
  const { writerOptions: shared = [] } = formatToWrite('convert', output.name, { format, vespaField });
  const ofInput = namesOf(READER_OPTIONS).filter((name) => !(shared as readonly string[]).includes(name));
  return { own: writerOptionsOf('convert', options, ofInput), shared };
}

/** A name that ends in a separator, or that of a folder. One that promises a format is a file's, whatever is there. */
async function isFolder({ name, renamed }: Output): Promise<boolean> {
  if (!renamed) return false;
  const { fs, paths } = diskFor(name);
  if (['/', paths.sep].includes(name.at(-1)!)) return true;
  return !promisesFormat(name) && (await fs.stat(name).catch(() => undefined))?.isDirectory() === true;
}

/** What can be known before the input is read. `checkOverlap` sees to an output that is a part of it. */
export async function checkPlace(input: Source, output: Output, options: ConversionOptions): Promise<void> {
  if (await isFolder(output)) return (await import('./checkpoint/folder.js')).checkFolder(output.name, options);
  checkScaled(options);
  if (!options.splitSize) await checkFree('convert', input, output, options.force);
}

/** For work that takes long before it writes. */
export async function checkWritable({ name, renamed }: Output, { force, splitSize }: ConversionOptions): Promise<void> {
  if (!renamed) return;
  const { fs, paths } = diskFor(name);
  const there = await fs.stat(name).catch(() => undefined);
  if (there?.isFile() && !force && !splitSize) throw fileError('FILE_EXISTS', name, 'exists already');
  if (!there) await onDisk('write', name, () => fs.access(paths.dirname(name), fs.constants.W_OK));
}

/** A single file may be converted in place, but a model would not survive the loss of one of its shards. */
async function checkOverlap(file: Input, { name, renamed }: Output, force = false): Promise<void> {
  if (!renamed || !(await isPartOf(file, name))) return;
  if (file.shards.length > 0) throw fileError('FILE_EXISTS', name, 'is a part of the input; choose another name');
  if (!force)
    throw fileError(
      'FILE_EXISTS',
      name,
      `is the input itself; ${option('force', true)} replaces it, and the original is lost`,
    );
}

/** Vectors that are named, or picked out of text, and that go where no column can, have been asked for alone. */
const extracts = ({ isText }: Input, { holds }: Writable, { field, vespaField }: ConversionOptions): boolean =>
  (isText || field !== undefined) && (vespaField !== undefined || !holds?.includes('columns'));

/** A file of rows has its metadata on the same terms as its columns. */
function requiredOf(input: Input, format: Writable, options: ConversionOptions): Writing['required'] {
  if (extracts(input, format, options)) return ['ids'];
  const hasRows = FORMATS.some(({ name, holds }) => name === input.format && holds?.includes('columns'));
  return hasRows ? ['ids', 'columns', 'metadata'] : ['ids', 'columns'];
}

export async function placeFor(input: Input, output: Output, options: ConversionOptions): Promise<Place> {
  const { own } = outputOptionsOf(output, options);
  if (await isFolder(output))
    return (await import('./checkpoint/folder.js')).FolderPlace.open(input, output, options, own);
  await checkOverlap(input, output, options.force);
  const format = formatToWrite('convert', output.name, own, input.format === GGUF.name ? GGUF : undefined);
  return {
    format: familyOf(format),
    async write({ ids, columns, envelope }, tensors, metadata) {
      const written = await writeFile(output, tensors, {
        format,
        options: own,
        metadata,
        envelope,
        ids: options.dropIds ? undefined : ids,
        columns: options.dropColumns ? undefined : columns,
        required: requiredOf(input, format, options),
        dropsMetadata: 'dropMetadata',
        splitSize: options.splitSize,
        signal: options.signal,
      });
      const fresh = [...written.names, written.whole ?? []].flat();
      const older = output.renamed ? await notesOnOlderParts(output.name, familyOf(format), fresh) : [];
      const isUndescribed =
        format === SAFETENSORS &&
        input.location &&
        input.tensors.some(({ members }) => members) &&
        !tensors.some(({ members }) => members);
      const advice = isUndescribed
        ? ['an output that ends in / is a folder, with a config.json that fits these weights']
        : [];
      return { ...written, notes: [...written.notes, ...older, ...advice] };
    },
  };
}
