import type { BufferRing } from '../io/chunks.js';
import type { Advance } from '../io/progress.js';
import type { Step } from '../reports/planning/plan.js';
import type { ValueReader } from '../reports/values.js';
import type { Loss } from '../tensor/statistics.js';

/** One tensor's conversion. */
export interface Task {
  readonly file: string;
  readonly step: Step;
  readonly reader: ValueReader;
  /** One is being written while the next is filled. */
  readonly results: BufferRing;
  readonly advance: Advance;
  addLoss(part: Loss): void;
}
