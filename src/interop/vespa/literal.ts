/** The literal form, `type:value`, of schemas and query inputs. */
import { invalidArgument, readOptions } from '../../core/arguments.js';
import { DemitensorError, show } from '../../core/errors.js';
import { product } from '../../core/numbers.js';
import { Collector, Nesting, type Address } from './collector.js';
import { checkLimit, malformed } from './limits.js';
import { listBlocks, listCells, readFormat, TEXT_OPTIONS, type VespaTextOptions } from './listing.js';
import { numberText, parseNumber } from './numbers.js';
import {
  readInput,
  TYPE_OPTIONS,
  type Checked,
  type VespaInput,
  type VespaOptions,
  type VespaTensor,
} from './tensor.js';
import { DOUBLE, makeType, parseType, type TensorType } from './type.js';

const [PARSE, WRITE] = ['parseLiteral', 'toLiteral'];
const SPACE = /\s*/y;
const WORD = /[^\s,:\]}]*/y;

class Scanner {
  constructor(
    readonly text: string,
    public position: number,
  ) {}

  /** The next character that is not a space; empty at the end. */
  peek(): string {
    this.#match(SPACE);
    return this.text.charAt(this.position);
  }

  takes(character: string): boolean {
    const found = this.peek() === character;
    if (found) this.position++;
    return found;
  }

  expect(character: string, expected = `"${character}"`): void {
    if (!this.takes(character)) throw this.unexpected(expected);
  }

  unexpected(expected: string): Error {
    const rest = this.text.slice(this.position, this.position + 20);
    return malformed(PARSE, `expected ${expected} at position ${this.position}, not ${rest ? show(rest) : 'the end'}`);
  }

  /** Reads the items between two brackets, and gives their number. */
  list([open, close]: string, item: () => void): number {
    this.expect(open);
    let count = 0;
    for (let more = true; more && this.peek() !== close; more = this.takes(',')) {
      item();
      count++;
    }
    this.expect(close, `"," or "${close}"`);
    return count;
  }

  word(expected: string): string {
    const word = '{['.includes(this.peek()) ? '' : this.#match(WORD);
    if (word === '') throw this.unexpected(expected);
    return word;
  }

  /** Quotes have no escapes. */
  label(): string {
    const quote = this.peek();
    if (quote !== "'" && quote !== '"') return this.word('a label');
    const end = this.text.indexOf(quote, this.position + 1);
    if (end < 0) throw this.unexpected('a label whose quote is closed');
    return this.text.slice(this.position + 1, (this.position = end + 1) - 1);
  }

  number({ cell }: TensorType): number {
    const word = this.word('a number');
    const value = parseNumber(word, cell !== DOUBLE);
    if (value !== undefined) return value;
    this.position -= word.length;
    throw this.unexpected('a number');
  }

  address(): Address {
    const address: [string, string][] = [];
    this.list('{}', () => {
      const name = this.word("a dimension's name");
      this.expect(':');
      checkLimit(PARSE, 'dimensions', address.push([name, this.label()]));
    });
    return address;
  }

  /** Whether a list of cells with addresses comes next. */
  seesAddresses(): boolean {
    const start = this.position;
    const found = this.takes('{') && this.takes('{');
    this.position = start;
    return found;
  }

  #match(pattern: RegExp): string {
    const start = (pattern.lastIndex = this.position);
    pattern.test(this.text);
    return this.text.slice(start, (this.position = pattern.lastIndex));
  }
}

function readBlock(scanner: Scanner, collector: Collector, labels: string[]): void {
  const { type } = collector;
  if (scanner.peek() !== '[' && type.shape.length > 0) {
    const word = scanner.word('a list of values, or hex');
    // Vespa prints a block of one cell as a bare number, which has a point.
    if (product(type.shape) !== 1 || /^[\da-f]*$/i.test(word)) return collector.hexBlock(labels, word);
    scanner.position -= word.length;
  }
  const nesting = new Nesting(PARSE);
  const read = (depth: number): void => {
    if (scanner.peek() !== '[') {
      nesting.number(depth);
      return collector.number(scanner.number(type));
    }
    nesting.open(depth);
    const length = scanner.list('[]', () => read(depth + 1));
    nesting.close(depth, length);
  };
  read(0);
  collector.numberBlock(labels, nesting.shape);
}

/** One level of braces for each mapped dimension. */
function readLabelled(scanner: Scanner, collector: Collector, labels: string[]): void {
  if (labels.length === collector.type.mapped.length) return readBlock(scanner, collector, labels);
  scanner.list('{}', () => {
    const label = scanner.label();
    scanner.expect(':');
    readLabelled(scanner, collector, [...labels, label]);
  });
}

/** Cells with their addresses: `{{x:0}:1}`. A scalar needs no address, and a vector no more than an index. */
function readCells(scanner: Scanner, collector: Collector): void {
  const { type } = collector;
  scanner.list('{}', () => {
    if (scanner.peek() !== '{' && type.dimensions.length === 0) return collector.cell([], scanner.number(type));
    const isIndex = scanner.peek() !== '{' && type.dimensions.length === 1;
    const address: Address = isIndex ? [[type.dimensions[0].name, scanner.label()]] : scanner.address();
    scanner.expect(':');
    collector.cell(address, scanner.number(type));
  });
}

