/** `search CORPUS QUERIES` */
import { searchFile, type SearchFileOptions, type SearchFileReport } from '../../convert/searching/search-file.js';
import { FLOAT32 } from '../../formats/dtypes.js';
import { figureColumn, type Column } from '../../reports/text.js';
import { formatElement } from '../../tensor/printing.js';
import { sourceOf } from '../input.js';
import { noteLines, printJson, printLines, tableLines } from '../output.js';
import { withStages } from '../progress.js';

export interface NearestFlags extends SearchFileOptions {
  readonly json?: boolean;
}

function resultLines({ results, metric }: SearchFileReport): string[] {
  const lines = results.flatMap((result) => result.matches.map((match, at) => ({ result, match, rank: at + 1 })));
  const [{ match }] = lines;
  const columns: (Column<(typeof lines)[number]> | false)[] = [
    { title: 'query', cell: ({ result }) => String(result.id ?? result.query) },
    figureColumn('rank', ({ rank }) => String(rank)),
    figureColumn('row', ({ match }) => String(match.row)),
    figureColumn(metric, ({ match }) => formatElement(match.score, FLOAT32)),
    match.id !== undefined && { title: 'id', cell: ({ match }) => String(match.id) },
  ];
  return tableLines(
    columns.filter((column) => column !== false),
    lines,
  );
}

export async function findNearest(corpus: string, queries: string, { json, ...options }: NearestFlags): Promise<void> {
  const report = await withStages((onProgress) =>
    searchFile(sourceOf(corpus), sourceOf(queries), { ...options, onProgress }),
  );
  if (json) printJson(report);
  else printLines([...resultLines(report), ...noteLines(report.notes)]);
}
