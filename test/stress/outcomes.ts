/** What a call gave or threw, in a form that can be compared. */
import assert from 'node:assert/strict';
import { DemitensorError, Tensor, type QuantizedTensor } from '../../src/index.js';
import { assertSame } from '../quantized/support/numbers.js';
import { valuesOf } from '../support/codes.js';

type Results = readonly (Tensor | QuantizedTensor)[];
export type Outcome = Results | DemitensorError;

/** Any other error is a fault. */
export function outcomeOf(call: () => Results): Outcome {
  try {
    return call();
  } catch (error) {
    if (error instanceof DemitensorError) return error;
    throw error;
  }
}

const summaryOf = (outcome: Outcome) =>
  outcome instanceof Error
    ? `${outcome.code}: ${outcome.message}`
    : outcome.map(({ dtype, shape }) => `${dtype}[${shape}]`).join(' ');

/** The same error, or the same bits but for those of a NaN. */
export function assertSameOutcome(actual: Outcome, expected: Outcome, context = 'against one thread') {
  const summaries = [actual, expected].map(summaryOf);
  assert.ok(summaries[0] === summaries[1], `${context}: gave ${summaries[0]}, not ${summaries[1]}`);
  if (actual instanceof Error || expected instanceof Error) return;
  actual.forEach((result, at) => {
    const pair = [result, expected[at]];
    const bytes = pair.map((each) => each.toBytes());
    if (Buffer.compare(bytes[0], bytes[1]) === 0) return;
    const [left, right] = result instanceof Tensor ? (pair as Tensor[]).map(valuesOf) : bytes;
    assertSame(left as number[], right as number[], `${context}: result ${at} of ${summaries[0]}`);
  });
}

/** For work whose bits are promised on every backend. Gives the outcome that they share. */
export function agreedOutcome([first, ...others]: { title: string; result: Outcome }[]) {
  for (const { title, result } of others) assertSameOutcome(result, first.result, `${title} against ${first.title}`);
  return first.result;
}
