/** `search CORPUS --recall` */
import { prepareRecall, storedMatrix, type Matrix, type RecallSettings } from '../../reports/recall-report.js';
import { notesOnTruth, recallAdvice, recallColumns } from '../../reports/recall-text.js';
import { counted, formatCount } from '../../reports/text.js';
import { noteLines, printJson, printLines, tableLines } from '../output.js';
import { withProgress } from '../progress.js';
import { readVectors, type Vectors } from './vectors.js';

export interface RecallFlags extends RecallSettings {
  readonly k: number;
  readonly json?: boolean;
}

const matrixOf = (vectors: Vectors): Matrix =>
  storedMatrix(vectors.file.name, vectors.stored, vectors.rows, () => readVectors(vectors));

export async function reportRecall(
  vectors: Vectors,
  given: Vectors | undefined,
  flags: RecallFlags,
  readingNotes: readonly string[],
): Promise<void> {
  const { file, stored } = vectors;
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
