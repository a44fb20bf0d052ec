/** What `quantize` and `search` say and give inside `compile`. */
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { compile, ones, quantize, search, tensor } from '../../src/index.js';

it('names the bad scale, zero point or value, as an eager call does', () => {
  const column = (second: number) => tensor([[1], [second], [2]]);
  const program = (x, options) => quantize(x, 'int8', options);
  const CASES = [
    [ones([3, 4]), { scale: column(-7) }, /scale must be finite.*not -7$/],
    [ones([3, 4]), { scale: column(NaN) }, /scale must be finite.*not NaN$/],
    [ones([3, 4]), { scale: column(1), zeroPoint: column(300) }, /zeroPoint must be.*-128 to 127, not 300$/],
    [column(-Infinity), {}, /row 1 has -Infinity in column 0/],
  ] as const;
  for (const call of [program, compile(program)]) {
    for (const [x, options, message] of CASES)
      assert.throws(() => call(x, options), { code: 'INVALID_ARGUMENT', message });
  }
});

it('pads with -1 where a mask would shorten an eager search', () => {
  const program = (mask) => search(tensor([1]), tensor([[3], [9], [5], [7]]), { k: 3, mask });
  const mask = tensor([1, 0, 1, 0], { dtype: 'bool' });
  const [eager, traced] = [program, compile(program)].map((call) => Object.values(call(mask)).map((x) => x.toArray()));
  assert.deepEqual(eager, [
    [2, 0],
    [5, 3],
  ]);
  assert.deepEqual(traced, [
    [2, 0, -1],
    [5, 3, NaN],
  ]);
});
