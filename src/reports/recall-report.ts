/** Sets up the measuring of recall on some vectors, for the command, the page and a program alike. */
import { advise } from '../core/audience.js';
import { nextTurn } from '../core/host.js';
import { FLOAT32 } from '../formats/dtypes.js';
import { BINARY, findScheme } from '../formats/schemes.js';
import type { StoredTensor } from '../io/format.js';
import { blaming, tensorError } from '../io/messages.js';
import type { Advance } from '../io/progress.js';
import { MOST_MAPPED_COLUMNS } from '../kernels/rotation/row-map.js';
import { sampleRows } from '../search/rows/sampling.js';
import { tensor } from '../tensor/creation.js';
import { summarize } from '../tensor/statistics.js';
import type { Tensor } from '../tensor/tensor.js';
import { choicesOf, type Choice } from './planning/choices.js';
import type { ListedTarget } from './planning/target-list.js';
import { findSelves, outcomesOf, recommend, type Experiment, type RecallOutcome, type RecallReport } from './recall.js';
import { hasRowsForRecall, USUAL_K } from './recall-text.js';
import { counted, formatCount } from './text.js';

/** Vectors that are read only once their sizes have passed the checks. */
export interface Matrix {
  readonly rows: number;
  readonly columns: number;
  /** In float32. */
  read(): Promise<Tensor>;
  /** An error that names them. */
  refusal(problem: string): Error;
  /** Makes the errors of a step name them. */
  blame<T>(step: () => T): T;
}

/** So many rows of a file's tensor. */
export function storedMatrix(file: string, { name, shape }: StoredTensor, rows: number, read: Matrix['read']): Matrix {
  return {
    ...{ rows, columns: shape.at(-1)!, read },
    refusal: (problem) => tensorError('INVALID_ARGUMENT', file, name, problem),
    blame: (step) => blaming(file, name, undefined, step),
  };
}

export interface RecallSettings {
  readonly k?: number;
  readonly metric?: Experiment['metric'];
  readonly to?: string | readonly ListedTarget[];
  readonly sample?: number;
  readonly shortlist?: number;
}

const USUAL_SAMPLE = 1000;
const SHORTLIST_FACTOR = 10;
/** Over all queries. They are held in memory. */
const MOST_SHORTLISTED = 50_000_000;

function choicesFor({ columns, refusal }: Matrix, asked: RecallSettings['to']): Choice[] {
  const fourBits = columns % findScheme('q4_0')!.multiple === 0 ? 'q4_0' : 'int4:32';
  const rotated = columns <= MOST_MAPPED_COLUMNS ? 'rq4,rq2,rq1' : '';
  const choices = [...choicesOf(FLOAT32.name), ...choicesOf(asked ?? `float16,int8,${rotated},${fourBits},binary`)];
  const misfit = choices.find(({ scheme }) => scheme && columns % scheme.multiple !== 0);
  if (misfit) {
    const needed = `${misfit.label} needs a multiple of ${misfit.scheme!.multiple}`;
    throw refusal(`has vectors of ${counted(columns, 'value')}, but ${needed}`);
  }
  return choices.filter(({ label }, at) => at === 0 || label !== FLOAT32.name);
}

async function readFinite({ read, refusal }: Matrix): Promise<Tensor> {
  const values = await read();
  const finite = values.largestMagnitude({ axis: -1 }).isFinite();
  if (finite.all().item()) return values;
  throw refusal(`has Inf or NaN in row ${finite.argmin().item()} as float32; recall needs finite values`);
}

async function experimentOn(vectors: Matrix, given: Matrix | undefined, settings: RecallSettings): Promise<Experiment> {
  const { k = USUAL_K, metric = 'dot', sample = USUAL_SAMPLE, shortlist: asked = SHORTLIST_FACTOR * k } = settings;
  if (!hasRowsForRecall(vectors.rows, k)) {
    const advice = advise({ program: 'lower k', command: 'lower -k' });
    throw vectors.refusal(`has ${counted(vectors.rows, 'row')}, too few for recall@${k}; ${advice}`);
  }
  const { rows: available } = given ?? vectors;
  const [picked, shortlist] = [sampleRows(available, Math.min(sample, available)), Math.min(asked, vectors.rows)];
  if (picked.length * shortlist > MOST_SHORTLISTED) {
    const advice = advise({ program: 'lower sample, shortlist or k', command: 'lower --sample, --shortlist or -k' });
    throw vectors.refusal(`would have over ${formatCount(MOST_SHORTLISTED)} rows in shortlists; ${advice}`);
  }
  const corpus = await readFinite(vectors);
  const queries = (given ? await readFinite(given) : corpus).take(tensor(picked));
  return { corpus, queries, selves: given ? findSelves(queries, corpus) : picked, metric, k, shortlist };
}

function notesOn({ corpus, shortlist }: Experiment, choices: readonly Choice[]): string[] {
  if (!choices.some(({ scheme }) => scheme === BINARY)) return [];
  return [
    `binary+int8 rescores the ${formatCount(shortlist)} nearest by hamming in int8, and its size is of both`,
    ...(summarize(corpus).min >= 0 ? ['binary keeps only signs, and these vectors have no negative values'] : []),
  ];
}

/** Reads and checks the vectors. What it gives does the searches, and counts the corpus's bytes after each format. */
export async function prepareRecall(
  vectors: Matrix,
  queries: Matrix | undefined,
  settings: RecallSettings,
): Promise<(advance: Advance) => Promise<RecallReport>> {
  const choices = choicesFor(vectors, settings.to);
  const experiment = await experimentOn(vectors, queries, settings);
  const { corpus, selves, metric, k, shortlist } = experiment;
  return async (advance) => {
    const formats: RecallOutcome[] = [];
    const steps = outcomesOf(experiment, choices);
    for (let step; !(step = vectors.blame(() => steps.next())).done;) {
      formats.push(...step.value);
      await nextTurn();
      advance(corpus.byteLength, corpus.byteLength * choices.length);
    }
    return {
      ...{ rows: vectors.rows, columns: vectors.columns, metric, k, shortlist },
      sample: selves.length,
      inCorpus: selves.filter((row) => row >= 0).length,
      formats,
      recommended: recommend(formats),
      notes: notesOn(experiment, choices),
    };
  };
}
