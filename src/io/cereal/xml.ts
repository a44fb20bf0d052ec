/** cereal's XML archive. A vector has the attribute size="dynamic", and unnamed values are value0, value1 and so on. */
import { SaxesParser } from 'saxes';
import { DemitensorError, messageOf } from '../../core/errors.js';
import { FLOAT16 } from '../../formats/dtypes.js';
import type { FormatReader, FormatWriter } from '../format.js';
import { decodeUtf8, MOST_LEVELS, MOST_VALUES } from '../json.js';
import { fileError, lineError, quote, tensorError } from '../messages.js';
import { asUtf8, nestedText, type Nesting } from '../text/writing.js';
import { contentsOf, numberOf, readArchive } from './tree.js';
import { cerealCells, cerealFormat } from './values.js';

const ROOT = 'cereal';

interface Element {
  text: string;
  /** A vector's items, or the members of anything else that has some. */
  children?: unknown[] | Map<string, unknown>;
}

function valueOf({ text, children }: Element): unknown {
  if (children) return Array.isArray(children) ? children : Object.fromEntries(children);
  const word = text.trim();
  return numberOf(word) ?? (word === 'true' || word === 'false' ? word === 'true' : text);
}

/** The root's members, as the JSON archive would give them. */
function parse(file: string, text: string): Map<string, unknown> {
  const parser = new SaxesParser();
  const fail = (problem: string, code?: string): Error => lineError(file, parser.line, problem, code);
  const root = new Map<string, unknown>();
  const open: Element[] = [];
  let count = 0;
  parser.on('opentag', ({ name, attributes }) => {
    if (open.length === 0 && name !== ROOT) {
      throw fileError('UNSUPPORTED_FORMAT', file, `is XML, but not a cereal archive: its root is ${quote(name)}`);
    }
    if (open.length === MOST_LEVELS) throw fail(`nests deeper than the limit of ${MOST_LEVELS} levels`, 'TOO_LARGE');
    if (++count > MOST_VALUES) throw fail(`has more than the limit of ${MOST_VALUES} elements`, 'TOO_LARGE');
    open.push({ text: '', children: open.length === 0 ? root : attributes.size === 'dynamic' ? [] : undefined });
  });
  for (const event of ['text', 'cdata'] as const) {
    parser.on(event, (part) => {
      if (open.length > 0 && !open.at(-1)!.children) open.at(-1)!.text += part;
    });
  }
  parser.on('closetag', ({ name }) => {
    const value = valueOf(open.pop()!);
    if (open.length === 0) return;
    const siblings = (open.at(-1)!.children ??= new Map());
    if (Array.isArray(siblings)) siblings.push(value);
    else if (siblings.has(name)) throw fail(`has ${quote(name)} twice`);
    else siblings.set(name, value);
  });
  try {
    parser.write(text).close();
  } catch (cause) {
    if (cause instanceof DemitensorError) throw cause;
    throw fail(`is not valid XML (${messageOf(cause).replace(/^\d+:\d+: /, '')})`);
  }
  return root;
}

export const reader: FormatReader = {
  async read(source, { options }) {
    const text = decodeUtf8(await readArchive(source), source.name, 'the archive');
    return contentsOf(source.name, parse(source.name, text), options.dtype);
  },
};

function nestingOf(wrapped: boolean): Nesting {
  const tag = (place: number | string): string => (typeof place === 'number' ? `value${place}` : place);
  return {
    separator: '',
    open: (place) => `<${tag(place)} size="dynamic">\n`,
    close: (place) => `</${tag(place)}>\n`,
    item: (cell, place) => `<${tag(place)}>${wrapped ? `<value0>${cell}</value0>` : cell}</${tag(place)}>\n`,
  };
}

const spellNonFinite = (value: number): string => (Number.isNaN(value) ? 'nan' : value > 0 ? 'inf' : '-inf');

export const writer: FormatWriter = {
  layOut(file, tensors, { options }) {
    const formats = tensors.map((tensor) => cerealFormat(file, tensor));
    const unfit = tensors.find(({ name }) => !/^[a-z_][\w.-]*$/i.test(name));
    if (unfit) {
      const rule = 'a letter or _, and then only letters, digits, _, . and -';
      throw tensorError('INVALID_ARGUMENT', file, unfit.name, `needs a name that XML allows: ${rule}`);
    }
    async function* text(): AsyncGenerator<string> {
      yield `<?xml version="1.0" encoding="utf-8"?>\n<${ROOT}>\n`;
      for (const [at, tensor] of tensors.entries()) {
        const cells = cerealCells(tensor, formats[at], spellNonFinite);
        yield* nestedText(
          cells,
          tensor.shape,
          nestingOf(options.variant === 'gpu' && formats[at] === FLOAT16),
          tensor.name,
        );
        await cells.finish();
      }
      yield `</${ROOT}>\n`;
    }
    return [asUtf8(text)];
  },
};
