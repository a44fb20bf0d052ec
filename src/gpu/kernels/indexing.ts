import { product, times } from '../../core/numbers.js';
import { BOOL, INT32, UINT32 } from '../../formats/dtypes.js';
import { computeFormat } from '../../formats/promotion.js';
import { convert, valuesAs } from '../../kernels/codecs/convert.js';
import { decode } from '../../kernels/codecs/decode.js';
import { valueType } from '../../kernels/codecs/lanes.js';
import { resultAs, termAs } from '../../kernels/fused/conversion.js';
import { inputTerm, mapTerm, type Term } from '../../kernels/fused/terms.js';
import { expanded, reshaped, type View } from '../../kernels/view.js';
import { aroundAxis } from '../../ops/axis.js';
import { viewOver } from '../../ops/buffers.js';
import { guardTerm, type Refusal } from '../../ops/checks.js';
import { outsideRange, takenShape } from '../../ops/indices.js';
import type { Spec } from '../../ops/shapes.js';
import { checkCount, type ShaderPlan } from '../plan.js';
import { constantOf } from '../wgsl/memory.js';
import { Walk, type GatheredView } from '../wgsl/walk.js';
import { computed, contiguousCopy, copyInto, reshapedOrCopied, write } from './elementwise.js';
import { best, countingLabels } from './ranking.js';

/** The indices in int32. The call fails unless each is at least `lowest` and under `end`. */
export function checkedIndices(indices: View, [lowest, end]: readonly number[], refusal: Refusal): Term {
  const values = termAs(inputTerm(indices), INT32);
  const bounds = [lowest, end].map((bound) => inputTerm(constantOf(bound, INT32)));
  const good = mapTerm('within', BOOL, [values, ...bounds], (b, [index, low, high]) =>
    b.select(b.and(b.not(b.lt(index, low)), b.lt(index, high)), 1, 0),
  );
  return guardTerm(values, good, refusal);
}

/** An int32 copy, checked against the table's axis. */
export function withinAxis(plan: ShaderPlan, operation: string, [table, indices]: readonly View[], axis: number): View {
  const size = table.shape[axis];
  const message = `${operation}: an index is outside axis ${axis}, which ${size === 0 ? 'is empty' : `takes 0 to ${size - 1}`}`;
  return computed(plan, indices.shape, checkedIndices(indices, [0, size], { code: 'INDEX_OUT_OF_RANGE', message }));
}

/** What `take` gives, as a view. The indices are int32, and checked. */
export function gathered(table: View, indices: View, axis: number): GatheredView {
  const after = times(table.shape.length - axis - 1, () => 1);
  return {
    ...table,
    shape: table.shape.toSpliced(axis, 1, ...indices.shape),
    strides: table.strides.toSpliced(axis, 1, ...indices.shape.map(() => 0)),
    gather: { indices: reshaped(indices, [...indices.shape, ...after])!, stride: table.strides[axis] },
  };
}

export function take(plan: ShaderPlan, inputs: readonly View[], output: View, axis: number): void {
  write(plan, output, inputTerm(gathered(inputs[0], withinAxis(plan, 'take', inputs, axis), axis)));
}

