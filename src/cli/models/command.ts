/** The arguments and help of `embed`, `generate` and `finetune`. */
import { InvalidArgumentError, Option, type Command } from 'commander';
import { MODEL_DTYPES } from '../../models/dtypes.js';
import { dtypeAmong, parseCount, parseSeed } from '../arguments.js';
import { addHubFlags, addWriterFlags } from '../format-flags.js';
import { JSON_HELP } from '../help.js';
import type { EmbedFlags } from './embed.js';
import type { FinetuneFlags } from './finetune.js';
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

const FINETUNE_HELP = `
DATA is JSON Lines. For a language model each line has "text", or "messages"
with "role" and "content", of which only the replies are learnt. For an embedder
it has "query" and "positive". Ctrl-C saves a checkpoint.

Examples:
  demitensor finetune HuggingFaceTB/SmolLM2-135M-Instruct chats.jsonl --out adapter --dtype q4_0
  demitensor finetune sentence-transformers/all-MiniLM-L6-v2 pairs.jsonl --out adapter --resume`;

function parseAmount(text: string): number {
  if (text.trim() !== '' && Number(text) >= 0 && Number(text) < Infinity) return Number(text);
  throw new InvalidArgumentError('Use a number from 0 up, such as 0.8.');
}

const collect = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

function addModelFlags(
  command: Command,
  adapterHelp = 'run with this LoRA adapter: a folder, a name on the hub, or GGUF',
): Command {
  command
    .optionsGroup('Loading:')
    .option('--dtype <DTYPE>', 'convert the weights as they are loaded, as to int8 or q4_0', dtypeAmong(MODEL_DTYPES))
    .addOption(
      new Option('--activations <DTYPE>', 'the inputs of products with quantised weights; int8 by default').choices([
        'int8',
        'float32',
      ]),
    )
    .option('--adapter <ADAPTER>', adapterHelp);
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

export function defineFinetune(command: Command): void {
  command
    .summary('train a LoRA adapter for a language model or an embedder')
    .description("Train a LoRA adapter over a model's frozen weights, and write it for PEFT and for llama.cpp.")
    .argument('<MODEL>', MODEL_HELP)
    .argument('<DATA>', 'a file, an http(s) URL, or - for standard input')
    .requiredOption('--out <DIR>', 'the folder for the adapter and the checkpoint')
    .option('--steps <N>', 'by default, one to three passes over the data', parseCount)
    .option('--batch-size <N>', 'examples for each process at a step: 8, or 32 pairs', parseCount)
    .option('--rate <RATE>', 'the highest learning rate: 3e-4', parseAmount)
    .option('--rank <N>', 'the rank of the factors: 16', parseCount)
    .option('--alpha <ALPHA>', 'their product is scaled by this over the rank: twice the rank', parseAmount)
    .option('--seed <N>', 'for the first factors and the order of the data: 0', parseSeed)
    .option('--recompute', 'run each layer again in the backward pass, to save memory')
    .option('--no-recompute', 'never do so; by default it is done where it saves much')
    .option('--checkpoint-every <N>', 'steps between checkpoints and held-out losses', parseCount)
    .option('--resume', 'go on from the checkpoint in DIR, if there is one')
    .option('--force', 'start again, and replace the files in DIR')
    .option('--mpi', 'share each step among the processes that mpiexec started')
    .option('--json', JSON_HELP)
    .optionsGroup('Reading:')
    .option('--test <FILE>', 'records for the held-out loss, in place of a twentieth of DATA')
    .option('--max-tokens <N>', "of an example: 2048, or the model's own limit", parseCount)
    .option('--truncate', 'cut conversations that are longer')
    .option('--no-truncate', 'fail on pairs that are')
    .option('--query-prefix <TEXT>', "put this before each query, in place of the model's prompt")
    .option('--document-prefix <TEXT>', 'the same for each positive')
    .addHelpText('after', FINETUNE_HELP)
    .action(async (model: string, data: string, flags: FinetuneFlags) => {
      if (data === '-' && flags.test === '-') command.error('only one input can be standard input');
      if (flags.mpi && [data, flags.test].includes('-'))
        command.error('with --mpi each process reads the data, so it cannot be standard input');
      await (await import('./finetune.js')).finetuneCommand(model, data, flags);
    });
  addModelFlags(command, 'go on training this adapter, in place of a new one');
}
