/** From a file of texts to a file of vectors, in memory that does not grow with them. */
import { checkChoice, checkFlag, invalidArgument, readOptions } from '../core/arguments.js';
import { option } from '../core/audience.js';
import type { ByteSource } from '../io/bytes/byte-source.js';
import { outputFor, type Destination } from '../io/bytes/sink.js';
import { openSource, type Source } from '../io/bytes/source.js';
import { formatToWrite } from '../io/choosing.js';
import { checkFree, writerOptionsOf } from '../io/destinations.js';
import type { RowIds } from '../io/format.js';
import { fileError, lineError } from '../io/messages.js';
import {
  checkOptions,
  namesOf,
  READER_OPTIONS,
  WRITER_OPTIONS,
  type FormatName,
  type OpenOptions,
  type RowId,
  type SaveOptions,
} from '../io/options.js';
import { PASSAGE_FORMATS, readPassages, type Passage, type PassageOptions } from '../io/text/passages.js';
import { USUAL_NAME } from '../io/text/rows.js';
import { flattenTree } from '../io/tree.js';
import { unpacked } from '../io/unpacking.js';
import { writeFile } from '../io/writing.js';
import type { Tensor } from '../tensor/tensor.js';
import { checkTextsOptions, TEXTS_OPTIONS } from './batches.js';
import type { Embedder, EmbedOptions } from './embedder.js';
import { checkText } from './options.js';

/** For `embedFile`. */
export interface EmbedFileOptions
  extends
    EmbedOptions,
    PassageOptions,
    Pick<OpenOptions, 'timeout' | 'headers' | 'fetch'>,
    Omit<SaveOptions, 'format' | 'metadata' | 'ids' | 'columns' | 'splitSize' | 'signal'> {
  /** The output's format, if its name does not show it. */
  outFormat?: FormatName;
  /** Leaves the ids out, as a format with no room for them needs. */
  dropIds?: boolean;
  /** Replaces the output if it exists. */
  force?: boolean;
}

/** What `embedFile` did. */
export interface EmbedFileReport {
  /** How many vectors it wrote. */
  readonly texts: number;
  /** The length of each. */
  readonly dimensions: number;
  /** How many of the texts were cut to the model's length. */
  readonly truncated: number;
  /** Whether the vectors have ids. */
  readonly hasIds: boolean;
}

const OPERATION = 'embedFile';
/** So many texts, or characters, are embedded at a time. */
const [MOST_TEXTS, MOST_CHARACTERS] = [4096, 1 << 24];

async function* inWindows(parts: AsyncIterable<Passage[]>): AsyncGenerator<Passage[]> {
  let [window, characters]: [Passage[], number] = [[], 0];
  for await (const part of parts) {
    for (const passage of part) {
      if (window.push(passage) < MOST_TEXTS && (characters += passage.text.length) < MOST_CHARACTERS) continue;
      yield window;
      [window, characters] = [[], 0];
    }
  }
  if (window.length > 0) yield window;
}

/** The command calls this before it loads a model, which can take long. */
export async function checkPlaces(source: Source, destination: Destination, options: EmbedFileOptions): Promise<void> {
  const output = outputFor(OPERATION, destination, { replace: false });
  formatToWrite(OPERATION, output.name, writerOptionsOf(OPERATION, options));
  if ((await checkFree(OPERATION, source, output, options.force)) === 'input')
    throw fileError('FILE_EXISTS', output.name, 'is the input, whose texts would be lost; choose another name');
}

async function embedAll(
  embedder: Embedder,
  source: ByteSource,
  destination: Destination,
  options: EmbedFileOptions,
): Promise<EmbedFileReport> {
  const { signal, onProgress, onTruncate, kind, truncate = true, dropIds, force = false } = options;
  const output = outputFor(OPERATION, destination, { replace: force });
  const settings = writerOptionsOf(OPERATION, options);
  const format = formatToWrite(OPERATION, output.name, settings);
  const passages = (): AsyncGenerator<Passage[]> => readPassages(source, options, signal);

  // A header needs the count. This pass also finds any fault in the file before the long work starts.
  let [count, hasIds, truncated] = [0, false, 0];
  for await (const part of passages())
    [count, hasIds] = [count + part.length, hasIds || (!dropIds && part[0]?.id !== undefined)];
  if (count === 0) throw fileError('INVALID_FILE', source.name, 'has no texts');

  async function* read(): AsyncGenerator<Tensor> {
    let first = 0;
    for await (const window of inWindows(passages())) {
      yield await embedder.embed(
        window.map(({ text }) => text),
        {
          kind,
          signal,
          onProgress: ({ done }) => onProgress?.({ stage: 'texts', done: first + done, total: count }),
          onTruncate(index) {
            const problem = `has more than the ${embedder.maxTokens} tokens that the model takes, and ${option('truncate', false)} forbids cutting it`;
            if (!truncate) throw lineError(source.name, window[index].line, problem, 'TOO_LARGE');
            truncated++;
            onTruncate?.(first + index);
          },
        },
      );
      first += window.length;
    }
  }
  async function* batches(): AsyncGenerator<RowId[]> {
    for await (const part of passages()) if (part.length > 0) yield part.map(({ id }) => id!);
  }
  const { dimensions } = embedder;
  const ids: RowIds | undefined = hasIds ? { name: 'id', count, batches } : undefined;
  const tensors = flattenTree({ [USUAL_NAME]: { dtype: 'float32', shape: [count, dimensions], read } });
  await writeFile(output, tensors, { format, options: settings, metadata: {}, ids, required: ['ids'], signal });
  return { texts: count, dimensions, truncated, hasIds };
}

/** What embed-file-entry.ts loads, and documents. */
export async function embedFile(
  embedder: Embedder,
  source: Source,
  destination: Destination,
  options?: EmbedFileOptions,
): Promise<EmbedFileReport> {
  const own = readOptions(OPERATION, options, [
    ...TEXTS_OPTIONS,
    ...namesOf(WRITER_OPTIONS),
    ...(['kind', 'field', 'id', 'header', 'timeout', 'headers', 'fetch', 'outFormat', 'dropIds', 'force'] as const),
  ]);
  if (typeof embedder?.embed !== 'function')
    throw invalidArgument(OPERATION, 'the embedder', 'what loadEmbedder gives', embedder);
  checkTextsOptions(OPERATION, own);
  checkChoice(OPERATION, 'format', own.format ?? 'lines', PASSAGE_FORMATS);
  for (const name of ['field', 'id'] as const) checkText(OPERATION, name, own[name] ?? '');
  for (const name of ['header', 'dropIds', 'force'] as const) checkFlag(OPERATION, name, own[name]);
  const { signal, timeout, headers, fetch } = own;
  const requests = checkOptions(OPERATION, READER_OPTIONS, { timeout, headers, fetch });
  await checkPlaces(source, destination, own);
  const chooseFile = (folder: string): never => {
    throw fileError('IO_ERROR', folder, 'is a folder, not a file of texts');
  };
  const input = await openSource(OPERATION, source, { ...requests, signal, chooseFile });
  let plain = input;
  try {
    plain = await unpacked(input, false, { signal });
    return await embedAll(embedder, plain, destination, own);
  } finally {
    for (const each of new Set([input, plain])) await each.close?.();
  }
}
