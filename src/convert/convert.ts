import { option } from '../core/audience.js';
import { FLOAT64 } from '../formats/dtypes.js';
import { pathOrUrlOf } from '../io/bytes/disk.js';
import { outputFor, type Destination, type Output } from '../io/bytes/sink.js';
import type { Source } from '../io/bytes/source.js';
import { selectTensors } from '../io/globs.js';
import { nameRows } from '../io/ids.js';
import { GGUF } from '../io/registry.js';
import { targetOf } from '../reports/planning/target.js';
import { Conversion } from './conversion.js';
import { checkPlace, outputOptionsOf, placeFor } from './destination.js';
import { asGguf, openInput, type Input } from './input.js';
import { checkImatrix, readImatrix } from './llama/imatrix.js';
import { hasBudget, readConversion, type ConversionOptions } from './options.js';
import { writingFrom } from './replacing.js';
import type { ConversionReport } from './report.js';

/** Ids and columns go with their rows. */
function selected(file: Input, { tensor: globs, dropMetadata }: ConversionOptions): Input {
  const tensors = globs ? selectTensors(file, option('tensor'), globs) : file.tensors;
  const ifKept = <T extends { count: number }>(part?: T): T | undefined =>
    part && nameRows(part, tensors) ? part : undefined;
  const metadata = dropMetadata ? {} : file.metadata;
  return { ...file, tensors, metadata, ids: ifKept(file.ids), columns: ifKept(file.columns) };
}

/** As `convert`, with an input that is open and options that have been read. */
export async function convertInput(
  input: Input,
  output: Output,
  options: ConversionOptions,
): Promise<ConversionReport> {
  const { adapter } = options;
  const given =
    adapter === undefined ? input : await (await import('./merging.js')).withAdapter(input, adapter, options);
  const place = await placeFor(given, output, options);
  const whole = place.format === GGUF.name && !options.tensor ? await asGguf(given) : given;
  const imatrix = options.imatrix === undefined ? undefined : await readImatrix(options.imatrix, options);
  const conversion = new Conversion(whole, selected(whole, options), output, place, options, imatrix);
  const steps = conversion.plan();
  if (imatrix) checkImatrix(imatrix, steps);
  if (options.calibrate || hasBudget(options)) return (await import('./tuning.js')).writeTuned(conversion);
  return conversion.write(steps);
}

/** As `convert`, with options that have been read. */
export async function convertTo(input: Source, output: Output, options: ConversionOptions): Promise<ConversionReport> {
  // Before the input is read, which can take long.
  const { shared } = outputOptionsOf(output, options);
  await checkPlace(input, output, options);
  // Text is then rounded once, from all its digits.
  const textDtype = targetOf(options)?.format && FLOAT64.name;
  const file = await openInput('convert', input, options, { textDtype, shared });
  return writingFrom(file, options.signal, () => convertInput(file, output, options));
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
  const own = readConversion(pathOrUrlOf(output) ?? '', options);
  return convertTo(input, outputFor('convert', output, { replace: own.force ?? false }), own);
}
