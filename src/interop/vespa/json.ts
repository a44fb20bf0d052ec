/** The JSON of documents, query inputs and results. */
import { invalidArgument, isPlainObject, readOptions } from '../../core/arguments.js';
import { messageOf, show } from '../../core/errors.js';
import { Collector, Nesting, type Address } from './collector.js';
import { checkLimit, malformed } from './limits.js';
import { listBlocks, listCells, readFormat, TEXT_OPTIONS, type VespaTextOptions } from './listing.js';
import { numberText, parseNumber } from './numbers.js';
import { readInput, TYPE_OPTIONS, type VespaInput, type VespaOptions, type VespaTensor } from './tensor.js';
import { cellTypeOf, DOUBLE, parseType } from './type.js';

/**
 * Hex, or cells in lists that are nested to the shape of the indexed dimensions. A cell is a string where a JSON number
 * would not reach Vespa whole, as with -0, NaN and the infinities.
 */
export type VespaBlock = string | (number | VespaBlock)[];

/** What `toJson` gives. It has one of `values`, `cells` and `blocks`. */
export interface VespaJson {
  /** With its dimensions sorted by name. */
  type: string;
  /** Of a dense tensor. */
  values?: VespaBlock;
  /** Of a sparse tensor, and of any in the `long` format. */
  cells?: Record<string, number | string> | { address: Record<string, string>; value: number | string }[];
  /** Of a mixed tensor. */
  blocks?: Record<string, VespaBlock> | { address: Record<string, string>; values: VespaBlock }[];
}

/** For `fromJson`. */
export interface FromJsonOptions extends VespaOptions {
  /** What hex holds, if it is not the type's own cells. */
  hexCellType?: 'double' | 'float' | 'bfloat16' | 'int8';
}

const FROM_JSON = 'fromJson';

function readNumber({ type }: Collector, value: unknown): number {
  if (typeof value === 'number') return value;
  // Results have null for every value that is not finite.
  if (value === null) return NaN;
  const number = typeof value === 'string' ? parseNumber(value, type.cell !== DOUBLE) : undefined;
  if (number === undefined) throw invalidArgument(FROM_JSON, `a cell of ${type.text}`, 'a number', value);
  return number;
}

function readBlock(collector: Collector, labels: string[], content: unknown): void {
  if (typeof content === 'string') return collector.hexBlock(labels, content);
  const nesting = new Nesting(FROM_JSON);
  const read = (item: unknown, depth: number): void => {
    if (!Array.isArray(item)) {
      nesting.number(depth);
      return collector.number(readNumber(collector, item));
    }
    nesting.open(depth);
    let length = 0;
    while (length < item.length) read(item[length++], depth + 1);
    nesting.close(depth, length);
  };
  read(content, 0);
  collector.numberBlock(labels, nesting.shape);
}

/** The address of an item in a list of cells or blocks, and what it holds under `key`. */
function readItem(item: unknown, key: 'value' | 'values'): [Address, unknown] {
  if (!isPlainObject(item) || !isPlainObject(item.address) || item[key] === undefined) {
    throw malformed(FROM_JSON, `each item of the list must be an object with "address" and "${key}"`);
  }
  const address = Object.entries(item.address).map(([name, label]): [string, string] => {
    if (typeof label === 'string' || Number.isSafeInteger(label)) return [name, String(label)];
    throw invalidArgument(FROM_JSON, `the label of ${show(name)}`, 'a string', label);
  });
  return [address, item[key]];
}

/** An object whose keys are the labels of one dimension. */
function readLabelled(collector: Collector, content: Record<string, unknown>): void {
  const { dimensions, mapped, text } = collector.type;
  for (const [label, value] of Object.entries(content)) {
    if (dimensions.length === 1) collector.cell([[dimensions[0].name, label]], readNumber(collector, value));
    else if (mapped.length === 1) readBlock(collector, [label], value);
    else throw malformed(FROM_JSON, `${text} needs a list of addresses, not an object of labels`);
  }
}

function isAddressed(content: unknown): content is unknown[] {
  return Array.isArray(content) && (content.length === 0 || isPlainObject(content[0]));
}

function readAddressed(collector: Collector, items: unknown[]): void {
  const whole = isPlainObject(items[0]) && 'values' in items[0];
  for (const item of items) {
    const [address, content] = readItem(item, whole ? 'values' : 'value');
    if (whole) readBlock(collector, collector.labelsIn(address, collector.type.mapped), content);
    else collector.cell(address, readNumber(collector, content));
  }
}

