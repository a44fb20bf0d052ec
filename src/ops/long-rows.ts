/** Cuts reductions over rows that are too long for one kernel, in a way that depends only on the shape. */
import { product } from '../core/numbers.js';
import type { Fused } from '../kernels/fused/job.js';
import {
  inputTerm,
  rowTermsUnder,
  substitute,
  termsUnder,
  withViews,
  type ReduceTerm,
  type Term,
} from '../kernels/fused/terms.js';
import { expanded, reshaped, sliced, type View } from '../kernels/view.js';
import { scalarView } from './buffers.js';
import type { Spec } from './shapes.js';
import { reducedShape, sameShape } from './shapes.js';

/** What runs the parts: the CPU or a GPU. */
export interface FusedRunner {
  temporary(spec: Spec): View;
  run(fused: Fused): void;
  /** Whether a condition is 0 for every row, where that can be known at once. */
  neverHolds?(condition: Term, rows: readonly number[]): boolean;
}

/** A view for each term. Those of one format share memory, since a shader can bind only a few buffers. */
function viewsFor(runner: FusedRunner, terms: readonly Term[], shape: readonly number[]): View[] {
  const views = new Map<Term, View>();
  for (const format of new Set(terms.map((term) => term.format))) {
    const alike = terms.filter((term) => term.format === format);
    const stack = runner.temporary({ format, shape: [alike.length, ...shape] });
    alike.forEach((term, start) =>
      views.set(term, reshaped(sliced(stack, { axis: 0, start, count: 1, step: 1 }), shape)!),
    );
  }
  return terms.map((term) => views.get(term)!);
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
  const partials = viewsFor(runner, terms, partialShape);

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

  const totals = viewsFor(runner, terms, reducedShape(shape, axes));
  const outputs = terms.map((term, at) => ({
    term: { ...term, args: [inputTerm(partials[at])] as const },
    view: totals[at],
  }));
  runner.run({ shape: partialShape, axes, outputs });
  return totals;
}

export function reduceLongRows(runner: FusedRunner, fused: Fused, longest: number): void {
  const rows = reducedShape(fused.shape, fused.axes ?? []);
  const reductionsUnder = (roots: readonly Term[]): ReduceTerm[] =>
    termsUnder(roots).filter((term) => term.kind === 'reduce');
  let roots = fused.outputs.map(({ term }) => term);
  const replace = (terms: readonly Term[], views: readonly View[]): void => {
    const inputs = views.map(inputTerm);
    roots = substitute(roots, (term) => inputs[terms.indexOf(term)]);
  };

  for (let left = reductionsUnder(roots); left.length > 0; left = reductionsUnder(roots)) {
    const ready = left.filter(({ args }) => reductionsUnder(args).length === 0);
    const condition = ready.find(({ args }) => args[1])?.args[1];
    if (condition && runner.neverHolds?.(condition, rows)) {
      const skipped = left.filter(({ args }) => args[1] === condition);
      const anything = scalarView(0, condition.format);
      replace(
        skipped,
        skipped.map(() => anything),
      );
    } else {
      replace(ready, reduceInBlocks(runner, fused, ready, longest));
    }
  }
  const shared = rowTermsUnder(roots.filter((_, at) => !sameShape(fused.outputs[at].view.shape, rows)));
  if (shared.length > 0) {
    const views = viewsFor(runner, shared, rows);
    runner.run({ shape: rows, outputs: shared.map((term, at) => ({ term, view: views[at] })) });
    replace(shared, views);
  }
  const outputs = fused.outputs.map(({ view }, at) => ({ term: roots[at], view }));
  if (outputs.every(({ view }) => sameShape(view.shape, rows))) runner.run({ shape: rows, outputs });
  else for (const output of outputs) runner.run({ shape: output.view.shape, outputs: [output] });
}
