/** Surveys the tensors of an open file, leaving alone in each format those that `convert` would. */
import { sum } from '../core/numbers.js';
import { findFormat } from '../formats/dtypes.js';
import { describeEntry, type StoredTensor } from '../io/format.js';
import type { Advance } from '../io/progress.js';
import type { OpenContents } from '../io/reading.js';
import { GGUF } from '../io/registry.js';
import type { Choice } from './planning/choices.js';
import { isModel } from './planning/llama.js';
import { planConversion, type Request } from './planning/plan.js';
import { survey, type Subject, type Survey } from './survey.js';
import { ValueReader } from './values.js';

/** Calls may overlap. One stops when its `advance` throws. */
export type Surveyor = (tensors: readonly StoredTensor[], advance: Advance) => Promise<Survey>;

export function isFloating({ dtype, quantization }: StoredTensor): boolean {
  return quantization !== undefined || findFormat(dtype)?.kind === 'float';
}

/** What a survey of these tensors advances by in all. */
export function bytesToSurvey(tensors: readonly StoredTensor[]): number {
  return sum(tensors.filter(isFloating).map(({ byteLength }) => byteLength));
}

export function planSurvey(
  file: OpenContents,
  choices: readonly Choice[],
  request: Pick<Request, 'chosen' | 'keep'>,
): Surveyor {
  const runnable = file.format === GGUF.name && isModel(file.metadata);
  const plans = choices.map((target) => {
    const steps = planConversion(file, { ...request, target, runnable });
    return new Map(steps.map((step) => [step.stored, step]));
  });
  return (tensors, advance) => {
    const reader = new ValueReader(file.name);
    const subjects = tensors.map((stored): Subject => {
      const steps = plans.map((plan) => plan.get(stored));
      const batches: Subject['batches'] = (inRows) => reader[inRows ? 'rowsOf' : 'elementsOf'](stored, advance);
      return {
        entry: describeEntry(stored),
        kept: steps.map((step) => step?.kept),
        targets: steps.map((step) => step?.target),
        isScale: stored.foreign !== undefined,
        batches: isFloating(stored) ? batches : undefined,
      };
    });
    return survey(subjects, choices);
  };
}
