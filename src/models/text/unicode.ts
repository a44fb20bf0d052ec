/** Operations on text that give what the Rust tokenizers give, whichever version of Unicode the engine has. */
import * as TABLES from './unicode-tables.js';

export type NormalForm = 'NFC' | 'NFD' | 'NFKC' | 'NFKD';
type Change = (text: string) => string;

/** What goes between the brackets of a pattern. */
const classOf = (...tables: string[]): string => tables.join('').replace(/\w+/g, '\\u{$&}').replace(/\s/g, '');

const isAscii = (text: string): boolean => !/[\x80-\uffff]/.test(text);

/** A pattern with so many ranges takes a while to compile, so it waits for a text that needs it. */
function lazily<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

const anyOf = (...tables: string[]): (() => RegExp) => lazily(() => new RegExp(`[${classOf(...tables)}]`, 'gu'));

function replacing(replacement: string, ...tables: string[]): Change {
  const pattern = anyOf(...tables);
  return (text) => (isAscii(text) ? text : text.replace(pattern(), replacement));
}

const [controls, spaces] = [anyOf(TABLES.CONTROLS), anyOf(TABLES.WHITE_SPACE)];

/** Drops controls, and makes all white space plain. */
export const cleaned: Change = (text) => text.replace(controls(), '').replace(spaces(), ' ');
export const withIdeographsApart = replacing(' $& ', TABLES.IDEOGRAPHS);
export const withoutNonspacingMarks = replacing('', TABLES.NONSPACING_MARKS);
export const withoutMarks = replacing('', TABLES.NONSPACING_MARKS, TABLES.OTHER_MARKS);

const unnormalizable = lazily(() => new RegExp(`([^${classOf(TABLES.NORMALIZABLE)}])`, 'u'));

export function normalized(text: string, form: NormalForm): string {
  if (isAscii(text)) return text;
  return text
    .split(unnormalizable())
    .map((part, at) => (at % 2 === 0 ? part.normalize(form) : part))
    .join('');
}

const lowerCases = lazily(() => {
  const cases = new Map([['İ', 'i\u0307']]);
  for (const [, ...points] of TABLES.CAPITALS.matchAll(/(\w+)(?:-(\w+))?:(\w+)/g)) {
    const [first, last, lower] = points.map((point = points[0]) => parseInt(point, 16));
    for (let point = first; point <= last; point += lower === first + 1 ? 2 : 1)
      cases.set(String.fromCodePoint(point), String.fromCodePoint(point + lower - first));
  }
  return cases;
});

/** A character at a time, so a final sigma has no form of its own. */
export function lowerCased(text: string): string {
  if (isAscii(text)) return text.toLowerCase();
  const cases = lowerCases();
  return Array.from(text, (character) => cases.get(character) ?? character).join('');
}

function splitting(pattern: string): (text: string) => string[] {
  const parts = lazily(() => new RegExp(pattern, 'gu'));
  return (text) => text.match(parts()) ?? [];
}

export const wordsOf = splitting(`[^${classOf(TABLES.WHITE_SPACE)}]+`);
export const wordsAndPunctuationOf = splitting(
  `[^${classOf(TABLES.WHITE_SPACE, TABLES.PUNCTUATION)}]+|[^${classOf(TABLES.WHITE_SPACE)}]`,
);
