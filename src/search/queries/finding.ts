/** From queries to hits. */
import { checkInteger } from '../../core/arguments.js';
import { DemitensorError } from '../../core/errors.js';
import { times } from '../../core/numbers.js';
import type { Tensor } from '../../tensor/tensor.js';
import { rowRange } from '../inputs.js';
import { readTaskOptions, type Hit, type IndexSearchOptions } from '../options.js';
import { paced } from '../../core/pacing.js';
import type { Population } from '../rows/centre.js';
import { indexRows, readData, sizeOf, type Part } from '../rows/segment.js';
import type { Settings } from '../settings.js';
import { readFilter, type Filter } from './filters.js';
import { firstWidth, rescored, type Request } from './rescoring.js';
import { bestOf, foundIn, inReadingOrder, scan, slicesOf, type Found, type Ranking } from './scan.js';

const OPERATION = 'search';
const DEFAULT_K = 10;
/** So many queries share a pass over the codes. */
const QUERIES_AT_A_TIME = 32;
/** Finding a hit costs about as much as testing so many rows in order does. */
const HIT_COST = 32;

async function hitsOf(found: readonly Found[], signal?: AbortSignal): Promise<Hit[]> {
  const hits = new Map<Found, Hit>();
  const reads = inReadingOrder(found).map(async (picked) => {
    const data = await readData(picked);
    const rows = await paced(signal, () => indexRows(picked, data));
    picked.items.forEach((item, at) => hits.set(item, { id: rows[at].id, score: item.score, data: rows[at].data }));
  });
  await Promise.all(reads);
  return found.map((item) => hits.get(item)!);
}

/** `chosen` has the rows of each part that may be found, if not all may. */
async function nearest(
  request: Request,
  parts: readonly Part[],
  queries: Tensor,
  chosen?: Int32Array[],
): Promise<Hit[][]> {
  const { settings, k, signal } = request;
  const [count] = queries.shape;
  const rankings = times(count, (): Ranking[] => []);
  for (const [at, part] of parts.entries()) {
    const width = part.segment.finer ? firstWidth(request) : k;
    for (const slice of slicesOf(part, chosen?.[at], count)) {
      const own = await paced(signal, () => scan(slice, queries, width, settings.metric));
      own.forEach((ranking, query) => rankings[query].push(ranking));
    }
  }
  const hits: Hit[][] = [];
  for (const [query, own] of rankings.entries()) {
    const best = settings.rescore
      ? await rescored(request, queries.slice(query, query + 1), own)
      : await paced(signal, () => bestOf(own.flatMap(foundIn), k, settings.metric));
    hits.push(await hitsOf(best, signal));
  }
  return hits;
}

/** Most functions accept enough of the best rows, which spares calling them on all. `undefined` if this one does not. */
async function amongTheBest(
  request: Request,
  parts: readonly Part[],
  queries: Tensor,
  { accepts, mostHits }: { accepts: Required<Filter>['accepts']; mostHits: number },
): Promise<Hit[][] | undefined> {
  for (let k = 24 + 4 * request.k; k <= mostHits; k *= 8) {
    const all = await nearest({ ...request, k }, parts, queries);
    const kept = await paced(request.signal, () =>
      all.map((hits) => hits.filter(({ id, data }) => accepts({ id, data }))),
    );
    if (kept.every(({ length }) => length >= request.k)) return kept.map((hits) => hits.slice(0, request.k));
  }
  return undefined;
}

export async function findHits(
  settings: Settings,
  parts: readonly Part[],
  queries: Population,
  options: IndexSearchOptions<never> | undefined,
): Promise<Hit[][]> {
  const asked = readTaskOptions(OPERATION, options, ['k', 'filter', 'shortlist']);
  const { signal, onProgress } = asked;
  const wanted = checkInteger(OPERATION, 'k', asked.k ?? DEFAULT_K, 0);
  const shortlist =
    asked.shortlist === undefined ? undefined : checkInteger(OPERATION, 'shortlist', asked.shortlist, wanted);
  if (shortlist !== undefined && !settings.rescore)
    throw new DemitensorError('INVALID_ARGUMENT', `${OPERATION}: shortlist needs an index that was made with rescore`);
  const filter = readFilter(asked.filter);
  const request = { settings, k: Math.min(wanted, sizeOf(parts)), shortlist, signal };
  const mostHits = sizeOf(parts) / (HIT_COST * queries.count);

  let chosen: Int32Array[] | undefined;
  async function hitsFor(some: Tensor): Promise<Hit[][]> {
    if (request.k === 0) return times(some.shape[0], () => []);
    const accepts = !chosen && filter?.accepts;
    const early = accepts && (await amongTheBest(request, parts, some, { accepts, mostHits }));
    return early || nearest(request, parts, some, (chosen ??= await filter?.select(parts, signal)));
  }
  const hits: Hit[][] = [];
  while (hits.length < queries.count) {
    hits.push(
      ...(await hitsFor(
        queries.valuesAt(rowRange(hits.length, Math.min(hits.length + QUERIES_AT_A_TIME, queries.count))),
      )),
    );
    onProgress?.({ stage: 'queries', done: hits.length, total: queries.count });
  }
  return hits;
}
