/** The arguments and help of `compare`. */
import { InvalidArgumentError, type Command } from 'commander';
import { collectGlob, collectTargets, parseCount } from '../arguments.js';
import { addHubFlags, addReaderFlags, MODEL_INPUT_HELP } from '../format-flags.js';
import { GLOBS, JSON_HELP, LIST_HELP } from '../help.js';
import type { CompareFlags } from './compare.js';

const HELP = `
With two files, tensors are paired by name and compared by value, whatever their
formats and dtypes. A value of B matches if |B - A| <= atol + rtol * |A|.
The exit status is 0 if the files match, 1 if they differ, and 2 for trouble.

With --text, language models are judged by KL divergence, perplexity and their
top token, as by llama-perplexity. Embedders are judged by cosine and recall,
with a passage on each line.

${LIST_HELP}
${GLOBS}

Examples:
  demitensor compare model.safetensors model-bf16.safetensors --rtol 0.004
  demitensor compare vectors.npy vectors.jsonl
  demitensor compare model-f16.gguf small.gguf --text other.txt
  demitensor compare model-f16.gguf --text other.txt --html loss.html
  demitensor compare model.safetensors --html report.html
  demitensor compare model.gguf --to q8_0,q4_k,int4:32 --tensor 'blk.0.*'`;

function parseTolerance(text: string): number {
  if (text.trim() !== '' && Number(text) >= 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('Use a number from 0 up, such as 0.001 or 1e-6.');
}

export function defineCompare(command: Command): void {
  command
    .summary('find how two files differ, or which precision one can afford')
    .description(
      'With two files, report how their tensors differ, worst first. With one, report the size and error that each format would give it.',
    )
    .argument('<A>', MODEL_INPUT_HELP)
    .argument('[B]', 'another, to compare with A')
    .option('--tensor <GLOB>', 'only the tensors whose names match; may be repeated', collectGlob)
    .option('--json', JSON_HELP)
    .optionsGroup('For models:')
    .option('--text <FILE>', 'judge them by what they make of this text, not by their weights')
    .option('--chunks <N>', 'the most chunks or passages; with one language model, 8 by default', parseCount)
    .option('--context <N>', 'the tokens of a chunk, of which the second half is scored; 512 by default', parseCount)
    .optionsGroup('With two files:')
    .option('--atol <X>', 'the absolute tolerance; 0 by default', parseTolerance)
    .option('--rtol <X>', 'the relative tolerance; 0 by default', parseTolerance)
    .optionsGroup('With one file:')
    .option('--to <LIST>', 'the formats to try; by default 13, from 16 bits to 4', collectTargets)
    .option('--keep <GLOB>', 'leave tensors whose names match as they are; may be repeated', collectGlob)
    .option('--html <OUT>', 'write the report as one page, with plots')
    .option('--force', 'replace OUT if it exists')
    .addHelpText('after', HELP)
    .action(async (a: string, b: string | undefined, flags: CompareFlags) =>
      (await import('./compare.js')).compare(a, b, flags, command),
    );
  addReaderFlags(command);
  addHubFlags(command);
}
