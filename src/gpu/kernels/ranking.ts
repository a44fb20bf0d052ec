/** Finds the largest keys of each row by merging sorted runs, and dropping whatever falls past the first `k`. */
import { product, times } from '../../core/numbers.js';
import { INT32 } from '../../formats/dtypes.js';
import { inputTerm } from '../../kernels/fused/terms.js';
import { permuted, reshaped, type View } from '../../kernels/view.js';
import { positionViews } from '../../ops/buffers.js';
import { orderingTerm } from '../../kernels/select/ordering.js';
import type { ShaderPlan } from '../plan.js';
import { writeRun } from '../wgsl/memory.js';
import { Walk } from '../wgsl/walk.js';
import { computed, write } from './elementwise.js';

/** Int32s of shape `[rows, n]`. A label goes wherever its key does. */
export interface Entries {
  readonly keys: View;
  readonly labels: View;
}

/** Labels that count along each row, from `first`. */
export function countingLabels(shape: readonly number[], first = 0): View {
  return { ...positionViews(shape, first, [0, 1])[0], format: INT32 };
}

/** Merges each two neighbouring runs. An entry's place is its own in its run, plus how many of the other's beat it. */
function merged(plan: ShaderPlan, entries: Entries, run: number, longer: number): Entries {
  const { keys, labels } = entries;
  const [rows, length] = keys.shape;
  const shape = [rows, Math.floor(length / (2 * run)) * longer + Math.min(length % (2 * run), longer)];
  const outputs = times(2, () => plan.temporary({ format: INT32, shape }));
  plan.dispatch('merge', (shader) => {
    const position = shader.let(`group * ${shader.threads}u + thread`);
    shader.line(`if (${position} >= ${shader.uniform(rows * length)}) { return; }`);
    const walk = Walk.over(shader, keys.shape);
    const [row, at] = walk.unravel(position);
    const [size, end, most] = [run, length, longer].map((value) => shader.uniform(value));
    const [[key], [label]] = [keys, labels].map((view) => walk.read(view, [row, at]));
    const own = shader.let(`${at} / ${size}`);
    const first = shader.let(`min((${own} ^ 1u) * ${size}, ${end})`);
    const [low, high] = [shader.let(first, 'var'), shader.let(`min(${first} + ${size}, ${end})`, 'var')];
    shader.block(`while (${low} < ${high})`, () => {
      const middle = shader.let(`(${low} + ${high}) / 2u`);
      const [other] = walk.read(keys, [row, middle]);
      // The earlier run wins a tie.
      const beats = `i32(${other}) > i32(${key}) || (${other} == ${key} && ${own} % 2u == 1u)`;
      shader.line(`if (${beats}) { ${low} = ${middle} + 1u; } else { ${high} = ${middle}; }`);
    });
    const place = shader.let(`${at} - ${own} * ${size} + ${low} - ${first}`);
    shader.block(`if (${place} < ${most})`, () => {
      const address = shader.let(`${row} * ${shader.uniform(shape[1])} + ${own} / 2u * ${most} + ${place}`);
      outputs.forEach((output, which) => writeRun(shader, output, address, [[key, label][which]]));
    });
    return Math.ceil((rows * length) / shader.threads);
  });
  return { keys: outputs[0], labels: outputs[1] };
}

/** Largest first, with ties to the earlier entry. `k` is 1 or more. */
export function best(plan: ShaderPlan, entries: Entries, k: number): Entries {
  let sofar = entries;
  for (let run = 1; run < sofar.keys.shape[1]; run = Math.min(2 * run, k))
    sofar = merged(plan, sofar, run, Math.min(2 * run, k));
  return sofar;
}

export function topIndices(plan: ShaderPlan, input: View, output: View, axis: number, largest: boolean): void {
  const axisLast = [...times(input.shape.length, (each) => each).toSpliced(axis, 1), axis];
  const [rows, result] = [input, output].map((view) => permuted(view, axisLast));
  const shape = [product(rows.shape.slice(0, -1)), input.shape[axis]];
  const keys = reshaped(computed(plan, rows.shape, orderingTerm(rows, largest)), shape)!;
  const { labels } = best(plan, { keys, labels: countingLabels(shape) }, output.shape[axis]);
  write(plan, result, inputTerm(reshaped(labels, result.shape)!));
}
