/** The commands' arguments and help. A command's code is loaded only when it runs. */
import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { BIT_ORDERS } from '../formats/layouts.js';
import { OVERFLOWS, ROUNDINGS } from '../formats/rounding.js';
import { parseType } from '../interop/vespa/type.js';
import { printable } from '../io/messages.js';
import { TBF } from '../io/registry.js';
import { collectGlob, parseCount, parseRows, parseScale, parseSeed, parseSize, parseTarget } from './arguments.js';
import { defineCompare } from './comparison/command.js';
import type { ConvertFlags } from './convert.js';
import { addReaderFlags, addWriterFlags, INPUT_HELP } from './format-flags.js';
import { GLOBS, JSON_HELP } from './help.js';
import type { InspectFlags } from './inspect.js';
import { defineSearch } from './searching/command.js';
import { defineTrain } from './training/command.js';
import { defineEmbed, defineGenerate } from './models/command.js';

const INSPECT_HELP = `
${GLOBS}

Examples:
  demitensor inspect model.gguf
  demitensor inspect model.safetensors --stats --tensor '*.bias'
  demitensor inspect model.safetensors --tensor '*word_embeddings*' --rows 0:4
  demitensor inspect https://example.com/model.safetensors
  demitensor inspect weights.bin --layout w=f16:784x10,b=f32:10`;

const CONVERT_HELP = `
DTYPE, in any case, is a floating dtype:
  float64 (f64)  float32 (f32)  float16 (f16)  bfloat16 (bf16)
  float8_e4m3fn (e4m3)  float8_e4m3fnuz  float8_e5m2 (e5m2)  float8_e5m2fnuz
  float6_e2m3fn  float6_e3m2fn  float4_e2m1fn (f4)  float8_e8m0fnu
or a scheme, which quantises along the last axis of each matrix:
  q8_0  q6_k  q5_1  q5_0  q4_k  q4_1  q4_0     (the ones that GGUF can hold)
  int8  uint8  int4  uint4  binary  nvfp4
  mxfp8  mxfp8_e5m2  mxfp6  mxfp6_e3m2  mxfp4
  e4m3, e5m2 and their fnuz forms, with --scale or --block-size

To a floating dtype, values are cast as they are. Without --overflow, a finite
value that would become Inf or NaN fails the command, and nothing is written.
A GGUF model stays runnable, but a safetensors file does not become one.
${GLOBS}

Examples:
  demitensor convert model.safetensors model-bf16.safetensors --to bf16
  demitensor convert model-f16.gguf model-q4_k.gguf --to q4_k --keep output.weight
  demitensor convert model/ fp8.safetensors --to e4m3 --scale row --keep '*embed*'
  demitensor convert in.safetensors out.safetensors --to int4 --block-size 32
  demitensor convert in.safetensors out.safetensors --to f16 --overflow saturate
  demitensor convert documents.jsonl vectors.npz --field embedding --to f16
  demitensor convert embeddings.jsonl feed.jsonl --vespa-field embedding \\
    --vespa-type 'tensor<bfloat16>(x[384])' --vespa-id id:shop:product::
  demitensor convert vectors.parquet items.pgvector --to f16
  zcat vectors.csv.gz | demitensor convert - - --out-format jsonl`;

/** As the target, Vespa's cell type gets one rounding, the flags for that, and a report of the loss. */
function floatCellsOf(output: string, { vespaType, vespaField, outFormat }: ConvertFlags): string | undefined {
  // Otherwise the type is the input's.
  const isForVespa = vespaField !== undefined || (outFormat ? outFormat === TBF.name : TBF.extension!.test(output));
  if (vespaType === undefined || !isForVespa) return undefined;
  const { format } = parseType('--vespa-type', vespaType).cell;
  return format.kind === 'float' ? format.name : undefined;
}

