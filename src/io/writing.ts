/** Writes a file of any format from tensors that arrive in chunks. */
import { advise, option } from '../core/audience.js';
import { show } from '../core/errors.js';
import type { ByteSink, Output } from './bytes/sink.js';
import { checkTaken, familyOf } from './choosing.js';
import { describeColumns, leftOutNote } from './columns/types.js';
import {
  describeEntry,
  dtypeLabel,
  type Entry,
  type Layout,
  type OutgoingTensor,
  type Writable,
  type WriteContext,
} from './format.js';
import { fileError, tensorError } from './messages.js';
import { originOf, withOrigin } from './metadata.js';
import { storedIds } from './stored/ids.js';
import { GZIP_EXTENSION } from './unpacking.js';
import { inBackground } from './waiting.js';

type Extra = 'metadata' | 'ids';

export interface Writing extends Omit<WriteContext, 'note' | 'leaveOut'> {
  readonly format: Writable;
  /** What must not be left out. */
  readonly required?: readonly (Extra | 'columns')[];
  /** The caller's option that leaves out the columns: `dropColumns` by default, or `false` if it has none. */
  readonly dropsColumns?: string | false;
  /** The caller's option that leaves out the metadata, if it has one. */
  readonly dropsMetadata?: string;
  readonly splitSize?: number;
  readonly signal?: AbortSignal;
}

export interface Written {
  /** Several only with `splitSize`. */
  readonly names: readonly string[];
  /** What opens them all, unless the first does: an index, or a folder. */
  readonly whole?: string;
  /** Of all the files. */
  readonly byteLength: number;
  /** What the format had no place for. */
  readonly leftOut: readonly Extra[];
  /** What the user should know of the file, such as which columns it lacks. */
  readonly notes: readonly string[];
}

function checkHeld(file: string, format: Writable, entry: Entry): void {
  const name = familyOf(format);
  const refuse = (problem: string): Error =>
    tensorError('UNSUPPORTED_DTYPE', file, entry.name, `is ${dtypeLabel(describeEntry(entry))}, ${problem}`);
  if ((entry.onlyIn ?? name) !== name) throw refuse(`which can be copied only to ${entry.onlyIn}`);
  if (entry.quantization && !format.holds?.includes('quantized')) throw refuse(`which ${name} lacks; widen it first`);
}

async function layOutFiles(
  output: Output,
  tensors: readonly OutgoingTensor[],
  { format, splitSize }: Writing,
  context: WriteContext,
): Promise<Pick<Written, 'names' | 'whole'> & { files: [Output, Layout][] }> {
  const { name, renamed } = output;
  checkTaken(name, format, context.options, format.writerOptions);
  for (const tensor of tensors) checkHeld(name, format, tensor);
  const writer = await format.writer();
  const isGzip = GZIP_EXTENSION.test(name);
  if (splitSize === undefined) {
    const layout = writer.layOut(name, tensors, context);
    return { names: [name], files: [[output, isGzip ? [(await import('./bytes/gzip.js')).gzipped(layout)] : layout]] };
  }
  if (!writer.split || !renamed || isGzip)
    throw fileError('INVALID_ARGUMENT', name, 'only GGUF or safetensors at a path can be split');
  const layouts = writer.split(name, tensors, context, splitSize);
  const files = Array.from(layouts, ([path, layout]): [Output, Layout] => [renamed(path), layout]);
  const whole = layouts.size > 1 ? writer.indexOf?.(name) : undefined;
  // Loaders would take an older file of the model's name in place of the index.
  if (whole && output.vacated) files.push([output.vacated(), []]);
  return { names: [...layouts.keys()].filter((path) => path !== whole), whole, files };
}

async function pour(layout: Layout, sink: ByteSink, signal?: AbortSignal): Promise<number> {
  let [writing, bytes] = [Promise.resolve(), 0];
  for (const piece of layout) {
    // Padding of no bytes must not keep the next tensor from being read while this one is written.
    if (piece instanceof Uint8Array && piece.length === 0) continue;
    for await (const chunk of piece instanceof Uint8Array ? [piece] : piece.chunks()) {
      await writing;
      signal?.throwIfAborted();
      bytes += chunk.length;
      if (chunk.length > 0) writing = inBackground(sink.write(chunk));
    }
  }
  await writing;
  return bytes;
}

