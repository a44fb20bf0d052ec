/** Steps through JSON of any length. It finds where values end, and leaves their syntax to `JSON.parse`. */
import { messageOf, show } from '../../core/errors.js';
import { MOST_LEVELS, parseWithNonFinite } from '../json.js';
import { lineError } from '../messages.js';
import { MOST_RECORD_CHARACTERS, type TextWindow } from './window.js';

const NOT_SPACE = /[^ \t\n]/g;
const STRUCTURE = /["[\]{}]/g;
const END_OF_SCALAR = /[\s,:"[\]{}]/g;

function find(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex - 1 : -1;
}

/** Of a string that opens just before `from`. */
function findClosingQuote(text: string, from: number): number {
  for (let at = text.indexOf('"', from); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return -1;
}

export class JsonCursor {
  /** The text of the last value that was read. */
  source = '';
  readonly #window: TextWindow;
  #at = 0;
  /** Where the value or mark that was last looked at starts. */
  #start = 0;
  #levels = 0;

  constructor(window: TextWindow) {
    this.#window = window;
  }

  fail(problem: string, code?: string): Error {
    return lineError(this.#window.file, this.#window.lineAt(this.#start), problem, code);
  }

  /** For a fault at this value that is reported later. */
  failureHere(): (problem: string) => Error {
    const line = this.#window.lineAt(this.#start);
    return (problem) => lineError(this.#window.file, line, problem);
  }

  /** The next character that is not white space, or '' at the end. */
  async peek(): Promise<string> {
    for (;;) {
      const at = find(NOT_SPACE, this.#window.text, this.#at);
      this.#start = this.#at = at < 0 ? this.#window.text.length : at;
      if (at >= 0 || this.#window.done) return this.#window.text.charAt(this.#at);
      await this.#more();
    }
  }

  /** The first character after the next `length`, other than white space. There is none if it is too far. */
  async peekPast(length: number): Promise<string> {
    for (;;) {
      const at = find(NOT_SPACE, this.#window.text, this.#at + length);
      if (at >= 0 || this.#exhausted) return this.#window.text.charAt(at);
      await this.#more();
    }
  }

  /** The text of the next value, without moving past it. There is none if it is too long, or is not closed. */
  async preview(): Promise<string | undefined> {
    await this.peek();
    for (;;) {
      const end = this.#endOfValue();
      if (end >= 0) return this.#window.text.slice(this.#at, end);
      if (this.#exhausted) return undefined;
      await this.#more();
    }
  }

  async value(): Promise<unknown> {
    const source = await this.preview();
    // The window has the words for a record that is too long.
    if (source === undefined && !this.#window.done) await this.#more();
    if (source === undefined) throw this.#unclosed();
    if (source === '') throw this.#unexpected('a value');
    this.#at += source.length;
    this.source = source;
    try {
      return parseWithNonFinite(source);
    } catch (error) {
      if (!/^["[{\d-]/.test(source)) throw this.fail(`${show(source)} is not JSON`);
      throw this.fail(`the value that starts here is not valid JSON (${messageOf(error)})`);
    }
  }

  /** Calls `read` at each item of the array that comes next. */
  async eachItem(read: () => Promise<void>): Promise<void> {
    await this.#within('[', ']', read);
  }

  /** Calls `read` at the value of each member of the object that comes next. */
  async eachMember(read: (key: string) => Promise<void>): Promise<void> {
    await this.#within('{', '}', async () => {
      if ((await this.peek()) !== '"') throw this.#unexpected('a key in double quotes');
      const key = (await this.value()) as string;
      await this.#expect(':');
      await read(key);
    });
  }

  async #within(open: string, close: string, read: () => Promise<void>): Promise<void> {
    await this.#expect(open);
    this.#checkLevels(++this.#levels);
    if ((await this.peek()) === close) this.#at++;
    else
      do await read();
      while ((await this.#expect(',', close)) === ',');
    this.#levels--;
  }

  async #expect(...marks: string[]): Promise<string> {
    const mark = await this.peek();
    if (!marks.includes(mark)) throw this.#unexpected(marks.map((each) => `"${each}"`).join(' or '));
    this.#at++;
    return mark;
  }

  #endOfValue(): number {
    const { text, done } = this.#window;
    if (!['"', '[', '{'].includes(text[this.#at])) {
      const end = find(END_OF_SCALAR, text, this.#at);
      return end < 0 && done ? text.length : end;
    }
    for (let at = this.#at, levels = 0; ; at++) {
      at = find(STRUCTURE, text, at);
      if (text[at] === '"') at = findClosingQuote(text, at + 1);
      else if (text[at] === '[' || text[at] === '{') this.#checkLevels(this.#levels + ++levels);
      else levels--;
      if (at < 0) return -1;
      if (levels === 0) return at + 1;
    }
  }

  /** Whether no more text can be had without moving on. */
  get #exhausted(): boolean {
    return this.#window.done || this.#window.text.length - this.#at > MOST_RECORD_CHARACTERS;
  }

  async #more(): Promise<void> {
    await this.#window.advance(this.#at);
    this.#start = this.#at = 0;
  }

  #checkLevels(levels: number): void {
    if (levels <= MOST_LEVELS) return;
    throw this.fail(`nests deeper than the limit of ${MOST_LEVELS} levels, or a bracket is not closed`, 'TOO_LARGE');
  }

  #unclosed(): Error {
    return this.fail('the value that starts here is not closed; the file may be truncated');
  }

  #unexpected(expected: string): Error {
    const found = this.#window.text.slice(this.#at, this.#at + 20).split('\n')[0];
    return this.fail(`is not valid JSON: expected ${expected}, not ${found ? show(found) : 'the end of the file'}`);
  }
}
