import { invalidArgument } from '../../core/arguments.js';
import { show } from '../../core/errors.js';
import { checkLimit, malformed } from './limits.js';
import type { TensorType } from './type.js';

export function lengthOf(texts: readonly string[]): number {
  return texts.reduce((total, { length }) => total + length, 0);
}

/** A tensor's blocks, each known by one label for each mapped dimension. */
export class Addresses {
  readonly labels: string[][] = [];
  /** Made on demand, since a dense tensor's one block needs none. */
  #blocks?: Map<string, number>;
  #characters = 0;

  constructor(private readonly operation: string) {}

  /** The number of the block with these labels, which is added if it is new. */
  blockOf(labels: string[]): number {
    if (labels.length === 0) {
      this.labels[0] = labels;
      return 0;
    }
    this.#blocks ??= new Map();
    const characters = lengthOf(labels);
    checkLimit(this.operation, 'characters in the labels of one block', characters);
    const key = labels.length === 1 ? labels[0] : labels.reduce((all, label) => `${all}${label.length}:${label}`, '');
    const known = this.#blocks.get(key);
    if (known !== undefined) return known;
    checkLimit(this.operation, 'labels', (this.labels.length + 1) * labels.length);
    checkLimit(this.operation, 'characters of labels', (this.#characters += characters));
    // UTF-8 would make different halves of surrogate pairs the same character.
    const broken = labels.find((label) => !label.isWellFormed());
    if (broken) throw invalidArgument(this.operation, 'a label', 'well-formed Unicode', broken);
    this.#blocks.set(key, this.labels.length);
    return this.labels.push(labels) - 1;
  }

  add(labels: string[]): void {
    const next = this.labels.length;
    if (this.blockOf(labels) !== next) throw malformed(this.operation, `the labels ${show(labels)} come twice`);
  }
}

/** A checked copy of a user's labels. */
export function readLabels(operation: string, { mapped, text }: TensorType, labels: unknown): string[][] {
  if (mapped.length === 0 && labels === undefined) return [];
  const refusal = (found: unknown): Error => {
    const each = mapped.length === 0 ? 'empty' : `a list of strings for each block, in the form [${mapped.join(', ')}]`;
    return invalidArgument(operation, `the labels of ${text}`, each, found);
  };
  if (!Array.isArray(labels)) throw refusal(labels);
  const addresses = new Addresses(operation);
  for (const block of labels as unknown[]) {
    const copy: unknown[] | undefined = Array.isArray(block) && block.length === mapped.length ? [...block] : undefined;
    if (!copy?.every((label) => typeof label === 'string')) throw refusal(block);
    addresses.add(copy);
  }
  return mapped.length === 0 ? [] : addresses.labels;
}
