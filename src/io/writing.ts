/** Writes a file of any format from tensors that arrive in chunks. */
import type { ByteSink, Output } from './bytes/sink.js';
import { checkTaken, familyOf } from './choosing.js';
import {
  describeEntry,
  dtypeLabel,
  type Entry,
  type Layout,
  type OutgoingTensor,
  type Writable,
  type WriteContext,
} from './format.js';
import { metadataWithIds } from './ids.js';
import { fileError, tensorError } from './messages.js';
import { inBackground } from './waiting.js';

type Extra = 'metadata' | 'ids';

export interface Writing extends WriteContext {
  readonly format: Writable;
  /** What must not be left out. */
  readonly required?: readonly Extra[];
  readonly splitSize?: number;
  readonly signal?: AbortSignal;
}

export interface Written {
  /** Several only with `splitSize`. */
  readonly names: readonly string[];
  /** What the format had no place for. */
  readonly leftOut: readonly Extra[];
}

function checkHeld(file: string, format: Writable, entry: Entry): void {
  const name = familyOf(format);
  const refuse = (problem: string): Error =>
    tensorError('UNSUPPORTED_DTYPE', file, entry.name, `is ${dtypeLabel(describeEntry(entry))}, ${problem}`);
  if ((entry.onlyIn ?? name) !== name) throw refuse(`which can be copied only to ${entry.onlyIn}`);
  if (entry.quantization && !format.holds?.includes('quantized')) throw refuse(`which ${name} lacks; widen it first`);
}

/** Ids that have no place of their own go into the metadata. */
async function fitted({ format, options, metadata, ids }: Writing): Promise<WriteContext & Pick<Written, 'leftOut'>> {
  const [holdsIds, holdsMetadata] = (['ids', 'metadata'] as const).map((part) => format.holds?.includes(part));
  const merged = ids && !holdsIds && holdsMetadata ? await metadataWithIds(metadata, ids) : undefined;
  const leftOut = [
    ...(!holdsMetadata && Object.keys(metadata).some((key) => key !== format.metadataKey)
      ? (['metadata'] as const)
      : []),
    ...(ids && !holdsIds && !merged ? (['ids'] as const) : []),
  ];
  return { options, metadata: merged ?? metadata, ids: holdsIds ? ids : undefined, leftOut };
}

async function layOutFiles(
  output: Output,
  tensors: readonly OutgoingTensor[],
  { format, splitSize }: Writing,
  context: WriteContext,
): Promise<[Output, Layout][]> {
  const { name, renamed } = output;
  checkTaken(name, format, context.options, format.writerOptions);
  for (const tensor of tensors) checkHeld(name, format, tensor);
  const writer = await format.writer();
  if (splitSize === undefined) return [[output, writer.layOut(name, tensors, context)]];
  if (!writer.split || !renamed) throw fileError('INVALID_ARGUMENT', name, 'only GGUF at a path can be split');
  return Array.from(writer.split(name, tensors, context, splitSize), ([path, layout]) => [renamed(path), layout]);
}

async function pour(layout: Layout, sink: ByteSink, signal?: AbortSignal): Promise<void> {
  let writing = Promise.resolve();
  for (const piece of layout) {
    for await (const chunk of piece instanceof Uint8Array ? [piece] : piece.chunks()) {
      await writing;
      signal?.throwIfAborted();
      if (chunk.length > 0) writing = inBackground(sink.write(chunk));
    }
  }
  await writing;
}

/** A failure leaves each path as it was. */
export async function writeLayouts(files: readonly [Output, Layout][], signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  const sinks: ByteSink[] = [];
  try {
    for (const [each] of files) sinks.push(await each.open(signal));
    for (const [at, [, layout]] of files.entries()) await pour(layout, sinks[at], signal);
    // Whatever can fail or be stopped comes before the first rename, or old parts would mix with new.
    for (const sink of sinks) await sink.prepare?.();
    signal?.throwIfAborted();
    for (const sink of sinks) await sink.finish();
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
  const { leftOut, ...context } = await fitted(writing);
  const missed = leftOut.find((extra) => writing.required?.includes(extra));
  if (missed) {
    const problem = `${familyOf(writing.format)} has no room for ${missed === 'ids' ? 'these ids' : missed}`;
    throw fileError('INVALID_ARGUMENT', output.name, problem);
  }
  const files = await layOutFiles(output, asStored(tensors), writing, context);
  await writeLayouts(files, writing.signal);
  return { names: files.map(([{ name }]) => name), leftOut };
}
