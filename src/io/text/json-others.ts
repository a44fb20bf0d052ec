/** A JSON record's members beside its vector and its id. */
import { isRecord } from '../json.js';
import { isVespaField, operationKey } from '../vespa/documents.js';
import { VECTOR_KEY, type Path } from './json-paths.js';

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
  // Such members say how the vector is stored or sent, and nothing of the row.
  const isWrapping =
    vector.slice(0, depth).some((key) => VECTOR_KEY.test(key)) ||
    (depth > 1 && isVespaField(vector, holder)) ||
    operationKey(holder) !== undefined;
  if (!isRecord(holder) || isWrapping) return [];
  const isEnvelope = (key: string): boolean =>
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
