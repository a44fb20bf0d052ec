import { option } from '../core/audience.js';
import { FLOAT64 } from '../formats/dtypes.js';
import { outputFor, type Destination, type Output } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import type { Entry } from '../io/format.js';
import { nameRows } from '../io/ids.js';
import type { Metadata } from '../io/metadata.js';
import { GGUF } from '../io/registry.js';
import { withFileType } from '../reports/planning/file-type.js';
import { targetOf } from '../reports/planning/target.js';
import { sum } from '../reports/text.js';
import { Converter } from './converter.js';
import { checkFree, placeFor, writerOptionsOf } from './destination.js';
import { selectTensors } from './globs.js';
import { asGguf, openInput, type Input } from './input.js';
import { checkImatrix, readImatrix, withImatrixKeys, type Imatrix } from './llama/imatrix.js';
import { readConversion, type ConversionOptions } from './options.js';
import { advancing } from './progress.js';
import { writingFrom } from './replacing.js';
import { createReport, type ConversionReport } from './report.js';
import { obstacleOf, planSteps } from './steps.js';

/** Ids and columns go with their rows. */
function selected(file: Input, globs: ConversionOptions['tensor']): Input {
  const tensors = globs ? selectTensors(file, option('tensor'), globs) : file.tensors;
  const ifKept = <T extends { count: number }>(part?: T): T | undefined =>
    part && nameRows(part, tensors) ? part : undefined;
  return { ...file, tensors, ids: ifKept(file.ids), columns: ifKept(file.columns) };
}

/** What a GGUF file says of tensors that have been converted. */
function relabelled({ metadata }: Input, tensors: readonly Entry[], asked?: string, imatrix?: Imatrix): Metadata {
  const labelled = withFileType(metadata, tensors, asked);
  return imatrix ? withImatrixKeys(labelled, imatrix) : labelled;
}

async function run(given: Input, output: Output, options: ConversionOptions): Promise<ConversionReport> {
  const place = await placeFor(given, output, options);
  const { format } = place;
  const whole = format === GGUF.name && !options.tensor ? await asGguf(given) : given;
  const file = selected(whole, options.tensor);
  const imatrix = options.imatrix === undefined ? undefined : await readImatrix(options.imatrix, options);
  const steps = planSteps(whole, options, { chosen: file.tensors, format, hasImportance: imatrix !== undefined });
  if (imatrix) checkImatrix(imatrix, steps);
  const advance = advancing(options, 'convert', sum(steps.map(({ stored }) => stored.byteLength)));
  const converter = new Converter(file.name, advance, imatrix?.importance);
  const tensors = steps.map((step) => converter.outgoing(step));
  const changed = format === GGUF.name && steps.some(({ kept }) => !kept);
  const written = await place.write(
    file,
    tensors,
    changed ? relabelled(file, tensors, options.to, imatrix) : file.metadata,
  );
  const obstacle = obstacleOf(whole, file.tensors);
  return createReport(file, { ...written, format, tensors, obstacle }, steps, converter.losses);
}

/** As `convert`, with options that have been read. */
export async function convertTo(input: Source, output: Output, options: ConversionOptions): Promise<ConversionReport> {
  // Before the input is read, which can take long.
  const { shared } = writerOptionsOf(output, options);
  await checkFree(input, output, options);
  // Text is then rounded once, from all its digits.
  const textDtype = targetOf(options)?.format && FLOAT64.name;
  const file = await openInput('convert', input, options, { textDtype, shared });
  return writingFrom(file, options.signal, () => run(file, output, options));
}

/**
 * Writes a copy of a file or a model in another dtype, scheme or format, and reports what that lost. The output appears whole or
 * not at all.
 * @example
 * ```ts
 * await save('weights.safetensors', { weight: randn([64, 64], { seed: 1 }) });
 * const { total } = await convert('weights.safetensors', 'small.gguf', { to: 'q8_0' });
 * total.bytesAfter; // => 64 * 2 * 34
 * ```
 */
export async function convert(
  input: Source,
  output: Destination,
  options?: ConversionOptions,
): Promise<ConversionReport> {
  const own = readConversion(String(output), options);
  return convertTo(input, outputFor('convert', output, { replace: own.force ?? false }), own);
}
