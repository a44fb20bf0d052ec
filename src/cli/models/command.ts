/** The arguments and help of `embed` and `generate`. */
import { InvalidArgumentError, Option, type Command } from 'commander';
import { parseCount, parseSeed, parseTarget } from '../arguments.js';
import { addHubFlags, addWriterFlags } from '../format-flags.js';
import { JSON_HELP } from '../help.js';
import type { EmbedFlags } from './embed.js';
import type { GenerateFlags } from './generate.js';

const MODEL_HELP = 'a folder, a GGUF file, an http(s) URL, or a name on the Hugging Face hub';

const EMBED_HELP = `
IN has a text on each line, or is JSON Lines, CSV or TSV. Texts and ids are
found by names such as "text" and "id". Blank lines and rows are passed over.

Examples:
  demitensor embed sentence-transformers/all-MiniLM-L6-v2 passages.jsonl out.npz
  demitensor embed intfloat/e5-small-v2 questions.txt out.npy --prefix 'query: '`;

const GENERATE_HELP = `
Without --temperature, each token is the likeliest.

Examples:
  demitensor generate openai-community/gpt2 'Once upon a time' --max-tokens 20
  demitensor generate HuggingFaceTB/SmolLM2-135M-Instruct 'Hello!' --chat`;

function parseAmount(text: string): number {
  if (text.trim() !== '' && Number(text) >= 0 && Number(text) < Infinity) return Number(text);
  throw new InvalidArgumentError('Use a number from 0 up, such as 0.8.');
}

const collect = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

function addModelFlags(command: Command): Command {
  command
    .optionsGroup('Loading:')
    .option('--dtype <DTYPE>', 'convert the weights as they are loaded, as to int8 or q4_0', parseTarget);
  return addHubFlags(command, 'Loading:');
}

export function defineEmbed(command: Command): void {
  command
    .summary('turn a file of texts into a file of vectors')
    .description("Embed each text of a file, and write the vectors with the texts' ids.")
    .argument('<MODEL>', MODEL_HELP)
    .argument('<IN>', 'a file, an http(s) URL, or - for standard input')
    .argument('<OUT>', 'the file to write, or - for standard output')
    .option('--kind <KIND>', "which of the model's prompts to use: query, document or another")
    .addOption(new Option('--prefix <TEXT>', 'put this before each text').conflicts('kind'))
    .option('--dimensions <N>', 'keep only the first values of each vector', parseCount)
    .option('--pooling <MODE>', "mean, cls, max or lasttoken, in place of the model's own")
    .option('--normalize', 'scale each vector to a length of 1')
    .option('--no-normalize', 'the opposite')
    .option('--max-tokens <N>', "cut texts at this length, in place of the model's", parseCount)
    .option('--no-truncate', 'fail on a text that is too long')
    .option('--drop-ids', 'leave out the ids, as a format with no room for them needs')
    .option('--force', 'replace OUT if it exists')
    .option('--json', JSON_HELP)
    .optionsGroup('Reading:')
    .addOption(
      new Option('--format <FORMAT>', "the input's, if its name does not show it").choices([
        'lines',
        'jsonl',
        'csv',
        'tsv',
      ]),
    )
    .option('--field <NAME>', "the texts' key, dotted path or column")
    .option('--id <NAME>', 'the same for the ids')
    .option('--header', 'a table has a row of column names; the default')
    .option('--no-header', 'it has none, and columns go by their numbers')
    .addHelpText('after', EMBED_HELP)
    .action(async (model: string, input: string, output: string, flags: EmbedFlags) => {
      if (output === '-' && !flags.outFormat) command.error('standard output needs an --out-format, such as jsonl');
      await (await import('./embed.js')).embed(model, input, output, flags);
    });
  addWriterFlags(addModelFlags(command));
  command.addOption(
    new Option('--vespa-type <TYPE>', "of a .tbf file or a feed's field").helpGroup('Writing for Vespa:'),
  );
}

export function defineGenerate(command: Command): void {
  command
    .summary('go on from a prompt with a language model')
    .description('Print the text that a language model generates after a prompt, as it comes.')
    .argument('<MODEL>', MODEL_HELP)
    .argument('<PROMPT>', 'the text to go on from, or - for standard input')
    .option('--chat', "take the prompt as a user's message, through the model's chat template")
    .addOption(new Option('--system <TEXT>', 'a system message to go before it').implies({ chat: true }))
    .option('--max-tokens <N>', "the most to generate; by default, until the model's context is full", parseCount)
    .option('--stop <TEXT>', 'end where this comes; may be repeated', collect)
    .option('--temperature <T>', 'draw tokens at random, the more freely the higher this is', parseAmount)
    .option('--top-k <N>', 'draw only among so many of the likeliest', parseCount)
    .option('--top-p <P>', 'draw only among the likeliest, up to this probability', parseAmount)
    .option('--seed <N>', 'the seed that --temperature needs', parseSeed)
    .option('--json', 'print the text and its tokens as JSON, at the end')
    .addHelpText('after', GENERATE_HELP)
    .action(async (model: string, prompt: string, flags: GenerateFlags) => {
      if (flags.temperature && flags.seed === undefined)
        command.error('--temperature needs a --seed, such as --seed 1');
      await (await import('./generate.js')).generate(model, prompt, flags);
    });
  addModelFlags(command);
}
