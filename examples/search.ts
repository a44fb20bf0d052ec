/** Opens an index, and prints the ten best passages for each query. */
import { parseArgs } from 'node:util';
import { hitsOf } from './support/hits.js';
import { DEFAULT_FOLDER, loadIndex, nearest } from './support/index-folder.js';
import { loadModel } from './support/model.js';

const { values: options, positionals: queries } = parseArgs({
  options: { index: { type: 'string', default: DEFAULT_FOLDER } },
  allowPositionals: true,
});
if (queries.length === 0) throw new Error('Give one or more queries');
const index = await loadIndex(options.index);
const { embed } = await loadModel(index.model, index.precision);

for (const query of queries) {
  console.log(query);
  const vector = await embed([query], { kind: 'query' });
  for (const { score, text } of hitsOf(nearest(vector, index, 10), index.passages))
    console.log(`  ${score.toFixed(3)}  ${text}`);
}
