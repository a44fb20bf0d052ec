/** Protobuf's text format, read without a schema and with the line of each field. */
import { show } from '../../core/errors.js';
import { fileError, lineError } from '../../io/messages.js';

export interface Field {
  /** In lower case. */
  readonly name: string;
  readonly line: number;
  readonly value: string | readonly Field[];
}

export const LONGEST_TEXT = 1 << 24;
const MOST_LEVELS = 32;
const CLOSERS: Record<string, string> = { '{': '}', '<': '>' };
/** Space, a comment, the start of a string, a word or number, or anything else. */
const TOKEN = /\s+|#[^\r\n]*|(["'])|([\w.+-]+)|([^])/uy;
const ESCAPE = /\\(?:([0-7]{1,3})|x([\da-f]{1,2})|(.))/gi;
const ESCAPED: Record<string, string> = { n: '\n', r: '\r', t: '\t' };

interface Token {
  readonly kind: 'string' | 'word' | 'mark' | 'end';
  readonly text: string;
  readonly line: number;
}

function unescaped(text: string): string {
  return text.replace(ESCAPE, (_, octal?: string, hex?: string, other?: string) =>
    other ? (ESCAPED[other] ?? other) : String.fromCharCode(octal ? parseInt(octal, 8) : parseInt(hex!, 16)),
  );
}

function* tokensOf(file: string, text: string): Generator<Token, never> {
  let line = 1;
  for (let at = 0; at < text.length;) {
    TOKEN.lastIndex = at;
    const [whole, quote, word, mark] = TOKEN.exec(text)!;
    at += whole.length;
    if (quote) {
      const start = at;
      for (; text[at] !== quote; at += text[at] === '\\' ? 2 : 1)
        if (at >= text.length || text[at] === '\n') throw lineError(file, line, 'a string has no closing quote');
      yield { kind: 'string', text: unescaped(text.slice(start, at++)), line };
    } else if (word ?? mark) yield { kind: word ? 'word' : 'mark', text: whole, line };
    else line += whole.match(/\r\n?|\n/g)?.length ?? 0;
  }
  for (;;) yield { kind: 'end', text: '', line };
}

export function parseFields(file: string, text: string): Field[] {
  if (text.length > LONGEST_TEXT)
    throw fileError('TOO_LARGE', file, `is over the limit of ${LONGEST_TEXT} characters for a prototxt`);
  if (text.includes('\0'))
    throw fileError('INVALID_FILE', file, 'is binary or UTF-16, but a prototxt is text in UTF-8');
  const tokens = tokensOf(file, text);
  let next = tokens.next().value;
  const take = (): Token => {
    const taken = next;
    next = tokens.next().value;
    return taken;
  };
  const sees = (mark: string): boolean => next.kind === 'mark' && next.text === mark;
  const skip = (mark: string): boolean => sees(mark) && take() !== undefined;
  const expected = (what: string): Error =>
    lineError(
      file,
      next.line,
      `expected ${what}, not ${next.kind === 'end' ? 'the end of the file' : show(next.text)}`,
    );

  function readValue(name: string, level: number): Field['value'] {
    if (next.kind === 'word') return take().text;
    if (next.kind === 'string') {
      let joined = '';
      while (next.kind === 'string') joined += take().text;
      return joined;
    }
    if (!(next.text in CLOSERS)) throw expected(`a value for ${name}`);
    if (level === MOST_LEVELS)
      throw lineError(file, next.line, `blocks are nested over ${MOST_LEVELS} deep`, 'TOO_LARGE');
    return readFields(take(), level + 1);
  }

  function readFields(opener: Token | undefined, level: number): Field[] {
    const fields: Field[] = [];
    while (opener ? !skip(CLOSERS[opener.text]) : next.kind !== 'end') {
      if (opener && next.kind === 'end') throw lineError(file, opener.line, `this ${opener.text} is never closed`);
      if (next.kind !== 'word' || !/^[a-z_]\w*$/i.test(next.text)) throw expected("a field's name");
      const { text: name, line } = take();
      if (!skip(':') && !['{', '<', '['].some(sees)) throw expected(`a colon or a block after ${name}`);
      const add = (): number => fields.push({ name: name.toLowerCase(), line, value: readValue(name, level) });
      if (!skip('[')) add();
      else if (!skip(']')) {
        do add();
        while (skip(','));
        if (!skip(']')) throw expected('a comma or ]');
      }
      if (!skip(',')) skip(';');
    }
    return fields;
  }
  return readFields(undefined, 0);
}
