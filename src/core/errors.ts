import { isForeignTensor } from './realms.js';

/** The stable identifier of a failure. Later versions may add codes. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_DTYPE'
  | 'INVALID_SHAPE'
  | 'UNKNOWN_OPTION'
  | 'NOT_CONTIGUOUS'
  | 'OVERFLOW'
  | 'INDEX_OUT_OF_RANGE'
  | 'TRACED_VALUE'
  | 'BUFFER_GONE'
  | 'TOO_LARGE'
  | 'BACKEND_UNAVAILABLE'
  | 'FILE_NOT_FOUND'
  | 'FILE_EXISTS'
  | 'FILE_CLOSED'
  | 'IO_ERROR'
  | 'INVALID_FILE'
  | 'UNSUPPORTED_FORMAT'
  | 'UNSUPPORTED_DTYPE'
  | 'UNSUPPORTED_MODEL'
  | 'TENSOR_NOT_FOUND'
  | 'INDEX_LOCKED'
  | 'READ_ONLY'
  | 'MODEL_MISMATCH'
  | 'DIVERGED'
  | 'MPI_ERROR'
  | 'UNSUPPORTED_OPERATION'
  | 'OUT_OF_MEMORY'
  | 'DEVICE_LOST'
  | 'DEVICE_CLOSED'
  | 'DEVICE_ERROR'
  | (string & {});

/**
 * What every misuse throws. Branch on `code`; the message is for people and may be reworded.
 * @example
 * ```ts
 * try {
 *   zeros([2]).add(zeros([3]));
 * } catch (error) {
 *   if (!(error instanceof DemitensorError)) throw error;
 *   error.code; // => 'INVALID_SHAPE'
 * }
 * ```
 */
export class DemitensorError extends Error {
  override readonly name = 'DemitensorError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

const LONGEST_QUOTE = 60;
const LONGEST_LIST = 12;
const FOREIGN_TENSOR =
  'a tensor of another copy of demitensor (install one copy, as `npm dedupe` does, or pass fromPlain(x.asPlain()))';

function kindOf(value: object): string {
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  // An instance of a class has the same tag as a plain object. Bundlers put an underscore before some classes' names.
  return (tag === 'Object' && Object.getPrototypeOf(value)?.constructor?.name?.replace(/^_/, '')) || tag;
}

/** A short, one-line picture of any value, for a message. */
export function show(value: unknown, depth = 0): string {
  if (typeof value === 'string') {
    return JSON.stringify(value.length > LONGEST_QUOTE ? `${value.slice(0, LONGEST_QUOTE)}…` : value);
  }
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  if (isForeignTensor(value)) return FOREIGN_TENSOR;
  if (!Array.isArray(value)) return `an object (${kindOf(value)})`;
  if (depth > 1) return '[…]';
  const items = Array.from(value.slice(0, LONGEST_LIST), (item) => show(item, depth + 1));
  return `[${items.join(', ')}${value.length > LONGEST_LIST ? ', …' : ''}]`;
}

export function messageOf(error: unknown): string {
  // An error of another realm is no instance of this one's Error.
  const message = (error as Partial<Error> | null | undefined)?.message;
  return typeof message === 'string' ? message : String(error);
}
