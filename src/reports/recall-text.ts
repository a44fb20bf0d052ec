/** When a report of recall is offered, and how it is worded, in a terminal and in the page. It loads no kernel. */
import { describeEntry, dtypeLabel, type StoredTensor } from '../io/format.js';
import type { RecallOutcome, RecallReport } from './recall.js';
import { figureColumn, formatBytes, formatCount, formatShare, type Column } from './text.js';

export const USUAL_K = 10;

/** With no more than `k` others, every format finds every row. */
export const hasRowsForRecall = (rows: number, k = USUAL_K): boolean => rows > k + 1;

export function recallColumns({ k, formats: [truth] }: RecallReport): Column<RecallOutcome>[] {
  return [
    { title: 'format', cell: ({ format }) => format },
    figureColumn('size', ({ byteLength }) => formatBytes(byteLength)),
    figureColumn('of float32', ({ byteLength }) => formatShare(byteLength, truth.byteLength)),
    figureColumn(`recall@${k}`, ({ recall }) => recall.toFixed(4)),
    figureColumn('queries/s', ({ queriesPerSecond }) => formatCount(Number(queriesPerSecond.toPrecision(3)))),
    figureColumn('one query', ({ secondsPerQuery }) => `${(1000 * secondsPerQuery).toFixed(3)} ms`),
  ];
}

export function recallAdvice({ k, recommended: [rough, fine] }: RecallReport): string {
  const best = fine.format === rough.format ? fine : rough;
  const further = fine !== best ? ` For ${fine.recall}, use ${fine.format}, or a VectorIndex, which rescores.` : '';
  return `Use ${best.format}: it is the smallest with a recall@${k} of ${best.recall} or more on these vectors.${further}`;
}

export function notesOnTruth(stored: StoredTensor): string[] {
  if (!stored.quantization) return [];
  return [`the corpus is ${dtypeLabel(describeEntry(stored))} already, and its values count as the truth`];
}
