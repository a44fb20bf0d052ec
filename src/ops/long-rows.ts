/** Cuts reductions over rows that are too long for one kernel, in a way that depends only on the shape. */
import type { Fused } from '../kernels/fused/job.js';
import { inputTerm, substitute, termsUnder, withViews, type ReduceTerm, type Term } from '../kernels/fused/terms.js';
import { expanded, type View } from '../kernels/view.js';
import { product } from '../support/numbers.js';
import type { Spec } from './op.js';
import { reducedShape } from './shapes.js';

/** What runs the parts: the CPU or a GPU. */
export interface FusedRunner {
  temporary(spec: Spec): View;
  run(fused: Fused): void;
}

/** Reduces blocks of the outermost reduced axis, and then the blocks' results. No reduction lies under `terms`. */
function reduceInBlocks(
  runner: FusedRunner,
  { shape, axes = [] }: Fused,
  terms: readonly ReduceTerm[],
  longest: number,
): View[] {
  const axis = Math.min(...axes.filter((each) => shape[each] > 1));
  const rowLength = product(axes.map((each) => shape[each]));
  const block = Math.max(Math.floor(longest / (rowLength / shape[axis])), 1);
  const [whole, rest] = [Math.floor(shape[axis] / block), shape[axis] % block];
  const partialShape = reducedShape(shape, axes).with(axis, whole + Math.sign(rest));
  const partials = terms.map(({ format }) => runner.temporary({ format, shape: partialShape }));

  const reduceBlocks = (first: number, count: number, length: number): void => {
    const split = (view: View, size: number, step: number): View => ({
      ...view,
      shape: view.shape.toSpliced(axis, 1, count, size),
      strides: view.strides.toSpliced(axis, 0, view.strides[axis] * step),
      offset: view.offset + first * step * view.strides[axis],
    });
    const blocked = withViews(terms, (view) => split(expanded(view, shape), length, block));
    runner.run({
      shape: shape.toSpliced(axis, 1, count, length),
      axes: axes.map((each) => (each < axis ? each : each + 1)),
      outputs: blocked.map((term, at) => ({ term, view: split(partials[at], 1, 1) })),
    });
  };
  reduceBlocks(0, whole, block);
  if (rest > 0) reduceBlocks(whole, 1, rest);

  const outputs = terms.map((term, at) => ({
    term: { ...term, args: [inputTerm(partials[at])] as const },
    view: runner.temporary({ format: term.format, shape: reducedShape(shape, axes) }),
  }));
  runner.run({ shape: partialShape, axes, outputs });
  return outputs.map(({ view }) => view);
}

export function reduceLongRows(runner: FusedRunner, fused: Fused, longest: number): void {
  const reductionsUnder = (roots: readonly Term[]): ReduceTerm[] =>
    termsUnder(roots).filter((term) => term.kind === 'reduce');
  let roots = fused.outputs.map(({ term }) => term);
  for (let left = reductionsUnder(roots); left.length > 0; left = reductionsUnder(roots)) {
    const ready = left.filter(({ args }) => reductionsUnder(args).length === 0);
    const results = reduceInBlocks(runner, fused, ready, longest).map(inputTerm);
    roots = substitute(roots, (term) => results[ready.indexOf(term as ReduceTerm)]);
  }
  fused.outputs.forEach(({ view }, at) => runner.run({ shape: view.shape, outputs: [{ term: roots[at], view }] }));
}
