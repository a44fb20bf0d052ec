/** Plans for eager work. Working out jobs takes JavaScript a tenth of a millisecond, which is more than many take to run. */
import { temporaryStorage, withTemporaries } from '../backends/memory.js';
import { isPlainObject } from '../core/arguments.js';
import type { View } from '../kernels/view.js';
import { NO_STORAGE } from './buffers.js';
import { Plan, RecentPlans } from './plan.js';

type Work = (views: readonly View[]) => void;

/** Work that was met lately. Lowering costs more than it saves in one call, so that waits for the second. */
interface Met {
  /** It has the views' layouts, and no jobs. */
  readonly plan: Plan;
  readonly settings: unknown;
  lowered?: Plan;
}

const isData = (value: unknown): value is object => Array.isArray(value) || isPlainObject(value);

function areSame(left: unknown, right: unknown): boolean {
  if (Object.is(left, right)) return true;
  if (!isData(left) || !isData(right)) return false;
  const keys = Object.keys(left) as (keyof typeof left)[];
  return (
    keys.length === Object.keys(right).length && keys.every((key) => key in right && areSame(left[key], right[key]))
  );
}

/** One kind of work, whose jobs depend on nothing but the layouts of some views, and on settings that are plain data. */
export class RecurringWork {
  readonly #met = new RecentPlans<Met>();
  /** That of the call under way. A plan that held the first call's would keep all that it refers to alive. */
  #work?: Work;
  readonly #stage: Work = (views) => this.#work!(views);

  constructor(private readonly operation: string) {}

  /** As `work(views)`. */
  run(views: readonly View[], settings: unknown, work: Work): void {
    const { operation } = this;
    const met = this.#met.find(views, (entry) => areSame(entry.settings, settings));
    if (!met) {
      this.#met.add({ plan: new Plan(operation, views), settings });
      return work(views);
    }
    const outer = this.#work;
    this.#work = work;
    try {
      const plan = (met.lowered ??= this.#lower(views));
      if (plan.workspaceBytes === 0) plan.run(views, NO_STORAGE);
      else withTemporaries(() => plan.run(views, temporaryStorage(operation, plan.workspaceBytes)));
    } finally {
      this.#work = outer;
    }
  }

  #lower(views: readonly View[]): Plan {
    const plan = new Plan(this.operation, views);
    plan.addStage(plan.operands, this.#stage);
    return plan;
  }
}
