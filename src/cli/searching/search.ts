import { closeAll, openPair, readingNotes } from '../../convert/pairs.js';
import type { ReaderOptions } from '../../io/options.js';
import type { OpenContents } from '../../io/reading.js';
import { openInput, readerFlagsOf, sourceOf } from '../input.js';
import { withStages } from '../progress.js';
import { findNearest, type NearestFlags } from './nearest.js';
import { reportRecall, type RecallFlags } from './recall.js';
import { checkColumns, vectorsIn } from './vectors.js';

export interface SearchFlags extends ReaderOptions, NearestFlags, Omit<RecallFlags, 'metric'> {
  readonly recall?: boolean;
  readonly tensor?: string;
  readonly queryTensor?: string;
  readonly queryField?: string;
  readonly queryId?: string;
}

async function run(flags: SearchFlags, ...files: OpenContents[]): Promise<void> {
  const { tensor, queryTensor } = flags;
  const corpus = vectorsIn(files[0], '--tensor', tensor);
  const queries = files[1] && vectorsIn(files[1], '--query-tensor', queryTensor);
  if (queries) checkColumns(corpus, queries);
  const notes = readingNotes(files);
  if (flags.recall) await reportRecall(corpus, queries, flags as RecallFlags, notes);
  else await findNearest(corpus, queries, flags, notes);
}

export async function search(corpus: string, queries: string | undefined, flags: SearchFlags): Promise<void> {
  if (queries === undefined) {
    const file = await openInput('search', corpus, flags);
    return run(flags, file).finally(file.close);
  }
  const { queryField: field, queryId: id } = flags;
  const own = { ...(field !== undefined && { field }), ...(id !== undefined && { id }) };
  const files = await withStages((onProgress) =>
    openPair('search', [sourceOf(corpus), sourceOf(queries)], { ...readerFlagsOf('search', flags), onProgress }, own),
  );
  await run(flags, ...files).finally(() => closeAll(files));
}
