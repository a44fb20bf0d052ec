/** Scores rows again by the finer copy, best estimate first, until no other row can be among the best. */
import { search } from '../../tensor/search.js';
import type { Tensor } from '../../tensor/tensor.js';
import { paced } from '../../core/pacing.js';
import { readFiner } from '../rows/finer.js';
import { distortionOf, type Settings } from '../settings.js';
import { boundOf, type Bound } from './error-bound.js';
import { bestOf, foundIn, inReadingOrder, meritOf, scan, type Found, type Ranking } from './scan.js';

export interface Request {
  readonly settings: Settings;
  readonly k: number;
  /** The most rows to rescore for a query. */
  readonly shortlist?: number;
  readonly signal?: AbortSignal;
}

interface Contender extends Found {
  /** The best merit that it may turn out to have. */
  readonly reach: number;
}

interface Front {
  ranking: Ranking;
  readonly bound: Bound;
  /** The rows that have been considered. */
  readonly seen: Set<number>;
}

/** How many times as many rows a slice is asked for, when its last could still be among the best. */
const WIDENING = 8;
const VALUES_AT_A_TIME = 1 << 18;

/** With a bound this is a last resort, against many equal rows. Without one it is the whole rule. */
function shortlistOf({ settings, k, shortlist }: Request): number {
  return shortlist === undefined ? (distortionOf(settings) ? 16_384 + 4 * k : 100 + 20 * k) : Math.max(shortlist, k);
}

/** How many rows to ask each slice for at first: enough that few are asked twice. */
export function firstWidth(request: Request): number {
  const distortion = distortionOf(request.settings) ?? Infinity;
  return Math.min(shortlistOf(request), 16 + Math.ceil(request.k * (2 + 30 * Math.sqrt(distortion))));
}

async function finerScores({ settings, signal }: Request, query: Tensor, rows: readonly Found[]): Promise<Found[]> {
  const step = Math.ceil(VALUES_AT_A_TIME / settings.dimensions);
  const scored: Found[] = [];
  for (let first = 0; first < rows.length; first += step) {
    const picks = inReadingOrder(rows.slice(first, first + step));
    const items = picks.flatMap(({ items }) => items);
    const values = await readFiner(settings, picks);
    const { indices, scores } = await paced(signal, () =>
      search(query, values, { k: items.length, metric: settings.metric }),
    );
    const own = scores.data as Float32Array;
    (indices.data as Int32Array).forEach((index, at) => scored.push({ ...items[index], score: own[at] }));
  }
  return scored;
}

function newContenders({ ranking, bound, seen }: Front, bar: number): Contender[] {
  const { slice, rows, scores } = ranking;
  const contenders: Contender[] = [];
  rows.forEach((row, at) => {
    const reach = bound(scores[at], row);
    if (reach < bar || seen.has(row)) return;
    seen.add(row);
    contenders.push({ segment: slice.segment, row, score: scores[at], reach });
  });
  return contenders;
}

/** The query is `[1, dimensions]`, and the rankings are each slice's `firstWidth` for it. */
export async function rescored(request: Request, query: Tensor, rankings: readonly Ranking[]): Promise<Found[]> {
  const { settings, k, signal } = request;
  const { metric } = settings;
  const values = query.toFloat32Array();
  // Rows that are staged in float32 have their true scores already.
  let best = bestOf(rankings.filter(({ slice }) => !slice.segment.finer).flatMap(foundIn), k, metric);
  const bar = (): number => (best.length < k ? -Infinity : meritOf(best[k - 1].score, metric));
  let fronts: Front[] = [];
  for (const ranking of rankings.filter(({ slice }) => slice.segment.finer)) {
    const bound = await paced(signal, () => boundOf(settings, ranking.slice.segment, values));
    fronts.push({ ranking, bound, seen: new Set() });
  }

  let left = shortlistOf(request);
  for (let width = firstWidth(request); ;) {
    let contenders = await paced(signal, () =>
      bestOf(
        fronts.flatMap((front) => newContenders(front, bar())),
        left,
        metric,
      ),
    );
    // Each round raises the bar, which spares reading some of the rest.
    for (let count = 2 * k; contenders.length > 0; count *= 2) {
      const next = contenders.slice(0, count);
      best = bestOf([...best, ...(await finerScores(request, query, next))], k, metric);
      left -= next.length;
      contenders = contenders.slice(count).filter(({ reach }) => reach >= bar());
    }
    fronts = fronts.filter(
      ({ ranking: { scores }, bound }) => scores.length === width && bound(scores[width - 1]) >= bar(),
    );
    if (left === 0 || fronts.length === 0) return best;
    width *= WIDENING;
    for (const front of fronts)
      [front.ranking] = await paced(signal, () => scan(front.ranking.slice, query, width, metric));
  }
}
