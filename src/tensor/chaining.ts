/** Many calls of a few compiled functions as one plan. It runs as one trace of them all would, but each is traced only once. */
import type { View } from '../kernels/view.js';
import { copyInto } from '../ops/execute.js';
import { Plan, RecentPlans } from '../ops/plan.js';
import { Workspace } from '../runtime/workspace.js';
import { wrap } from './tensor.js';
import { asInput, bySignature, callsOf, donatedValues, takingTurns } from './transforms.js';
import { flatten, type Flattened } from './trees.js';

/** Compiles a function for a chain to call. `donate` is as for `compile`. */
export type Link = <Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  donate?: readonly number[],
) => (...args: Args) => Result;

interface Chained {
  readonly plan: Plan;
  readonly results: readonly View[];
  readonly rebuild: Flattened['rebuild'];
  readonly written: readonly number[];
}

const NAME = 'compile';

/** A result must outlast the next call. */
function outsideWorkspace(plan: Plan, view: View): View {
  if (!plan.isInWorkspace(view)) return view;
  const copy = plan.result(view);
  plan.addStage([copy, view], ([to, from]) => copyInto(NAME, to, from));
  return copy;
}

/**
 * As `compileAsync`, for a function that does nothing to tensors but pass them among the links that it was made with. Only what
 * is in `donate`, or comes from a link, may be donated to one, and it must share its memory with no other argument.
 */
export function chainAsync<Args extends unknown[], Result>(
  make: (link: Link) => (...args: Args) => Result,
  donate: readonly number[] = [],
): (...args: Args) => Promise<Result> {
  let plan: Plan;
  const fn = make((part, donated = []) => {
    const callOf = callsOf(part as never, donated);
    return (...args) => {
      const { executable, inputs, resultOf } = callOf(args);
      return resultOf(executable.includeIn(plan, inputs)) as never;
    };
  });

  function lower(inputs: readonly View[], args: Args): Chained {
    plan = new Plan(NAME, inputs);
    const { values, rebuild } = flatten(NAME, fn(...(flatten(NAME, args).rebuild(plan.operands.map(wrap)) as Args)));
    const results = values.map((value) => outsideWorkspace(plan, asInput(value)));
    return { plan, results, rebuild, written: donatedValues(args, donate) };
  }

  const plansFor = bySignature(() => new RecentPlans<Chained>());
  const [workspace, inTurn] = [new Workspace(), takingTurns()];
  return async (...args) => {
    const [plans, inputs] = plansFor(args);
    const { plan: own, results, rebuild, written } = plans.find(inputs) ?? plans.add(lower(inputs, args));
    const views = await inTurn(() => own.runAsync(inputs, workspace.take(own.workspaceBytes), results, written));
    return rebuild(views.map(wrap)) as Result;
  };
}