/** Gives the bytes of all. A failure leaves each path as it was. */
export async function writeLayouts(files: readonly [Output, Layout][], signal?: AbortSignal): Promise<number> {
  signal?.throwIfAborted();
  const sinks: ByteSink[] = [];
  let bytes = 0;
  try {
    for (const [each] of files) sinks.push(await each.open(signal));
    for (const [at, [, layout]] of files.entries()) bytes += await pour(layout, sinks[at], signal);
    // Whatever can fail or be stopped comes before the first rename, or old parts would mix with new.
    for (const sink of sinks) await sink.prepare?.();
    signal?.throwIfAborted();
    for (const sink of sinks) await sink.finish();
    return bytes;
  } catch (error) {
    // The first failure is the one to report.
    await Promise.allSettled(sinks.map((sink) => sink.abort(error)));
    throw error;
  }
}

function asStored(tensors: readonly OutgoingTensor[]): OutgoingTensor[] {
  const markers = new Map(tensors.flatMap(({ markers = [] }) => markers.map((each) => [each.name, each])));
  return [...tensors.flatMap((each) => each.members ?? each), ...markers.values()];
}

/** Nothing is touched unless the format can hold every tensor. */
export async function writeFile(
  output: Output,
  tensors: readonly OutgoingTensor[],
  writing: Writing,
): Promise<Written> {
  const { format, options, metadata, envelope, ids, required, dropsMetadata, dropsColumns = 'dropColumns' } = writing;
  const columns = writing.columns?.fields.length ? writing.columns : undefined;
  const holdsMetadata = format.holds?.includes('metadata') || (format.hasEnvelope && required?.includes('metadata'));
  const [holdsIds, holdsColumns] = (['ids', 'columns'] as const).map((part) => format.holds?.includes(part));
  const homeless = holdsMetadata ? [] : Object.keys(metadata).filter((key) => key !== format.metadataKey);
  const leftOut: Extra[] = [];
  if (homeless.length > 0) leftOut.push('metadata');
  if (ids && !holdsIds && !holdsMetadata) leftOut.push('ids');
  const missed = leftOut.find((extra) => required?.includes(extra));
  if (missed) {
    const problem =
      missed === 'ids'
        ? `ids; safetensors, GGUF, npz, Parquet, Arrow, JSON and CSV have${advise({ program: '', command: ', and --drop-ids leaves them out' })}`
        : `metadata, here ${show(homeless)}; safetensors, GGUF, Parquet, Arrow and .json have` +
          (dropsMetadata ? `, and ${option(dropsMetadata, true)} leaves it out` : '');
    throw fileError('INVALID_ARGUMENT', output.name, `${familyOf(format)} has no room for ${problem}`);
  }
  const notes: string[] = [];
  function checkDispensable(problem: string): void {
    if (!required?.includes('columns')) return;
    const remedy = dropsColumns ? `; ${option(dropsColumns, true)} leaves them out, with any other columns` : '';
    throw fileError('INVALID_ARGUMENT', output.name, problem + remedy);
  }
  const leaveOut: WriteContext['leaveOut'] = (names, why) => {
    const reason = `${why}; Parquet, Arrow and JSON hold any`;
    checkDispensable(`cannot hold ${describeColumns(names)}, since ${reason}`);
    notes.push(leftOutNote({ names, reason }));
  };
  // The reader has a note on these.
  const unread = writing.columns?.unread;
  if (unread) checkDispensable(`would lack ${describeColumns(unread.names)}, since ${unread.reason}`);
  if (columns && !holdsColumns)
    leaveOut(
      columns.fields.map(({ name }) => name),
      `${familyOf(format)} has no room for columns`,
    );
  const added = ids && !holdsIds && holdsMetadata ? await storedIds(ids) : undefined;
  const kept = format.hasEnvelope && !holdsMetadata ? {} : metadata;
  const context = {
    options,
    metadata: added ? withOrigin({ ...metadata, ...added.metadata }, originOf(metadata)) : kept,
    envelope,
    ids: holdsIds ? ids : undefined,
    columns: holdsColumns ? columns : undefined,
    note: (text: string) => void notes.push(text),
    leaveOut,
  };
  const { files, ...written } = await layOutFiles(
    output,
    [...asStored(tensors), ...(added?.tensors ?? [])],
    writing,
    context,
  );
  const byteLength = await writeLayouts(files, writing.signal);
  return { ...written, byteLength, leftOut, notes };
}
