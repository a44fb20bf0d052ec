/** How much of a model a report is about, so that a part cannot pass for the whole. */
import type { OpenContents } from '../io/reading.js';
import { counted, formatCount } from './text.js';

/** Shards have their number and their count in their names. */
export const SHARD_NUMBERS = /-(\d+)-of-(\d+)(?=\.(safetensors|gguf)$)/i;

/** A part of a whole. */
export interface Share {
  /** How many the part has. */
  readonly count: number;
  /** How many the whole has. */
  readonly of: number;
}

/** Each field is absent if nothing of its kind is left out. */
export interface Coverage {
  /** The files that are open. */
  readonly shards?: Share;
  /** Of those in the shards that are open. */
  readonly tensors?: Share;
}

/** From the names of one model's files. */
export function shareOfShards(names: readonly string[]): Share | undefined {
  const numbered = names.map((name) => SHARD_NUMBERS.exec(name)).filter((match) => match !== null);
  if (numbered.length === 0) return undefined;
  // Some models count from 0, up to and with the second number.
  const of = Number(numbered[0][2]) + Number(numbered.some(([, number]) => Number(number) === 0));
  return numbered.length < of ? { count: numbered.length, of } : undefined;
}

export function coverageOf({ name, shards, tensors }: OpenContents, count = tensors.length): Coverage {
  return {
    shards: shareOfShards(shards.length > 0 ? shards : [name]),
    tensors: count < tensors.length ? { count, of: tensors.length } : undefined,
  };
}

/** The name, and what part of the model it is unless it is all of it. */
export function titleOf(name: string, { shards, tensors }: Coverage): string {
  const share = (part: Share | undefined, noun: string): string[] =>
    part ? [`${formatCount(part.count)} of ${counted(part.of, noun)}`] : [];
  const parts = [...share(tensors, 'tensor'), ...share(shards, 'shard')];
  return parts.length > 0 ? `${name} (only ${parts.join(' in ')})` : name;
}
