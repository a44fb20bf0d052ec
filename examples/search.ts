/** Opens an index, and prints the ten best passages for each query. */
import { parseArgs } from 'node:util';
import { DEFAULT_FOLDER, openSearch } from './support/model.js';

const { values: options, positionals: queries } = parseArgs({
  options: { index: { type: 'string', default: DEFAULT_FOLDER } },
  allowPositionals: true,
});
if (queries.length === 0) throw new Error('Give one or more queries');
const find = await openSearch(options.index);

for (const query of queries) {
  console.log(query);
  for (const { score, data } of await find(query)) console.log(`  ${score.toFixed(3)}  ${data.text}`);
}
