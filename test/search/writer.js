/** `writer.js FOLDER` saves one generation after another until it is killed, and prints each that has been saved. */
import { writeSync } from 'node:fs';
import { configure, randn } from '../../dist/index.js';
import { VectorIndex } from '../../dist/search/index.js';

configure({ threads: 1 });
const index = await VectorIndex.open(process.argv[2], { dimensions: 16 });
const idsOf = (generation, count) => Array.from({ length: count }, (_, at) => `${generation}/${at}`);
for (let generation = ((await index.get('last'))?.data ?? 0) + 1; ; generation++) {
  const ids = [...idsOf(generation, 300), 'last'];
  await index.upsert(ids, randn([ids.length, 16], { seed: generation }), { data: ids.map(() => generation) });
  await index.delete(idsOf(generation - 2, 200));
  await index.save();
  writeSync(1, `${generation}\n`);
}
