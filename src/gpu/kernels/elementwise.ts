/** Terms with no reduction. A thread makes a run of neighbours that fills whole words. */
import { product, times } from '../../core/numbers.js';
import { byteLengthOf, type Format } from '../../formats/format.js';
import { termAs } from '../../kernels/fused/conversion.js';
import { arrange } from '../../kernels/fused/job.js';
import { inputTerm, termsUnder, type InputTerm, type Term } from '../../kernels/fused/terms.js';
import { isContiguous, reshaped, type View } from '../../kernels/view.js';
import type { ShaderPlan } from '../plan.js';
import { codesPerRun, inWords, isOnDevice, writeRun } from '../wgsl/memory.js';
import { defineTerms, leavesOf } from '../wgsl/terms.js';
import { Walk, type GatheredView } from '../wgsl/walk.js';

/** Enough for the widest operand to move 16 bytes at a time. */
export function runLength(inputs: readonly Format[], outputs: readonly Format[]): number {
  const widest = Math.max(8, ...[...inputs, ...outputs].map(({ storageBits }) => storageBits));
  return Math.max(128 / widest, ...outputs.map(codesPerRun));
}

/** Whether a view is all of its slot, in order. What lies past its end may be overwritten. */
export function fillsSlot(view: View): boolean {
  const { format, shape, offset, storage } = view;
  return (
    isOnDevice(view) &&
    offset === 0 &&
    isContiguous(view) &&
    byteLengthOf(format, product(shape)) === storage.byteLength
  );
}

/** An output whose codes are narrower than words must fill its slot. */
export function write(plan: ShaderPlan, output: View, term: Term): View {
  const { shape, format } = output;
  const size = product(shape);
  if (size === 0) return output;
  const views = (leavesOf([term]) as InputTerm[]).map(({ view }): GatheredView => view);
  const { lines } = arrange(
    { shape, outputs: [] },
    [...views.flatMap((view) => [view, view.gather?.indices ?? view]), output],
    false,
  );
  const streamed = views.filter((view) => !view.counts && product(view.shape) === size);
  const wanted = runLength(
    streamed.map((view) => view.format),
    [format],
  );
  // A guard must see no element but the real ones.
  const overshoots = lines.length === 1 && fillsSlot(output) && !termsUnder([term]).some((each) => 'refusal' in each);

  plan.dispatch('elementwise', (shader) => {
    const walk = new Walk(shader, shape.length, lines);
    const inLine = walk.hasRuns(output, wanted) && (overshoots || lines.at(-1)!.size % wanted === 0);
    const run = inLine ? wanted : codesPerRun(format);
    const call = defineTerms(shader, [term]);
    const [first, end] = [shader.let(`(group * ${shader.threads}u + thread) * ${run}u`), shader.uniform(size)];
    shader.line(`if (${first} >= ${end}) { return; }`);
    const point = walk.unravel(first);
    if (inLine || run === 1) {
      const codes = views.map((view) => walk.read(view, point, run));
      writeRun(
        shader,
        output,
        walk.address(output, point),
        times(run, (at) => call(codes.map((each) => each[at]))[0]),
      );
    } else {
      // The run may cross the end of a line, so each element is found afresh.
      const codes = shader.let(`array<u32, ${run}>()`, 'var');
      shader.loop('0u', `${run}u`, '1u', (at) => {
        const own = walk.unravel(shader.let(`min(${first} + ${at}, ${end} - 1u)`));
        shader.line(`${codes}[${at}] = ${call(views.map((view) => walk.read(view, own)[0]))[0]};`);
      });
      writeRun(
        shader,
        output,
        first,
        times(run, (at) => `${codes}[${at}]`),
      );
    }
    return Math.ceil(size / run / shader.threads);
  });
  return output;
}

export function computed(plan: ShaderPlan, shape: readonly number[], term: Term): View {
  return write(plan, plan.temporary({ format: term.format, shape }), term);
}

/** Copies bits between views of one format, and converts by the default rule between others. */
export function copyInto(plan: ShaderPlan, output: View, input: View, format = output.format): View {
  return write(plan, output, termAs(inputTerm(input), format));
}

export function contiguousCopy(plan: ShaderPlan, input: View, format = input.format): View {
  return copyInto(plan, plan.temporary({ format, shape: input.shape }), input);
}

/** Lets `fill` write single elements. Where they are narrower than words, it fills a wider copy, which is then packed. */
export function byElement(plan: ShaderPlan, output: View, fill: (words: View) => void): void {
  const { format, shape } = output;
  if (format.storageBits === 32) return fill(output);
  const words = plan.temporary({ format: inWords(format), shape });
  fill(words);
  write(plan, output, { kind: 'input', format, view: words });
}

/** The view in another shape, through a copy where its strides do not allow that. */
export function reshapedOrCopied(plan: ShaderPlan, view: View, shape: readonly number[]): View {
  return reshaped(view, shape) ?? reshaped(contiguousCopy(plan, view), shape)!;
}

/** The view, or a copy of it, in the device's memory and consecutive along its last axis. */
export function withConsecutiveRows(plan: ShaderPlan, view: View): View {
  const ready = isOnDevice(view) && (view.strides.at(-1) === 1 || view.shape.at(-1) === 1);
  return ready ? view : contiguousCopy(plan, view);
}
