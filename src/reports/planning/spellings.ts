/** Reads what users type for a dtype, a shape and the like, after a flag or into a field of the page. */
import { BUILT_IN_FORMATS, findFormat } from '../../formats/dtypes.js';
import type { FloatFormat } from '../../formats/format.js';
import { findScheme, SCHEMES } from '../../formats/schemes.js';
import type { LayoutEntry } from '../../io/options.js';
import { findMixture, MIXTURES } from './mixtures.js';

/** Its message says what to type instead, and follows one that names the flag or field. */
export class SpellingError extends Error {}

const NICKNAMES = new Map([
  ['double', 'float64'],
  ['float', 'float32'],
  ['single', 'float32'],
  ['half', 'float16'],
  ['bf16', 'bfloat16'],
]);

/** `float8_e4m3fn` is also `fp8_e4m3fn`, `f8_e4m3` and `e4m3`; `float16` is also `fp16` and `f16`. */
function spellingsOf({ name, bits }: FloatFormat): string[] {
  if (!name.startsWith('float')) return [name];
  const prefixes = ['float', 'fp', 'f'].map((prefix) => prefix + bits);
  const layout = name.split('_')[1];
  if (!layout) return prefixes;
  const layouts = [layout, layout.replace(/fnu?$/, '')];
  return [...prefixes, ...layouts, ...layouts.flatMap((each) => prefixes.map((prefix) => `${prefix}_${each}`))];
}

const FLOATS = BUILT_IN_FORMATS.filter((format) => format.kind === 'float');

/** A dtype's own name, or else the text in lower case. Integers are also `i8`, `u16` and the like. */
function respelled(text: string, floats = FLOATS): string {
  const typed = text
    .trim()
    .toLowerCase()
    .replace(/^torch\./, '')
    .replace(/^(?:i|(u))(?=\d+$)/, '$1int')
    .replaceAll('-', '_');
  const spelling = NICKNAMES.get(typed) ?? typed;
  const matches = floats.filter((format) => spellingsOf(format).includes(spelling)).map(({ name }) => name);
  if (matches.length > 1) throw new SpellingError(`It could mean any of ${matches.join(', ')}.`);
  return matches[0] ?? spelling;
}

/** Any plain dtype. */
export function parseDtype(text: string): string {
  const name = respelled(text);
  if (findFormat(name)) return name;
  throw new SpellingError(`Use a dtype: ${BUILT_IN_FORMATS.map((format) => format.name).join(', ')}.`);
}

/** Gives one of the `accepted` names of floating dtypes and schemes, and suggests no other. */
export function parseAmong(accepted: readonly string[], text: string): string {
  const spelling = respelled(
    text,
    FLOATS.filter(({ name }) => accepted.includes(name)),
  );
  const scheme = findScheme(spelling);
  const name = [spelling, scheme?.name].find((each) => accepted.includes(each!));
  if (name) return name;
  const mixture = !scheme && findMixture(spelling) ? "That is one of llama.cpp's mixtures of types. " : '';
  throw new SpellingError(
    `${scheme && !scheme.writable ? 'It can only be read. ' : mixture}Use one of ${accepted.join(', ')}.`,
  );
}

const TARGETS = [...new Set([...FLOATS, ...SCHEMES.filter(({ writable }) => writable)].map(({ name }) => name))];

/** Gives the name of a floating dtype or of a scheme. */
export const parseTarget = (text: string): string => parseAmong(TARGETS, text);

const MIXTURE_NAMES = MIXTURES.filter(({ name, base }) => name !== base).map(({ name }) => name);

/** The same, or the name of one of llama.cpp's mixtures. */
export function parseTargetOrMixture(text: string): string {
  const spelling = respelled(text);
  if (MIXTURE_NAMES.includes(spelling)) return spelling;
  try {
    return parseTarget(text);
  } catch (error) {
    if (!(error instanceof SpellingError)) throw error;
    throw new SpellingError(`${error.message} A GGUF model also takes ${MIXTURE_NAMES.join(', ')}.`);
  }
}

export function parseCount(text: string): number {
  if (/^0*[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new SpellingError('Use a whole number from 1 up.');
}

/** Units are decimal, as in llama.cpp and in our reports. */
export function parseSize(text: string): number {
  const [, number, unit] = /^(\d+(?:\.\d+)?) ?([kmg]?)b?$/i.exec(text.trim()) ?? [];
  const bytes = Math.round(Number(number) * 1000 ** ['', 'k', 'm', 'g'].indexOf(unit?.toLowerCase()));
  if (bytes >= 1 && Number.isSafeInteger(bytes)) return bytes;
  throw new SpellingError('Use a size such as 500M or 2G.');
}

export function parseBlock(text: string): [rows: number, columns: number] {
  const sizes = text.split(/[x×,]/i);
  if (sizes.length === 2) return [parseCount(sizes[0].trim()), parseCount(sizes[1].trim())];
  throw new SpellingError('Use ROWSxCOLUMNS, such as 128x128.');
}

/** So many neighbours in a row, or a tile. */
export const parseBlockSize = (text: string): number | number[] =>
  /[x×,]/i.test(text) ? parseBlock(text) : parseCount(text);

export function parseShape(text: string): number[] {
  const sizes = text.replace(/^\s*[[(]|,?\s*[\])]\s*$/g, '').trim();
  if (sizes === '') return [];
  if (/^(-1|\d{1,15})(\s*[x×,]\s*(-1|\d{1,15}))*$/i.test(sizes)) return sizes.split(/[x×,]/i).map(Number);
  throw new SpellingError('Use sizes such as 784x10, with -1 for one that the file decides.');
}

export function parseLayout(text: string): LayoutEntry[] {
  // A comma before a size is inside a shape.
  return text.split(/,(?!\s*-?\d+\s*(?:[x×,\])]|$))/i).map((entry) => {
    const [, name, dtype, shape = ''] = /^\s*(?:(.+?)\s*=)?([^:=]+)(?::([^:=]*))?$/.exec(entry) ?? [];
    if (!dtype) throw new SpellingError('Use NAME=DTYPE:SHAPE for each tensor, as in w=f16:784x10,b=f32:10.');
    return { name, dtype: parseDtype(dtype), shape: parseShape(shape) };
  });
}

export function parseDtypes(text: string): Record<string, string> {
  const pairs = text.split(',').map((pair) => /^(.+)=([^=]+)$/.exec(pair.trim()));
  if (pairs.includes(null)) throw new SpellingError('Use NAME=DTYPE for each array, as in w=bf16,v=e4m3.');
  return Object.fromEntries(pairs.map((pair) => [pair![1], parseDtype(pair![2])]));
}
