/** What a JSON file has around its rows, such as the `model` of an API's answer, is its metadata. */
import { jsonText } from '../columns/plain.js';
import { withDistinctNames } from '../columns/types.js';
import type { Envelope } from '../format.js';
import { isRecord } from '../json.js';
import { textMetadata, type Metadata } from '../metadata.js';
import type { Path } from './json-paths.js';

type Members = Envelope['members'];

/** An object that is left empty goes too. */
export function withoutMember(members: Members, [key, ...rest]: Path): Members {
  return Object.fromEntries(
    Object.entries(members).flatMap(([name, value]) => {
      if (name !== key) return [[name, value]];
      const left = rest.length > 0 && isRecord(value) ? withoutMember(value, rest) : {};
      return Object.keys(left).length > 0 ? [[name, left]] : [];
    }),
  );
}

function flattened(members: Members, [step, ...steps]: Path, lead = ''): { name: string; value: unknown }[] {
  return Object.entries(members).flatMap(([key, value]) =>
    key === step && isRecord(value) ? flattened(value, steps, `${lead}${key}.`) : { name: lead + key, value },
  );
}

/** As text, which every format with metadata holds. Members on the way to nested rows get dotted names. */
export function metadataIn({ members, path }: Envelope): Metadata {
  return Object.fromEntries(
    withDistinctNames(flattened(members, path), []).map(({ name, value }) => [
      name,
      typeof value === 'string' ? value : jsonText(value),
    ]),
  );
}

/** For metadata that came from elsewhere. `name` is the key that the rows should have. */
export function envelopeFor(file: string, metadata: Metadata, name: string): Envelope {
  const [{ name: key }] = withDistinctNames([{ name }], Object.keys(metadata));
  return { members: Object.fromEntries(textMetadata(file, metadata)), path: [key] };
}

/** The JSON before the rows, and after. They come first, so that a reader never takes another member for a vector. */
export function textAround({ members, path: [step, ...steps] }: Envelope): [before: string, after: string] {
  if (step === undefined) return ['', ''];
  const { [step]: inner, ...others } = members;
  const [before, after] = textAround({ members: isRecord(inner) ? inner : {}, path: steps });
  const rest = jsonText(others).slice(1);
  return [`{${JSON.stringify(step)}:${before}`, after + (rest === '}' ? rest : `,${rest}`)];
}
