/** What differs between training a language model and an embedder. */
import type { ErrorCode } from '../../core/errors.js';
import { roundUp } from '../../core/numbers.js';
import type { Tensor } from '../../tensor/tensor.js';
import type { Device } from '../device.js';
import type { LoadedWeights } from '../network.js';
import type { AdaptedNetwork } from './network.js';

/** Two lists of ids: a sequence and the label of each of its places, or a query and its positive. */
export type Example = readonly [first: readonly number[], second: readonly number[]];

/** A line of the data. */
export interface DataRecord {
  /** The value of a key, in any letter case. */
  get(key: string): unknown;
  /** The same, for a text that is not blank. */
  text(key: string): string;
  readonly keys: readonly string[];
  /** An error that names the line. */
  fail(problem: string, code?: ErrorCode): Error;
}

/** `Part` is the tensors of some examples that run together. */
export interface Objective<Part = unknown> {
  readonly usualBatchSize: number;
  /** The smallest batch that teaches anything. */
  readonly leastBatchSize: number;
  examplesOf(record: DataRecord): { examples: Example[]; isCut: boolean };
  /** How many terms an example adds to the loss. */
  termsIn(example: Example): number;
  partsOf(examples: readonly Example[]): Part[];
  load(device: Device): Promise<{
    weights: LoadedWeights;
    /** The sum of a part's terms. */
    totalOf(part: Part, network: AdaptedNetwork): Tensor;
  }>;
}

/** Each shape is traced once, so there are two lengths to each doubling. */
export function paddedLength(tokens: number): number {
  return roundUp(tokens, Math.max(2 ** (Math.floor(Math.log2(tokens)) - 1), 16));
}
