/** Runs a map of rotated codes with a thread for each row, and with the CPU's bits. */
import { UINT32 } from '../../formats/dtypes.js';
import type { Value } from '../../ir/nodes.js';
import { wordsInRow, type RowMap } from '../../kernels/rotation/row-map.js';
import { permuted, sliced, type View } from '../../kernels/view.js';
import { rowsOf } from '../../ops/scoring.js';
import type { ShaderPlan } from '../plan.js';
import { copyInto } from './elementwise.js';

/** How many words of rows are worked on at a time. */
const SLAB_WORDS = 1 << 23;

function mapSlab(plan: ShaderPlan, map: RowMap, [input, centre, signs]: readonly View[], output: View): void {
  const [rows] = input.shape;
  // Neighbouring threads get neighbouring words.
  const memory = plan.temporary({ format: UINT32, shape: [wordsInRow(map), rows] });
  const firstWords = (count: number): View => sliced(permuted(memory, [1, 0]), { axis: 1, start: 0, count, step: 1 });
  copyInto(plan, { ...firstWords(map.inputWords), format: map.input }, input);
  plan.dispatch(`rows.${map.name}`, (shader) => {
    const [own, count] = [shader.let(`group * ${shader.threads}u + thread`), shader.uniform(rows)];
    shader.line(`if (${own} >= ${count}) { return; }`);
    const words = shader.buffer(memory.storage, 1, 'read_write');
    const name = shader.define(['row'], (b) => {
      const place = (index: Value): Value => b.advance(b.input('row', 'int'), index, b.input(count, 'int'));
      const read = (array: string, index: Value, type: 'f32' | 'i32'): Value =>
        b.inArray(array, () => b.load(b.mul(index, 4), type));
      b.exactly(() =>
        map.build(b, {
          get: (index) => read(words, place(index), 'f32'),
          set: (index, word) => b.inArray(words, () => b.store(b.mul(place(index), 4), word)),
          centre: (column) => read(shader.buffer(centre.storage), column, 'f32'),
          signs: (column) => read(shader.buffer(signs.storage), column, 'i32'),
        }),
      );
      return [b.constant('i32', 0)];
    });
    shader.line(`_ = ${name}(${own});`);
    return Math.ceil(rows / shader.threads);
  });
  copyInto(plan, output, firstWords(map.outputWords));
}

export function mapRows(plan: ShaderPlan, map: RowMap, [input, centre, signs]: readonly View[], output: View): void {
  const shared = [centre, signs].map((view) =>
    copyInto(plan, plan.temporary({ format: view === signs ? UINT32 : view.format, shape: view.shape }), view),
  );
  const [[rows], step] = [input.shape, Math.ceil(SLAB_WORDS / wordsInRow(map))];
  for (let first = 0; first < rows; first += step) {
    const part = (view: View): View => rowsOf(view, first, Math.min(rows - first, step));
    mapSlab(plan, map, [part(input), ...shared], part(output));
  }
}
