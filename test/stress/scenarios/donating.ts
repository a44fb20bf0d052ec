/** A compiled step that keeps its state in donated tensors, against the same steps run eagerly on copies. */
import { compile, compileAsync, tensor, type Tensor } from '../../../src/index.js';
import { uniform } from '../../graph/support.js';
import type { Random } from '../../support/random.js';
import { someSizes, sometimes } from '../draws.js';
import { collectYoung } from '../memory.js';
import { assertSameOutcome } from '../outcomes.js';
import { usingAny } from '../setups.js';

type State = [Tensor, Tensor];

/** Each reads its state in a way that writing over it too early would spoil. All round the same, fused or not. */
const STEPS: Record<string, (state: State, row: Tensor, at: Tensor) => State> = {
  'a cache': ([a, b], row, at) => [a.update(row, { at }), b.maximum(a)],
  swapping: ([a, b], row) => [b, a.add(row)],
  reversing: ([a, b], row) => [a.slice(undefined, undefined, { step: -1 }).sub(b), b.minimum(row)],
  'a reduction': ([a, b]) => [a.sub(a.max({ axis: 0, keepDims: true })), a.minimum(b)],
  'a row of itself': ([a, b], _, at) => [a.update(a.slice(-1).neg(), { at }), b.update(a.slice(0, 1), { at })],
  'one result twice': ([a, b]) => [a.add(b)].flatMap((sum) => [sum, sum]) as State,
};

export async function donating(random: Random) {
  const [name, step] = random.pick(Object.entries(STEPS));
  const [rows, columns] = someSizes(random, 2, sometimes(random, 4) ? 1 << 18 : 1 << 10);
  const dtype = random.pick(['float32', 'float32', 'float64']);
  const draw = (height: number) => uniform(random, [height, columns]).to(dtype);
  const compiled = random.pick([compile, compileAsync])(step, { donate: [0] });
  let expected: State = [draw(rows), draw(rows)];
  let state = expected.map((each) => each.neg().neg()) as State;
  for (let call = 0; call < 4; call++) {
    const [row, at] = [draw(1), tensor(random.integer(0, rows - 1), { dtype: 'int32' })];
    expected = step(expected, row, at);
    const running = usingAny(random, () => compiled(state, row, at));
    collectYoung();
    state = await running;
    assertSameOutcome(state, expected, `${name} of ${dtype}[${rows},${columns}], call ${call}`);
  }
}
