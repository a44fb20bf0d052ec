/** `search CORPUS --recall` */
import { readVectors, withVectors, type Choosing, type Vectors } from '../../convert/searching/vectors.js';
import { prepareRecall, storedMatrix, type Matrix, type RecallSettings } from '../../reports/recall-report.js';
import { notesOnTruth, recallAdvice, recallColumns } from '../../reports/recall-text.js';
import { counted, formatCount } from '../../reports/text.js';
import { sourceOf } from '../input.js';
import { noteLines, printJson, printLines, tableLines } from '../output.js';
import { withProgress, withStages } from '../progress.js';

export interface RecallFlags extends RecallSettings, Choosing {
  readonly k: number;
  readonly json?: boolean;
}

async function measureAndPrint(
  vectors: Vectors,
  given: Vectors | undefined,
  flags: RecallFlags,
  readingNotes: readonly string[],
): Promise<void> {
  const { file, stored } = vectors;
  const matrixOf = (each: Vectors): Matrix =>
    storedMatrix(each.file.name, each.stored, each.rows, () => readVectors(each, flags));
  const measure = await prepareRecall(matrixOf(vectors), given && matrixOf(given), flags);
  const report = await withProgress('Searching', undefined, measure);
  const notes = [...readingNotes, ...report.notes, ...notesOnTruth(stored)];
  if (flags.json) return printJson({ corpus: file.name, queries: given?.file.name, ...report, notes });
  const { rows, columns, metric, sample, inCorpus, formats } = report;
  const source = given ? `${given.file.name}, ${formatCount(inCorpus)} of them rows of the corpus` : 'its own rows';
  printLines([
    `${file.name}: ${counted(rows, 'vector')} of ${counted(columns, 'value')}, by ${metric}`,
    `${counted(sample, 'query', 'queries')} from ${source}; none counts finding itself`,
    '',
    ...tableLines(recallColumns(report), formats),
    ...noteLines(notes),
    '',
    recallAdvice(report),
  ]);
}

export function reportRecall(corpus: string, queries: string | undefined, flags: RecallFlags): Promise<void> {
  const sources = [sourceOf(corpus), queries === undefined ? undefined : sourceOf(queries)] as const;
  return withStages((onProgress) => {
    const own = { ...flags, onProgress };
    return withVectors('search', sources, own, (vectors, given, notes) => measureAndPrint(vectors, given, own, notes));
  });
}
