/** Random calls on an index, and on a Map that does the same. */
import assert from 'node:assert/strict';
import { VectorIndex, type IndexFilter, type IndexOptions, type RowId } from '../../src/search/index.js';
import { type Random } from '../support/random.js';
import { range, rowsOf, SCORES, segmentsIn } from './vectors.js';

type Data = { group: number; tags: string[]; text?: string } | undefined;
type Model = Map<RowId, { vector: number[]; data: Data }>;
type Keeps = (id: RowId, data: Data) => boolean;

const DIMENSIONS = 32;
const TAGS = ['a', 'é', '__proto__', '1'];

const idOf = (number: number): RowId => [number >> 2, `${number >> 2}`, `ü\ud800"${number}`, -number / 8][number % 4];

const dataOf = (random: Random): Data =>
  random.integer(0, 5) === 0
    ? undefined
    : {
        group: random.integer(0, 40),
        tags: TAGS.filter(() => random.integer(0, 2) === 0),
        text: '猫'.repeat(random.integer(0, 300)),
      };

function someIds(random: Random, count: number): RowId[] {
  return [...new Set(range(count).map(() => idOf(random.integer(0, 6000))))];
}

function someFilter(random: Random): [IndexFilter<Data> | undefined, Keeps] {
  const [ids, group, tag] = [someIds(random, random.pick([5, 300, 3000])), random.integer(0, 40), random.pick(TAGS)];
  const listed = new Set(ids);
  return random.pick<[IndexFilter<Data> | undefined, Keeps]>([
    [undefined, () => true],
    [[...ids, ...ids], (id) => listed.has(id)],
    [{ group }, (_, data) => data?.group === group],
    [{ tags: tag }, (_, data) => !!data?.tags.includes(tag)],
    [
      { tags: [tag, 'a'], group: [group, 3, 'x'] },
      (_, data) => !!data?.tags.some((each) => each === tag || each === 'a') && [group, 3].includes(data.group),
    ],
    [({ id }) => typeof id === 'number', (id) => typeof id === 'number'],
    [({ data }) => data?.group === group, (_, data) => data?.group === group],
  ]);
}

/** The model is read before the search is waited for, so later writes must not show. */
async function checkSearch(index: VectorIndex<Data>, model: Model, random: Random, tolerance: number) {
  const [[query], k, [filter, keeps]] = [
    rowsOf(1, DIMENSIONS, random.uint32()),
    random.pick([1, 3, 10, 50]),
    someFilter(random),
  ];
  const kept = new Map([...model].filter(([id, { data }]) => keeps(id, data)));
  const scoreOf = (id: RowId): number => SCORES[index.metric](query, kept.get(id)!.vector);
  const sign = index.metric === 'euclidean' ? -1 : 1;
  const expected = [...kept.keys()]
    .map(scoreOf)
    .sort((a, b) => sign * (b - a))
    .slice(0, k);
  const hits = await index.search(query, { k, filter });
  assert.equal(new Set(hits.map(({ id }) => id)).size, expected.length);
  hits.forEach(({ id, score, data }, at) => {
    assert.ok(kept.has(id), `${id} should not be found`);
    assert.deepEqual(data, kept.get(id)!.data);
    assert.ok(Math.abs(score - scoreOf(id)) < tolerance, `${id} has the score ${score}, not ${scoreOf(id)}`);
    assert.ok(at === 0 || sign * (hits[at - 1].score - score) >= 0);
  });
  const worst = expected.at(-1)!;
  return { hits: hits.length, missed: hits.filter(({ id }) => sign * (worst - scoreOf(id)) > 2 * tolerance).length };
}

type Setup = [IndexOptions, 'folder' | 'memory', tolerance: number];

export const SETUPS: Setup[] = [
  [{}, 'folder', 1e-3],
  [{ dtype: 'rq1', metric: 'euclidean' }, 'folder', 1e-2],
  [{ dtype: 'rq2', metric: 'dot', rescore: 'float32' }, 'memory', 1e-4],
  [{ dtype: 'int4', metric: 'dot' }, 'folder', 2e-2],
  [{ dtype: 'float32', metric: 'euclidean' }, 'folder', 1e-4],
];

export async function followMap(random: Random, [settings, place, tolerance]: Setup, folder: string) {
  const options = { dimensions: DIMENSIONS, ...settings };
  let index = place === 'memory' ? VectorIndex.inMemory<Data>(options) : await VectorIndex.open<Data>(folder, options);
  let [model, saved]: Model[] = [new Map(), new Map()];
  const searches: ReturnType<typeof checkSearch>[] = [];

  for (let step = 0; step < 32; step++) {
    // It overlaps whatever comes next.
    searches.push(checkSearch(index, model, random, tolerance));
    const ids = someIds(random, random.pick([0, 1, 1, 7, 400, 400, 2600]));
    const action = random.pick([
      'upsert',
      'upsert',
      'upsert',
      'delete',
      ...(place === 'folder' ? ['save', 'reopen'] : []),
    ]);
    if (action === 'upsert') {
      const [vectors, data] = [rowsOf(ids.length, DIMENSIONS, random.uint32()), ids.map(() => dataOf(random))];
      await index.upsert(ids, vectors, { data });
      ids.forEach((id, at) => model.set(id, { vector: vectors[at], data: data[at] }));
    } else if (action === 'delete') {
      assert.equal(await index.delete([...ids, ...ids]), ids.filter((id) => model.delete(id)).length);
    } else if (action === 'save') {
      await index.save({ compact: random.pick([true, false]) });
      saved = new Map(model);
      assert.ok(segmentsIn(folder).length < 25);
    } else {
      const save = random.pick([true, true, false]);
      await index.close({ save });
      [model, saved] = [new Map(save ? model : saved), new Map(save ? model : saved)];
      index = await VectorIndex.open<Data>(folder);
    }
    assert.equal(index.size, model.size);
    for (const id of ids.slice(0, 5)) {
      assert.equal(index.has(id), model.has(id));
      assert.deepEqual((await index.get(id))?.data, model.get(id)?.data);
    }
  }
  assert.deepEqual(new Set(index.ids()), new Set(model.keys()));
  await index.close();
  const counts = await Promise.all(searches);
  const [hits, missed] = (['hits', 'missed'] as const).map((name) => counts.reduce((sum, each) => sum + each[name], 0));
  assert.ok(missed <= (index.rescore ? 1 + hits / 100 : 0), `${missed} of ${hits} were missed`);
}
