/** The arguments and help of `search`. */
import { Option, type Command } from 'commander';
import type { Metric } from '../../ops/search.js';
import { parseCount, collectTargets } from '../arguments.js';
import { addReaderFlags, INPUT_HELP } from '../format-flags.js';
import { JSON_HELP, LIST_HELP, refuseFlags } from '../help.js';
import type { NearestFlags } from './nearest.js';
import type { RecallFlags } from './recall.js';

type SearchFlags = NearestFlags & Omit<RecallFlags, 'metric'> & { readonly recall?: boolean };

/** The library's own list would load its kernels. The type holds this one to it. */
const METRICS: Record<Metric, string> = {
  dot: 'highest first; the default',
  cosine: 'highest first',
  euclidean: 'lowest first',
  hamming: 'lowest first; the default for a binary corpus',
};

const HELP = `
METRIC:
${Object.entries(METRICS)
  .map(([name, order]) => `  ${name.padEnd(11)}${order}`)
  .join('\n')}

The search is exhaustive. With --recall, the truth is a search in float32, and
the queries are rows of the corpus unless QUERIES is given. A query that is a
row of the corpus does not count finding itself.
${LIST_HELP}

Examples:
  demitensor search corpus.npy queries.npy -k 5 --metric cosine
  demitensor search documents.jsonl questions.jsonl --field embedding --json
  demitensor search corpus.npy --recall
  demitensor search corpus.npy queries.npy --recall --to bf16,nvfp4,binary`;

async function search(
  corpus: string,
  queries: string | undefined,
  flags: SearchFlags,
  command: Command,
): Promise<void> {
  const { recall, metric, k, shortlist = k } = flags;
  if (!recall && queries === undefined) command.error('search needs QUERIES, or --recall');
  if (!recall) refuseFlags(command, ['to', 'sample', 'shortlist'], 'without --recall');
  if (queries === undefined) refuseFlags(command, ['queryTensor', 'queryField', 'queryId'], 'without QUERIES');
  if (recall && metric === 'hamming') command.error('--recall needs a metric for floats: dot, cosine or euclidean');
  if (shortlist < k) command.error(`--shortlist must be at least -k, which is ${k}`);
  if (corpus === '-' && queries === '-') command.error('only one input can be standard input');
  if (recall) await (await import('./recall.js')).reportRecall(corpus, queries, flags as RecallFlags);
  else await (await import('./nearest.js')).findNearest(corpus, queries!, flags);
}

export function defineSearch(command: Command): void {
  command
    .summary('find nearest vectors, or what each format costs in recall')
    .description(
      "Find each query's nearest rows in a corpus. With --recall, report the size, recall and speed of each format on these vectors.",
    )
    .argument('<CORPUS>', INPUT_HELP)
    .argument('[QUERIES]', 'another, with vectors of the same length')
    .option('-k, --k <N>', 'how many rows to find for each query', parseCount, 10)
    .addOption(new Option('--metric <METRIC>', 'see below').choices(Object.keys(METRICS)))
    .option('--tensor <GLOB>', "the corpus's tensor, if its file has several matrices")
    .option('--query-tensor <GLOB>', 'the same for the queries')
    .option('--query-field <NAME>', "the queries' --field, if it is not the corpus's")
    .option('--query-id <NAME>', "the same for --id; '' if there is none to name")
    .option('--json', JSON_HELP)
    .optionsGroup('Recall:')
    .option('--recall', 'measure formats from 16 bits down to 1, and recommend one')
    .option('--to <LIST>', 'other formats to measure', collectTargets)
    .option('--sample <N>', 'the most queries to use; 1000 by default', parseCount)
    .option('--shortlist <N>', 'how many rows binary hands on to be rescored; 10 times k by default', parseCount)
    .addHelpText('after', HELP)
    .action(search);
  addReaderFlags(command);
}
