/** `search CORPUS --recall` */
import { FLOAT32 } from '../../formats/dtypes.js';
import { BINARY, findScheme } from '../../formats/schemes.js';
import { describeEntry, dtypeLabel } from '../../io/format.js';
import { blaming, tensorError } from '../../io/messages.js';
import { MOST_MAPPED_COLUMNS } from '../../kernels/rotation/row-map.js';
import { choicesOf, type Choice } from '../../reports/planning/choices.js';
import type { ListedTarget } from '../../reports/planning/target-list.js';
import {
  findSelves,
  measureRecall,
  recommend,
  sampleRows,
  type Experiment,
  type Outcome,
  type Recommendation,
} from '../../reports/recall.js';
import { counted, figureColumn, formatBytes, formatCount, formatShare, type Column } from '../../reports/text.js';
import { tensor } from '../../tensor/creation.js';
import { summarize } from '../../tensor/statistics.js';
import type { Tensor } from '../../tensor/tensor.js';
import { noteLines, printJson, printLines, tableLines } from '../output.js';
import { withProgress } from '../progress.js';
import { readVectors, type Vectors } from './vectors.js';

export interface RecallFlags {
  readonly k: number;
  readonly metric?: Experiment['metric'];
  readonly to?: readonly ListedTarget[];
  readonly sample?: number;
  readonly shortlist?: number;
  readonly json?: boolean;
}

const USUAL_SAMPLE = 1000;
const SHORTLIST_FACTOR = 10;
/** Over all queries. They are held in memory. */
const MOST_SHORTLISTED = 50_000_000;

function refusal({ file, stored }: Vectors, problem: string): Error {
  return tensorError('INVALID_ARGUMENT', file.name, stored.name, problem);
}

function choicesFor(corpus: Vectors, asked: RecallFlags['to']): Choice[] {
  const fourBits = corpus.columns % findScheme('q4_0')!.multiple === 0 ? 'q4_0' : 'int4:32';
  const rotated = corpus.columns <= MOST_MAPPED_COLUMNS ? 'rq4,rq2,rq1' : '';
  const choices = [...choicesOf(FLOAT32.name), ...choicesOf(asked ?? `float16,int8,${rotated},${fourBits},binary`)];
  const misfit = choices.find(({ scheme }) => scheme && corpus.columns % scheme.multiple !== 0);
  if (misfit) {
    const needed = `${misfit.label} needs a multiple of ${misfit.scheme!.multiple}`;
    throw refusal(corpus, `has vectors of ${counted(corpus.columns, 'value')}, but ${needed}`);
  }
  return choices.filter(({ label }, at) => at === 0 || label !== FLOAT32.name);
}

async function readFinite(vectors: Vectors): Promise<Tensor> {
  const values = await readVectors(vectors);
  const finite = values.largestMagnitude({ axis: -1 }).isFinite();
  if (finite.all().item()) return values;
  throw refusal(vectors, `has Inf or NaN in row ${finite.argmin().item()} as float32; recall needs finite values`);
}

async function experimentOn(vectors: Vectors, given: Vectors | undefined, flags: RecallFlags): Promise<Experiment> {
  const { metric = 'dot', sample = USUAL_SAMPLE } = flags;
  const { k, shortlist: asked = SHORTLIST_FACTOR * k } = flags;
  // With no more than that, every format finds every row.
  if (vectors.rows <= k + 1)
    throw refusal(vectors, `has ${counted(vectors.rows, 'row')}, too few for recall@${k}; lower -k`);
  const { rows: available } = given ?? vectors;
  const [picked, shortlist] = [sampleRows(available, Math.min(sample, available)), Math.min(asked, vectors.rows)];
  if (picked.length * shortlist > MOST_SHORTLISTED) {
    const excess = `would have over ${formatCount(MOST_SHORTLISTED)} rows in shortlists`;
    throw refusal(vectors, `${excess}; lower --sample, --shortlist or -k`);
  }
  const corpus = await readFinite(vectors);
  const queries = (given ? await readFinite(given) : corpus).take(tensor(picked));
  return { corpus, queries, selves: given ? findSelves(queries, corpus) : picked, metric, k, shortlist };
}

function notesOn(vectors: Vectors, { corpus, shortlist }: Experiment, choices: readonly Choice[]): string[] {
  const notes: string[] = [];
  if (choices.some(({ scheme }) => scheme === BINARY)) {
    notes.push(
      `binary+int8 rescores the ${formatCount(shortlist)} nearest by hamming in int8, and its size is of both`,
    );
    if (summarize(corpus).min >= 0) notes.push('binary keeps only signs, and these vectors have no negative values');
  }
  if (vectors.stored.quantization)
    notes.push(`the corpus is ${dtypeLabel(describeEntry(vectors.stored))} already, and its values count as the truth`);
  return notes;
}

function columnsOf({ k, corpus }: Experiment): Column<Outcome>[] {
  return [
    { title: 'format', cell: ({ format }) => format },
    figureColumn('size', ({ byteLength }) => formatBytes(byteLength)),
    figureColumn('of float32', ({ byteLength }) => formatShare(byteLength, corpus.byteLength)),
    figureColumn(`recall@${k}`, ({ recall }) => recall.toFixed(4)),
    figureColumn('queries/s', ({ queriesPerSecond }) => formatCount(Number(queriesPerSecond.toPrecision(3)))),
    figureColumn('one query', ({ secondsPerQuery }) => `${(1000 * secondsPerQuery).toFixed(3)} ms`),
  ];
}

function advice([rough, fine]: readonly Recommendation[], k: number): string {
  const best = fine.format === rough.format ? fine : rough;
  const further = fine !== best ? ` For ${fine.recall}, use ${fine.format}, or a VectorIndex, which rescores.` : '';
  return `Use ${best.format}: it is the smallest with a recall@${k} of ${best.recall} or more on these vectors.${further}`;
}

export async function reportRecall(
  vectors: Vectors,
  given: Vectors | undefined,
  flags: RecallFlags,
  readingNotes: readonly string[],
): Promise<void> {
  const { file, stored, rows, columns } = vectors;
  const choices = choicesFor(vectors, flags.to);
  const experiment = await experimentOn(vectors, given, flags);
  const { corpus, selves, metric, k, shortlist } = experiment;
  const formats: Outcome[] = [];
  await withProgress('Searching', corpus.byteLength * choices.length, async (advance) =>
    blaming(file.name, stored.name, undefined, () => {
      for (const outcomes of measureRecall(experiment, choices)) {
        formats.push(...outcomes);
        advance(corpus.byteLength);
      }
    }),
  );
  const notes = [...readingNotes, ...notesOn(vectors, experiment, choices)];
  const [sample, inCorpus] = [selves.length, selves.filter((row) => row >= 0).length];
  const recommended = recommend(formats);
  if (flags.json) {
    const settings = { rows, columns, metric, k, shortlist, sample, inCorpus };
    return printJson({ corpus: file.name, queries: given?.file.name, ...settings, formats, recommended, notes });
  }
  const source = given ? `${given.file.name}, ${formatCount(inCorpus)} of them rows of the corpus` : 'its own rows';
  printLines([
    `${file.name}: ${counted(rows, 'vector')} of ${counted(columns, 'value')}, by ${metric}`,
    `${counted(sample, 'query', 'queries')} from ${source}; none counts finding itself`,
    '',
    ...tableLines(columnsOf(experiment), formats),
    ...noteLines(notes),
    '',
    advice(recommended, k),
  ]);
}
