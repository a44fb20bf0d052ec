/** A JSON record's members beside its vector and its id. */
import { isRecord } from '../json.js';
import { isVespaSyntax } from '../vespa/documents.js';
import type { Path } from './json-paths.js';

export interface Member {
  /** A dotted path, without the steps into lists. */
  readonly name: string;
  /** The way to it in its record. */
  readonly path: Path;
  readonly value: unknown;
}

/** The members of `holder`, which `path` leads to, but for the next step to the vector. */
export function membersBeside(holder: unknown, path: Path, vector: Path, id: Path | undefined): Member[] {
  const depth = path.length;
  if (!isRecord(holder)) return [];
  const lead = path.filter((key) => !/^\d+$/.test(key));
  return Object.keys(holder).flatMap((key) => {
    const own = [...path, key];
    const isId = id?.length === own.length && id.every((step, at) => step === own[at]);
    return key === vector[depth] || isId || isVespaSyntax(holder, key)
      ? []
      : [{ name: [...lead, key].join('.'), path: own, value: holder[key] }];
  });
}
