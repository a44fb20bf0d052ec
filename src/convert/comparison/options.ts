/** What `compare` takes, and which options go together. */
import { checkFlag, checkInteger, checkNumber, readOptions } from '../../core/arguments.js';
import { option } from '../../core/audience.js';
import { checkGlobs } from '../../io/globs.js';
import { checkText, DOWNLOAD_OPTIONS } from '../../models/options.js';
import type { TextOptions } from '../evaluation/judge.js';
import { checkInput, INPUT_OPTIONS, type InputOptions } from '../input.js';
import { misuse } from '../options.js';

/** For comparing the values of two files. One matches if |b − a| ≤ atol + rtol·|a|. */
export interface FilesOptions extends InputOptions {
  /** Only the tensors that match these globs. */
  tensor?: string | readonly string[];
  /** The absolute tolerance, 0 by default. */
  atol?: number;
  /** The relative tolerance, 0 by default. */
  rtol?: number;
}

/** For finding what each of several formats would cost a file. */
export interface FormatsOptions extends InputOptions {
  /** The formats to try, such as `['f16', 'int4:32']`. */
  to?: string | readonly string[];
  /** Only the tensors that match these globs. */
  tensor?: string | readonly string[];
  /** Counts the tensors that match these globs at their present size. */
  keep?: string | readonly string[];
  /** The path of a page to write, with plots. */
  html?: string;
  /** Replaces that page if it exists. */
  force?: boolean;
}

export type ComparisonOptions = FilesOptions & FormatsOptions & Partial<TextOptions>;

const OPERATION = 'compare';
const OF_PAIRS = ['atol', 'rtol'] as const;
const OF_TEXTS = ['context', 'chunks'] as const;
/** A model states how it is read, and runs whole. */
const OF_VALUES = [
  ...OF_PAIRS,
  'tensor',
  'keep',
  ...INPUT_OPTIONS.filter((name) => !DOWNLOAD_OPTIONS.includes(name as never)),
] as const;
const OF_ONE = ['to', 'keep', 'html', 'force'] as const;

export function readComparison(given: ComparisonOptions | undefined, isPair: boolean): ComparisonOptions {
  const own = readOptions(OPERATION, given, ['tensor', 'text', ...OF_TEXTS, ...OF_PAIRS, ...OF_ONE, ...INPUT_OPTIONS]);
  const refuse = (names: readonly (keyof ComparisonOptions)[], circumstance: string): void => {
    const idle = names.find((name) => own[name] !== undefined);
    if (idle) throw misuse(`${option(idle)} does nothing ${circumstance}`);
  };
  checkInput(OPERATION, own);
  checkGlobs(OPERATION, own);
  checkFlag(OPERATION, 'force', own.force);
  for (const name of OF_PAIRS) checkNumber(OPERATION, name, own[name] ?? 0, 0);
  checkText(OPERATION, 'text', own.text ?? '');
  for (const name of OF_TEXTS) checkInteger(OPERATION, name, own[name] ?? 1, 1);
  if (own.text === undefined) refuse(OF_TEXTS, `without ${option('text')}`);
  else refuse(OF_VALUES, `with ${option('text')}`);
  if (isPair) refuse(OF_ONE, 'with two files');
  else refuse(OF_PAIRS, 'without a second file');
  if (own.html === undefined) refuse(['force'], `without ${option('html')}`);
  return own;
}