/** With no type anywhere, a number is a scalar, and the dimensions of the first address are mapped. */
function inferType(text: string): TensorType {
  const scanner = new Scanner(text, 0);
  if (scanner.seesAddresses()) {
    scanner.expect('{');
    const dimensions = scanner.address().map(([name]) => ({ name, size: 'mapped' as const }));
    return makeType(PARSE, DOUBLE, dimensions);
  }
  if (!/[[:]/.test(text)) return makeType(PARSE, DOUBLE, []);
  throw malformed(PARSE, `${show(text)} does not say its type; start it with one, or give it as { type }`);
}

/** The type in the order that the values follow, and where those start. */
function readType(text: string, spec: unknown): [TensorType, number] {
  const declared = spec === undefined ? undefined : parseType(PARSE, spec).sorted;
  if (!/^\s*tensor/.test(text)) return [declared ?? inferType(text), 0];
  const colon = text.indexOf(':');
  if (colon < 0) throw malformed(PARSE, `${show(text)} has no ":" between its type and its values`);
  const own = parseType(PARSE, text.slice(0, colon));
  if (!declared || declared.text === own.sorted.text) return [own, colon + 1];
  throw malformed(PARSE, `the literal is a ${own.text}, not a ${declared.text}`);
}

/**
 * Reads a tensor literal. `type` is needed unless the literal starts with one.
 * @example
 * ```ts
 * const { labels, values } = parseLiteral('tensor<float>(word{},x[2]):{cat:[1,2],dog:[3,4]}');
 * labels; // => [['cat'], ['dog']]
 * values.toArray(); // => [[1, 2], [3, 4]]
 * ```
 */
export function parseLiteral(text: string, options?: VespaOptions): VespaTensor {
  const asked = readOptions(PARSE, options, TYPE_OPTIONS);
  if (typeof text !== 'string') throw invalidArgument(PARSE, 'the literal', 'a string', text);
  const [type, start] = readType(text, asked.type);
  const [scanner, collector] = [new Scanner(text, start), new Collector(PARSE, type, asked)];
  if (scanner.seesAddresses() || (type.mapped.length === 0 && scanner.peek() === '{')) readCells(scanner, collector);
  else readLabelled(scanner, collector, []);
  if (scanner.peek() !== '') throw scanner.unexpected('the end');
  return collector.finish();
}

function labelText(label: string): string {
  if (/^\w+$/.test(label)) return label;
  const quote = ["'", '"'].find((each) => !label.includes(each));
  if (quote) return quote + label + quote;
  throw malformed(WRITE, `a literal cannot hold the label ${show(label)}, which has both kinds of quote; use toJson`);
}

function blockText(content: unknown): string {
  if (Array.isArray(content)) return `[${content.map(blockText).join()}]`;
  return typeof content === 'number' ? numberText(content) : (content as string);
}

function valuesText(tensor: Checked, format: VespaTextOptions['format']): string {
  const { mapped, indexed } = tensor.type;
  if (format === 'long' || (indexed.length === 0 && mapped.length !== 1)) {
    const cells = listCells(WRITE, tensor, (address, value) => {
      const labels = address.map(([name, label]) => `${name}:${labelText(label)}`);
      return `${labels.length > 0 ? `{${labels.join()}}:` : ''}${numberText(value)}`;
    });
    return `{${cells.join()}}`;
  }
  // Java's parser takes a block of one cell in just one pair of brackets.
  const single = indexed.length > 1 && product(tensor.type.shape) === 1;
  const values = single ? tensor.values.reshape(mapped.length > 0 ? [-1, 1] : [1]) : tensor.values;
  const blocks = listBlocks(WRITE, { ...tensor, values }, format === 'hex' && indexed.length > 0).map(blockText);
  if (mapped.length === 0) return blocks[0];
  const closing = '}'.repeat(mapped.length - 1);
  return `{${tensor.labels.map((labels, at) => `${labels.map(labelText).join(':{')}:${blocks[at]}${closing}`).join()}}`;
}

/**
 * A tensor literal, with its type. Every value in it is exact in the cell type.
 * @example
 * ```ts
 * toLiteral(tensor([1, -2]), { type: 'tensor<int8>(x[2])' }); // => 'tensor<int8>(x[2]):[1,-2]'
 * ```
 */
export function toLiteral(tensor: VespaInput, options?: VespaTextOptions): string {
  const asked = readOptions(WRITE, options, TEXT_OPTIONS);
  const format = readFormat(WRITE, asked);
  const checked = readInput(WRITE, tensor, asked);
  try {
    return `${checked.type.text}:${valuesText(checked, format)}`;
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new DemitensorError('TOO_LARGE', `${WRITE}: the literal is longer than a string can be`, { cause });
  }
}
