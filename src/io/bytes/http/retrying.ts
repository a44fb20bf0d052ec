/** Which failures may pass, and how long to wait for that. */
import pRetry from 'p-retry';
import { DemitensorError } from '../../../core/errors.js';

const RETRIES = 5;
const FIRST_PAUSE = 200;
/** The Hugging Face hub rations requests over five minutes. */
export const LONGEST_WAIT = 310_000;

export class TransientError extends DemitensorError {}

export function isTransientStatus(status: number): boolean {
  return [408, 429].includes(status) || (status >= 500 && ![501, 505].includes(status));
}

/** The milliseconds for which a server asks to be left alone. */
export function waitAskedFor(status: number, headers: Headers): number {
  // The hub has no Retry-After, and says in RateLimit when its window ends.
  const windowEnd = status === 429 ? /;\s*t=(\d+)/.exec(headers.get('ratelimit') ?? '')?.[1] : undefined;
  const asked = headers.get('retry-after') ?? windowEnd ?? '0';
  if (/^\d+(\.\d+)?$/.test(asked)) return 1000 * Number(asked);
  // A date is by the server's clock, which may differ from ours.
  return Date.parse(asked) - (Date.parse(headers.get('date') ?? '') || Date.now()) || 0;
}

/** What it throws in the end is not transient, so one such loop may run inside another. */
export async function withRetries<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  try {
    return await pRetry(attempt, {
      retries: RETRIES,
      minTimeout: FIRST_PAUSE,
      shouldRetry: ({ error }) => error instanceof TransientError,
      signal,
    });
  } catch (error) {
    if (!(error instanceof TransientError)) throw error;
    throw new DemitensorError(error.code, `${error.message} (tried ${RETRIES + 1} times)`, { cause: error.cause });
  }
}
