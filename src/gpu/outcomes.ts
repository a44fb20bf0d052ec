/** A GPU reports failures long after the call. Each tensor carries the outcome of all that went into it. */
import { DemitensorError } from '../core/errors.js';

/** It never rejects, so a failure that nobody reads is not an unhandled one. */
export type Outcome = Promise<DemitensorError | undefined>;

export async function firstFailure(outcomes: readonly (Outcome | undefined)[]): Outcome {
  return (await Promise.all(outcomes)).find((failure) => failure !== undefined);
}

/** Does some work on the device, and says whether that ran into an error of one kind. */
export function watching<T>(
  device: GPUDevice,
  filter: GPUErrorFilter,
  describe: (message: string) => DemitensorError,
  work: () => T,
): [T, Outcome] {
  device.pushErrorScope(filter);
  let result: T;
  let outcome: Outcome;
  try {
    result = work();
  } finally {
    // A lost device may reject this, and is reported on its own.
    outcome = device.popErrorScope().then(
      (error) => (error ? describe(error.message) : undefined),
      () => undefined,
    );
  }
  return [result, outcome];
}

export const deviceError = (message: string): DemitensorError =>
  new DemitensorError('DEVICE_ERROR', `gpu: the device refused the work: ${message}`);
