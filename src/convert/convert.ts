import { option } from '../core/audience.js';
import { FLOAT64 } from '../formats/dtypes.js';
import { outputFor, type Destination, type Output } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import { nameRows } from '../io/ids.js';
import { GGUF } from '../io/registry.js';
import { isModel, withFileType } from '../reports/planning/llama.js';
import { planConversion } from '../reports/planning/plan.js';
import { targetOf } from '../reports/planning/target.js';
import { sum } from '../reports/text.js';
import { Converter } from './converter.js';
import { checkFree, placeFor, writerOptionsOf } from './destination.js';
import { selectTensors } from './globs.js';
import { openInput, type Input } from './input.js';
import { readConversion, type ConversionOptions } from './options.js';
import { advancing } from './progress.js';
import { writingFrom } from './replacing.js';
import { createReport, type ConversionReport } from './report.js';

/** Ids and columns go with their rows. */
function selected(file: Input, globs: ConversionOptions['tensor']): Input {
  const tensors = globs ? selectTensors(file, option('tensor'), globs) : file.tensors;
  const ifKept = <T extends { count: number }>(part?: T): T | undefined =>
    part && nameRows(part, tensors) ? part : undefined;
  return { ...file, tensors, ids: ifKept(file.ids), columns: ifKept(file.columns) };
}

async function run(whole: Input, output: Output, options: ConversionOptions): Promise<ConversionReport> {
  const file = selected(whole, options.tensor);
  const place = await placeFor(file, output, options);
  const isGguf = place.format === GGUF.name;
  const target = targetOf(options);
  const steps = planConversion(whole, {
    target,
    chosen: file.tensors,
    keep: selectTensors(whole, option('keep'), options.keep ?? []),
    runnable: isGguf && isModel(file.metadata),
  });
  const changed = isGguf && target && steps.some(({ kept }) => !kept);
  const metadata = changed ? withFileType(file.metadata, target.name, target.scheme !== undefined) : file.metadata;
  const advance = advancing(options, 'convert', sum(steps.map(({ stored }) => stored.byteLength)));
  const converter = new Converter(file.name, advance);
  const tensors = steps.map((step) => converter.outgoing(step));
  const written = await place.write(file, tensors, metadata);
  return createReport(file, { ...written, format: place.format, tensors }, steps, converter.losses);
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
