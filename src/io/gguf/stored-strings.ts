/** A list of strings that stays as its bytes. As strings, a vocabulary would make the JavaScript heap grow by tens of megabytes. */
import { times } from '../../core/numbers.js';
import { decodeRun, decodeText } from '../escaped-text.js';

export const LENGTH_BYTES = 8;

/** Strings that `decodeRun` can take, each after its length. */
export interface Run {
  readonly bytes: Uint8Array;
  readonly count: number;
}

export function stringsIn({ bytes, count }: Run): string[] {
  // Each is so short that its length is all in the first byte.
  let end = 0;
  const next = (): string => decodeText(bytes.subarray(end + LENGTH_BYTES, (end += LENGTH_BYTES + bytes[end])));
  return decodeRun(bytes, count) ?? times(count, next);
}

export class StoredStrings {
  constructor(
    readonly length: number,
    private readonly parts: readonly (Run | string)[],
  ) {}

  forEach(visit: (text: string, index: number) => void): void {
    let index = 0;
    for (const part of this.parts)
      for (const text of typeof part === 'string' ? [part] : stringsIn(part)) visit(text, index++);
  }
}

/** One of those, or an array. */
export type Strings = Pick<StoredStrings, 'length' | 'forEach'>;