async function checkConvertFlags(command: Command, flags: ConvertFlags): Promise<void> {
  const { idleFlag } = await import('../reports/planning/target.js');
  const idle = idleFlag(flags) ?? (!flags.to && flags.keep ? 'keep' : undefined);
  if (idle) {
    const flag = command.options.find((option) => option.attributeName() === idle)!.long;
    command.error(`${flag} does nothing ${flags.to ? `with --to ${flags.to}` : 'without --to'}`);
  }
  if (flags.blockSize && (flags.scale ?? 'block') !== 'block')
    command.error(`--block-size contradicts --scale ${flags.scale}`);
  if (flags.zeroPoint && (typeof flags.scale === 'number' || !flags.to?.includes('int'))) {
    command.error('--zero-point needs integer codes and a computed scale');
  }
  if (flags.vespaField !== undefined && flags.vespaType === undefined)
    command.error('--vespa-field needs a --vespa-type');
  const stochastic = flags.rounding === 'stochastic';
  if (stochastic && flags.seed === undefined) command.error('--rounding stochastic needs a --seed, such as --seed 1');
  if (!stochastic && flags.seed !== undefined) command.error('--seed does nothing without --rounding stochastic');
  if (command.args[1] === '-' && !flags.outFormat)
    command.error('standard output needs an --out-format, such as jsonl');
}

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('demitensor/package.json') as { version: string };
  const program = new Command('demitensor')
    .description('Look inside models and embeddings, narrow them, see what that costs, run them, and train.')
    .version(version)
    .exitOverride()
    .configureOutput({
      outputError: (text, write) =>
        write(
          `demitensor: ${printable(
            text
              .replace(/^error: /, '')
              .trim()
              .replaceAll('\n', ' '),
          )}\n`,
        ),
    });

  const inspect = program
    .command('inspect')
    .summary("list a file's tensors, their statistics or their values")
    .description("List a file's tensors and metadata. Without --stats or --rows, only headers are read.")
    .argument('<FILE>', INPUT_HELP)
    .option('--stats', 'add range, mean, deviation, and counts of zeros, NaN and Inf')
    .option('--tensor <GLOB>', 'only the tensors whose names match; may be repeated', collectGlob)
    .option('--rows <A:B>', 'show the values in rows A up to B, as a slice in Python', parseRows)
    .option('--json', JSON_HELP)
    .addHelpText('after', INSPECT_HELP)
    .action(async (path: string, flags: InspectFlags) => (await import('./inspect.js')).inspect(path, flags));
  addReaderFlags(inspect);

  const convert = program
    .command('convert')
    .summary('write a copy in another dtype or scheme, and report what was lost')
    .description(
      'Convert the floating tensors of a model, copy the rest, and report what was lost. Quantised tensors are widened or quantised anew.',
    )
    .argument('<IN>', INPUT_HELP)
    .argument('<OUT>', 'the file to write, or - for standard output')
    .option('--to <DTYPE>', 'the floating dtype or scheme; without it, tensors are copied', parseTarget)
    .option('--tensor <GLOB>', 'write only the tensors whose names match; may be repeated', collectGlob)
    .option('--keep <GLOB>', 'leave tensors whose names match as they are; may be repeated', collectGlob)
    .addOption(new Option('--rounding <MODE>', 'nearest-even by default').choices(ROUNDINGS))
    .addOption(
      new Option('--overflow <MODE>', 'for values out of range: allow Inf or NaN, clamp, or fail').choices(OVERFLOWS),
    )
    .option('--seed <N>', 'the seed that stochastic rounding needs', parseSeed)
    .option('--scale <KIND>', 'a scale for each row (default), tensor or block, or this number', parseScale)
    .option('--block-size <N>', 'the values that share a scale; 32 with --scale block', parseCount)
    .option('--zero-point', 'fit integers to the range, not around zero; default for uint8 and uint4')
    .option('--no-zero-point', 'the opposite')
    .addOption(new Option('--scale-rule <RULE>', 'how MX scales round; floor by default').choices(['floor', 'ceil']))
    .addOption(new Option('--bit-order <ORDER>', 'for binary; little by default').choices(BIT_ORDERS))
    .option('--split-size <SIZE>', 'split a GGUF output into files of about this size, such as 2G', parseSize)
    .option('--drop-ids', "leave out the rows' ids, as a format with no room for them needs")
    .option('--drop-columns', "leave out the rows' other columns, such as their text")
    .option('--force', 'replace OUT if it exists')
    .option('--json', JSON_HELP)
    .addHelpText('after', CONVERT_HELP)
    .action(async (input: string, output: string, given: ConvertFlags, command: Command) => {
      const flags = { ...given, to: given.to ?? floatCellsOf(output, given) };
      await checkConvertFlags(command, flags);
      await (await import('./convert.js')).convert(input, output, flags);
    });
  addReaderFlags(convert);
  addWriterFlags(convert);

  defineCompare(program.command('compare'));
  defineSearch(program.command('search'));
  defineEmbed(program.command('embed'));
  defineGenerate(program.command('generate'));
  defineTrain(program.command('train'));
  program
    .command('doctor')
    .summary('say which backend runs and why, test it, and time it')
    .description(
      'Say which backend runs and why, test its conversions, products and threads, and time a few operations.',
    )
    .option('--json', JSON_HELP)
    .addHelpText('after', '\nExamples:\n  demitensor doctor\n  DEMITENSOR_BACKEND=wasm demitensor doctor --json')
    .action(async (flags: { json?: boolean }) => (await import('./doctor.js')).doctor(version, flags));

  return program;
}
