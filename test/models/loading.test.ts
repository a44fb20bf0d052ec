/** What keeps loading lean must change no result. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Tokenizer as Library } from '@huggingface/tokenizers';
import { recycling } from '../../src/backends/memory.js';
import { times } from '../../src/core/numbers.js';
import { full } from '../../src/index.js';
import { inPlaceOf } from '../../src/models/recycling.js';
import { TokenTable } from '../../src/models/text/token-table.js';
import { Tokenizer } from '../../src/models/text/tokenizer.js';
import { seeded, SEED } from '../support/random.js';

it('uses the memory of a spent tensor again, once, and never that of one which a view keeps', async () => {
  const filled = (value: number) => full([100, 100], value).add(0);
  const outside = filled(0);
  await recycling(async () => {
    const [spent, viewed] = [filled(1), filled(2)];
    const [sum, view] = [inPlaceOf([spent, spent, outside], spent.add(4)), inPlaceOf(viewed, viewed.transpose())];
    const later = times(3, (at) => sum.add(at + 1));
    assert.equal(later[0].data.buffer, spent.data.buffer);
    assert.deepEqual(
      [outside, view, sum, ...later].map((x) => [x.min().item(), x.max().item()]),
      [0, 2, 5, 6, 7, 8].map((value) => [value, value]),
    );
  });
});

it("merges as the library's own tables do, with merges that repeat or are of no token", () => {
  const random = seeded(SEED);
  for (let trial = 0; trial < 40; trial++) {
    const pieces = ['a', 'b', '1', '"', '😀'];
    const pairs = times(random.integer(0, 60), () => {
      const pair = times(2, () => random.pick(pieces.slice(0, 12)));
      pieces.push(pair.join(''));
      return pair;
    });
    const tokens = ['?', ...new Set(pieces.filter(() => random.integer(0, 9) > 0))];
    const definition = {
      ...{ normalizer: null, pre_tokenizer: null, post_processor: null, decoder: null },
      added_tokens: [{ id: tokens.length + 2, content: '<s>', special: true }],
      model: {
        type: 'BPE',
        vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
        merges: trial % 2 ? pairs : pairs.map((pair) => pair.join(' ')),
        unk_token: '?',
      },
    };
    const [ours, theirs] = [new Tokenizer('test', definition), new Library(definition, {})];
    const text = times(100, () => random.pick([...pieces, '<s>', 'z'])).join('');
    const { ids } = theirs.encode(text);
    assert.deepEqual(ours.idsOf(ours.split(text)), ids);
    assert.equal(ours.decode(ids), theirs.decode(ids, { clean_up_tokenization_spaces: false }));
  }
});

it('finds tokens in a table as a Map would', () => {
  const random = seeded(SEED);
  const word = (longest: number) =>
    times(random.integer(0, longest), () => random.pick(['a', 'b', '\0', '▁', '😀', '\udc80'])).join('');
  for (const [count, longest] of [
    [0, 1],
    [1, 1],
    [3000, 5],
    [200, 100],
  ]) {
    const tokens = times(count, () => word(longest));
    const [table, ids] = [new TokenTable(tokens), new Map(tokens.map((token, id) => [token, id]))];
    for (const token of [...tokens, ...times(500, () => word(6))]) assert.equal(table.get(token), ids.get(token));
    assert.deepEqual(
      times(count + 2, (at) => table.at(at - 1)),
      [undefined, ...tokens, undefined],
    );
  }
});

it("takes no name of an object's for a token", () => {
  const model = { type: 'WordPiece', vocab: { '?': 0, valueOf: 1 }, unk_token: '?', continuing_subword_prefix: '##' };
  const tokenizer = new Tokenizer('test', { model, pre_tokenizer: { type: 'WhitespaceSplit' } });
  assert.deepEqual(tokenizer.idsOf(tokenizer.split('constructor __proto__ valueOf')), [0, 0, 1]);
});
