/** Every operation, over dtypes, layouts and shapes. DEMITENSOR_TEST_SEED draws other combinations. */
import { it } from 'node:test';
import { onEachBackend } from '../support/backends.js';
import { FORMATS, named } from '../support/codes.js';
import { SEED, seeded } from '../support/random.js';
import { ELEMENTWISE } from './support/elementwise.js';
import { MOVING } from './support/moving.js';
import { ROWS } from './support/rows.js';
import { range, Trial } from './support/trial.js';

const BACKENDS = ['avx512', 'avx2', 'wasm', 'neon'];
const SHAPES = [[], [0], [1], [3, 0], [0, 2, 3], [37], [1100], [5, 19], [33, 3], [17, 1, 18], [3, 4, 5], [2, 9, 3, 10]];

onEachBackend('operations', (backend) => {
  Object.entries({ ...ELEMENTWISE, ...ROWS, ...MOVING }).forEach(([name, operation], index) => {
    it(name, () => {
      const random = seeded(1000 * SEED + 3 * index + BACKENDS.indexOf(backend.name));
      for (const format of FORMATS) {
        for (let checked = false; !checked;) {
          const trial = new Trial(random.uint32(), format, random.pick(SHAPES));
          const made = operation(trial);
          if (made) trial.check(name, made);
          // An empty result proves little. Only bool has operations that no shape suits.
          checked = made ? made.values.length > 0 : format.kind === 'bool';
        }
      }
    });
  });

  it('takes every tail length', () => {
    const operations = { ...ELEMENTWISE, ...ROWS };
    const pairs = [
      ['gelu', 'bfloat16'],
      ['isNaN', 'float64'],
      ['abs', 'int4'],
      ['sum', 'float16'],
      ['max', 'int8'],
      ['argmin', 'float64'],
      ['softmax', 'float32'],
      ['cumsum', 'int16'],
      ['topk indices', 'float32'],
    ];
    for (const [name, dtype] of pairs) {
      for (const length of range(68)) {
        for (const axis of [0, 1]) {
          const trial = new Trial(length, named(dtype), [9, length + 1], { axes: [axis], plain: true });
          trial.check(name, operations[name](trial)!);
        }
      }
    }
  });
});
