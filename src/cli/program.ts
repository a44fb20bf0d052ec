/** The commands' arguments and help. A command's code is loaded only when it runs. */
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { printable } from '../io/messages.js';
import { collectGlob, parseRows } from './arguments.js';
import { defineCompare } from './comparison/command.js';
import { defineConvert } from './conversion/command.js';
import { addReaderFlags, INPUT_HELP } from './format-flags.js';
import { GLOBS, JSON_HELP } from './help.js';
import type { InspectFlags } from './inspect.js';
import { defineSearch } from './searching/command.js';
import { defineTrain } from './training/command.js';
import { defineEmbed, defineFinetune, defineGenerate } from './models/command.js';

const INSPECT_HELP = `
${GLOBS}

Examples:
  demitensor inspect model.gguf
  demitensor inspect model.safetensors --stats --tensor '*.bias'
  demitensor inspect model.safetensors --tensor '*word_embeddings*' --rows 0:4
  demitensor inspect https://example.com/model.safetensors
  demitensor inspect weights.bin --layout w=f16:784x10,b=f32:10`;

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

  defineConvert(program.command('convert'));
  defineCompare(program.command('compare'));
  defineSearch(program.command('search'));
  defineEmbed(program.command('embed'));
  defineGenerate(program.command('generate'));
  defineFinetune(program.command('finetune'));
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
