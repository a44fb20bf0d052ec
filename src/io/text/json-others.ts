/** A JSON record's members beside its vector and its id. */
import { isRecord } from '../json.js';
import { isVespaField, operationKey } from '../vespa/documents.js';
import { VECTOR_KEY, type Path } from './json-paths.js';

const LAYOUT_KEY = /^(d?type|dims?|dimensions?|shape|size|length)$/i;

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
  if (!isRecord(holder) || (depth > 1 && isVespaField(vector, holder)) || operationKey(holder) !== undefined) return [];
  const isInVector = vector.slice(0, depth).some((key) => VECTOR_KEY.test(key));
  // Such members say how the vector is stored or sent, and nothing of the row.
  const isEnvelope = (key: string): boolean =>
    (isInVector && LAYOUT_KEY.test(key)) ||
    (key === 'object' && holder.object === 'embedding') ||
    (key === 'index' && Number.isInteger(holder.index) && holder.object === 'embedding');
  const lead = path.filter((key) => !/^\d+$/.test(key));
  return Object.keys(holder).flatMap((key) => {
    const own = [...path, key];
    const isId = id?.length === own.length && id.every((step, at) => step === own[at]);
    return key === vector[depth] || isId || isEnvelope(key)
      ? []
      : [{ name: [...lead, key].join('.'), path: own, value: holder[key] }];
  });
}
