/** The flags for the options in io/options.ts. Each has its option's name, except for `--out-format`. */
import { readFileSync } from 'node:fs';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { messageOf } from '../core/errors.js';
import { VESPA_FORMATS } from '../interop/vespa/type.js';
import { READABLE, WRITABLE } from '../io/choosing.js';
import { DECIMAL_MARKS, DELIMITERS, MISSING_RULES, type LayoutEntry } from '../io/options.js';
import { parseBlock, parseCount, parseDtype, parseDtypes, parseLayout, parseShape } from './arguments.js';

export const INPUT_HELP = "a file, a model's folder, an http(s) URL, or - for standard input";
export const MODEL_INPUT_HELP = "a file, a model's folder or name on the hub, an http(s) URL, or - for standard input";

function parseLayoutOrFile(text: string): LayoutEntry[] {
  if (!/\.json$/i.test(text)) return parseLayout(text);
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(text))) as LayoutEntry[];
  } catch (error) {
    throw new InvalidArgumentError(`It cannot be read as JSON: ${messageOf(error)}.`);
  }
}

function parseSeconds(text: string): number {
  const milliseconds = Math.ceil(1000 * Number(text));
  if (milliseconds > 0 && milliseconds < 2 ** 31) return milliseconds;
  throw new InvalidArgumentError('Use a number of seconds, such as 60.');
}

/** It cannot fail, since Commander would print the argument, which may hold a token. The option's own check does. */
function collectHeader(line: string, earlier: readonly string[][] = []): string[][] {
  return [...earlier, line.split(/:(.*)/s, 2)];
}

const namesOf = (formats: readonly { name: string }[]): string[] => formats.map(({ name }) => name);

const readerFlags = (): Option[] => [
  new Option('--format <FORMAT>', "the input's format, if its start or name does not show it").choices(
    namesOf(READABLE),
  ),
  new Option('--dtype <DTYPE>', "of text, headerless data or NumPy's void types").argParser(parseDtype),
  new Option('--dtypes <LIST>', 'the same by name, for npz: w=bf16,v=e4m3').argParser(parseDtypes),
  new Option('--shape <SHAPE>', 'of headerless data: 784x10, or -1x384').argParser(parseShape),
  new Option('--layout <LIST>', 'its tensors in order: w=f16:784x10,b=f32:10, or a .json file').argParser(
    parseLayoutOrFile,
  ),
  new Option('--field <NAME>', "the vectors' key, path or column; how their columns' names start, or 2-5"),
  new Option('--id <NAME>', "the key or column that has the rows' ids, or that column's number"),
  new Option('--header', 'a table has a row of column names'),
  new Option('--no-header', 'it has none'),
  new Option('--delimiter <NAME>', "what separates a table's cells").choices(Object.keys(DELIMITERS)),
  new Option('--decimal <MARK>', "a table's decimal mark").choices(DECIMAL_MARKS),
  new Option('--missing <RULE>', 'read empty cells and nulls as NaN, or skip their rows').choices(MISSING_RULES),
  new Option('--base64-dtype <DTYPE>', 'what vectors in base64 hold; f32 by default').argParser(parseDtype),
  new Option('--vespa-type <TYPE>', "of hex with no type, a .tbf file or a feed's field: 'tensor<int8>(x[48])'"),
  new Option('--variant <KIND>', "LBANN's half type in a cereal archive; cpu by default").choices(['cpu', 'gpu']),
  new Option('--from-block <RxC>', "the block size of a checkpoint's scales, if no config.json states it").argParser(
    parseBlock,
  ),
  new Option('--separate-scales', "take another tool's codes and scales as plain tensors"),
  new Option('--timeout <SECONDS>', 'how long a server may be silent; 30 by default').argParser(parseSeconds),
  new Option('--headers <LINE>', "sent to a URL's own origin: 'Name: value'; may be repeated").argParser(collectHeader),
];

const vespaFlags = (): Option[] => [
  new Option('--vespa-field <NAME>', 'write JSON or JSON Lines as a feed with this field, of --vespa-type'),
  new Option('--vespa-id <START>', "each row's id is appended to it: id:shop:product::"),
  new Option('--vespa-format <FORM>', "how a feed's tensors look; hex by default").choices(VESPA_FORMATS),
  new Option('--vespa-update', 'update only the documents that exist, and create none'),
  new Option('--vespa-put', 'replace whole documents, which erases their other fields'),
];

const writerFlags = (): Option[] => [
  new Option('--out-format <FORMAT>', "the output's format, if its name does not show it").choices(namesOf(WRITABLE)),
  new Option('--compress', 'deflate the arrays of an npz file'),
  new Option('--base64', 'write JSON vectors as float32 in base64'),
  new Option('--int-bytes <N>', "the width of an LBANN matrix's sizes: 4 (default) or 8").argParser(parseCount),
];

export function addReaderFlags(command: Command): void {
  for (const flag of readerFlags()) command.addOption(flag.helpGroup('Reading:'));
}

export function addHubFlags(command: Command, group = 'Reading:'): Command {
  const flags = [
    new Option('--revision <NAME>', 'a branch, tag or commit of the first model, if it is on the hub'),
    new Option('--offline', "use only what is in the hub's cache"),
  ];
  for (const flag of flags) command.addOption(flag.helpGroup(group));
  return command;
}

export function addWriterFlags(command: Command): void {
  for (const flag of writerFlags()) command.addOption(flag.helpGroup('Writing:'));
  for (const flag of vespaFlags()) command.addOption(flag.helpGroup('Writing for Vespa:'));
}
