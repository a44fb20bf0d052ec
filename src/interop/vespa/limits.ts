/** What keeps a short or hostile input from exhausting the heap, which ends the process. */
import { DemitensorError } from '../../core/errors.js';

const LIMITS = {
  dimensions: 32,
  'characters in a type': 1 << 14,
  labels: 1 << 22,
  'characters of labels': 1 << 27,
  /** V8 hashes longer strings by their length alone. */
  'characters in the labels of one block': 16_000,
  'cells written as numbers': 1 << 24,
  'characters of JSON text': 1 << 26,
  'hex digits': 1 << 28,
  /** Vespa's own buffers end here. */
  'bytes in the binary format': 0x7fffffff,
} as const;

export function checkLimit(operation: string, what: keyof typeof LIMITS, count: number): void {
  if (count <= LIMITS[what]) return;
  throw new DemitensorError('TOO_LARGE', `${operation}: a tensor may have at most ${LIMITS[what]} ${what}`);
}

export function malformed(operation: string, problem: string, options?: ErrorOptions): DemitensorError {
  return new DemitensorError('INVALID_ARGUMENT', `${operation}: ${problem}`, options);
}