/** The indices are sorted, and the thread at the first of equal ones adds all their slices, so the order of a sum is fixed. */
export function scatterAdd(plan: ShaderPlan, inputs: readonly View[], output: View, axis: number): void {
  const [table, , updates] = inputs;
  const format = computeFormat(output.format);
  const [outer, size, inner] = aroundAxis(table.shape, axis);
  const indices = withinAxis(plan, 'scatterAdd', inputs, axis);
  const count = product(indices.shape);
  const sums = format === output.format ? copyInto(plan, output, table) : contiguousCopy(plan, table, format);
  const slices = reshapedOrCopied(plan, expanded(updates, takenShape('scatterAdd', inputs, axis)), [
    outer,
    count,
    inner,
  ]);
  checkCount(slices.shape);
  const falling = mapTerm('falling', INT32, [inputTerm(reshaped(indices, [1, count])!)], (b, [index]) =>
    b.sub(0, index),
  );
  const { keys, labels } = best(
    plan,
    { keys: computed(plan, [1, count], falling), labels: countingLabels([1, count]) },
    count,
  );
  plan.dispatch('scatterAdd', (shader) => {
    const position = shader.let(`group * ${shader.threads}u + thread`);
    shader.line(`if (${position} >= ${shader.uniform(product(slices.shape))}) { return; }`);
    const walk = Walk.over(shader, slices.shape);
    const [before, first, after] = walk.unravel(position);
    const sorted = (view: View, at: string): string => Walk.over(shader, view.shape).read(view, [undefined, at])[0];
    const [key, length] = [sorted(keys, first), shader.uniform(size)];
    const index = shader.let(`0u - ${key}`);
    shader.line(
      `if (${index} >= ${length} || (${first} > 0u && ${sorted(keys, `${first} - 1u`)} == ${key})) { return; }`,
    );
    const add = shader.define(['sum', 'code'], (b) => {
      const value = b.add(
        b.input('sum', valueType(format)),
        valuesAs(b, decode(b, slices.format, b.input('code')), format),
      );
      return [format.kind === 'float' ? convert(b, { format, value }, format).codes : value];
    });
    const array = shader.buffer(sums.storage, 1, 'read_write');
    const target = `${array}[(${before} * ${length} + ${index}) * ${shader.uniform(inner)} + ${after}]`;
    const sum = shader.let(target, 'var');
    shader.loop(first, shader.uniform(count), '1u', (at) => {
      shader.line(`if (${sorted(keys, at)} != ${key}) { break; }`);
      const [code] = walk.read(slices, [before, sorted(labels, at), after]);
      shader.line(`${sum} = ${add}(${sum}, ${code})[0];`);
    });
    shader.line(`${target} = ${sum};`);
    return Math.ceil(product(slices.shape) / shader.threads);
  });
  if (sums !== output) write(plan, output, resultAs(inputTerm(sums), output.format));
}

/** Whether the slices that `update` writes are whole words, so that a shader can write them and leave the rest alone. */
export function updatesWords([{ format, shape }]: readonly Spec[], axis: number): boolean {
  return (aroundAxis(shape, axis)[2] * format.storageBits) % 32 === 0;
}

export function checkedPosition(plan: ShaderPlan, operation: string, at: View, most: number): View {
  return computed(plan, [], checkedIndices(at, [0, most + 1], outsideRange(operation, 'at', most)));
}

/** The output fills its slot, which may be the table's. */
export function update(plan: ShaderPlan, [table, values, at]: readonly View[], output: View, axis: number): void {
  const [outer, size, inner] = aroundAxis(table.shape, axis);
  const most = size - values.shape[axis];
  const start = checkedPosition(plan, 'update', at, most);
  if (table.storage !== output.storage) copyInto(plan, output, table);
  const shape = [outer, values.shape[axis], (inner * table.format.storageBits) / 32];
  if (product(shape) === 0) return;
  const words = viewOver(contiguousCopy(plan, values).storage, { format: UINT32, shape });
  plan.dispatch('update', (shader) => {
    const position = shader.let(`group * ${shader.threads}u + thread`);
    const [first] = Walk.over(shader, []).read(start, []);
    shader.line(
      `if (${position} >= ${shader.uniform(product(shape))} || ${first} > ${shader.uniform(most)}) { return; }`,
    );
    const walk = Walk.over(shader, shape);
    const [before, slice, word] = walk.unravel(position);
    const place = `(${before} * ${shader.uniform(size)} + ${first} + ${slice}) * ${shader.uniform(shape[2])} + ${word}`;
    shader.line(
      `${shader.buffer(output.storage, 1, 'read_write')}[${place}] = ${walk.read(words, [before, slice, word])[0]};`,
    );
    return Math.ceil(product(shape) / shader.threads);
  });
}