/** `cells`, `blocks`, `values` and `type` can be labels too, but a label holds neither objects nor a type. */
function readTensor(collector: Collector, json: unknown): void {
  const { mapped, text } = collector.type;
  const dense = mapped.length === 0;
  if (isPlainObject(json)) {
    const [key, ...others] = Object.keys(json);
    const content = json[key];
    if (others.length === 0 && key === 'values' && dense) return readBlock(collector, [], content);
    if (others.length === 0 && (key === 'cells' || key === 'blocks')) {
      if (isAddressed(content)) return readAddressed(collector, content);
      if (isPlainObject(content)) return readLabelled(collector, content);
    }
    if (!dense) return readLabelled(collector, json);
    throw malformed(FROM_JSON, `${text} needs either "values" or "cells", not the keys ${show(Object.keys(json))}`);
  }
  if (isAddressed(json) && (json.length > 0 || !dense)) return readAddressed(collector, json);
  if (dense) return readBlock(collector, [], json);
  throw invalidArgument(FROM_JSON, `the JSON of ${text}`, 'an object, or a list of cells or blocks', json);
}

/** Text that is not hex. */
function parsed(json: unknown): unknown {
  if (typeof json !== 'string' || !/^\s*["[{]/.test(json)) return json;
  checkLimit(FROM_JSON, 'characters of JSON text', json.length);
  try {
    return JSON.parse(json.trim());
  } catch (cause) {
    throw malformed(FROM_JSON, `the text is not valid JSON (${messageOf(cause)})`, { cause });
  }
}

/**
 * Reads a tensor in any of Vespa's JSON forms, parsed or as text. `type` is needed unless the JSON has one.
 * @example
 * ```ts
 * fromJson({ type: 'tensor<float>(word{})', cells: { cat: 1, dog: 2 } }).labels; // => [['cat'], ['dog']]
 * fromJson('3F80C000', { type: 'tensor<bfloat16>(x[2])' }).values.toArray(); // => [1, -2]
 * ```
 */
export function fromJson(json: unknown, options?: FromJsonOptions): VespaTensor {
  const asked = readOptions(FROM_JSON, options, [...TYPE_OPTIONS, 'hexCellType']);
  let [content, spec] = [parsed(json), asked.type];
  if (isPlainObject(content) && typeof content.type === 'string' && /^\s*(tensor|double)/.test(content.type)) {
    const { type, ...rest } = content;
    [content, spec] = [rest, spec ?? type];
  }
  if (spec === undefined) throw malformed(FROM_JSON, 'this JSON does not say its type; give it as { type }');
  const hexCell = asked.hexCellType === undefined ? undefined : cellTypeOf(FROM_JSON, String(asked.hexCellType));
  const collector = new Collector(FROM_JSON, parseType(FROM_JSON, spec).sorted, asked, hexCell);
  readTensor(collector, content);
  return collector.finish();
}

function cellOf(value: number): number | string {
  // JavaScript prints these without an exponent, and Vespa then fails to read them as 64-bit integers.
  const isLongInteger = Math.abs(value) >= 2 ** 63 && Math.abs(value) < 1e21;
  return Number.isFinite(value) && !Object.is(value, -0) && !isLongInteger ? value : numberText(value);
}

/** Changes the lists in place. */
function blockOf(content: unknown): VespaBlock {
  if (typeof content === 'string') return content;
  const items = Array.isArray(content) ? content : [content];
  for (let at = 0; at < items.length; at++)
    items[at] = Array.isArray(items[at]) ? blockOf(items[at]) : cellOf(items[at]);
  return items;
}

export function jsonOf(operation: string, input: unknown, options: VespaTextOptions): VespaJson {
  const format = readFormat(operation, options);
  const tensor = readInput(operation, input, options);
  const { text: type, mapped } = tensor.type;
  const sparse = mapped.length > 0 && tensor.type.indexed.length === 0;
  if (format === 'long' || (sparse && mapped.length > 1)) {
    const cells = listCells(operation, tensor, (address, value) => ({
      address: Object.fromEntries(address),
      value: cellOf(value),
    }));
    return { type, cells };
  }
  const blocks = listBlocks(operation, tensor, format === 'hex' && !sparse);
  const labelled = <T>(write: (block: never) => T): Record<string, T> =>
    Object.fromEntries(tensor.labels.map(([label], at) => [label, write(blocks[at] as never)]));
  if (mapped.length === 0) return { type, values: blockOf(blocks[0]) };
  if (mapped.length === 1) return sparse ? { type, cells: labelled(cellOf) } : { type, blocks: labelled(blockOf) };
  const addressed = tensor.labels.map((labels, at) => ({
    address: Object.fromEntries(mapped.map((name, place) => [name, labels[place]])),
    values: blockOf(blocks[at]),
  }));
  return { type, blocks: addressed };
}

/**
 * An object for a document's field or a query's input. Every value in it is exact in the cell type.
 * @example
 * ```ts
 * const type = 'tensor<bfloat16>(x[2])';
 * toJson(tensor([1, -2]), { type, format: 'hex' }); // => { type, values: '3F80C000' }
 * ```
 */
export function toJson(tensor: VespaInput, options?: VespaTextOptions): VespaJson {
  return jsonOf('toJson', tensor, readOptions('toJson', options, TEXT_OPTIONS));
}
