/** What passes between the page and its Worker. */
import type { TensorEntry } from '../src/io/format.js';
import type { ReaderOptions } from '../src/io/options.js';
import type { Coverage } from '../src/reports/coverage.js';
import type { RecallReport } from '../src/reports/recall.js';
import type { Statistics } from '../src/reports/statistics.js';
import type { Survey } from '../src/reports/survey.js';

/** The page opens no URL. */
export type Settings = Omit<ReaderOptions, 'timeout' | 'headers' | 'fetch'>;

/** How messages name the place of the settings. */
export const SETTINGS_TITLE = '"Reading options"';

/** A setting's field is labelled as the command's flag is spelt. */
export function labelOf(setting: string): string {
  return setting.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
}

export interface ListedTensor extends TensorEntry {
  /** Its place in the file, by which requests name it. */
  readonly index: number;
  readonly floating: boolean;
}

export interface Listing {
  readonly name: string;
  readonly format: string;
  readonly shards: number;
  readonly coverage: Coverage;
  readonly ids?: { readonly name: string; readonly count: number };
  readonly metadata: readonly (readonly [key: string, text: string])[];
  readonly notes: readonly string[];
  readonly tensors: readonly ListedTensor[];
}

/** In a tensor seen as a matrix, whose columns are its last axis. */
export interface Corner {
  readonly row: number;
  readonly column: number;
}

/** A few values from a corner on, as text. */
export interface Excerpt {
  readonly headings: readonly string[];
  readonly lines: readonly { readonly label: string; readonly cells: readonly string[] }[];
}

export interface Operations {
  /** Files that are several models give their names, of which the next request has one as its `choice`. */
  open: {
    given: { files: readonly File[]; choice?: string; settings: Settings };
    result: Listing | { choices: readonly string[] };
  };
  excerpt: { given: { index: number; corner: Corner }; result: Excerpt };
  statistics: { given: { index: number }; result: Statistics };
  recall: { given: { index: number; metric: RecallReport['metric'] }; result: RecallReport };
  /** Of the whole file, without an index. */
  survey: { given: { index?: number; formats: string }; result: Survey };
}

export type Operation = keyof Operations;
export type Given<Name extends Operation> = Operations[Name]['given'];
export type Result<Name extends Operation> = Operations[Name]['result'];

export interface Call<Name extends Operation = Operation> {
  readonly operation: Name;
  readonly given: Given<Name>;
}

export type Request = { readonly id: number } & (Call | { readonly cancel: true });

/** In bytes. */
export interface Progress {
  readonly done: number;
  readonly total: number;
}

export type Reply = { readonly id: number } & (
  { readonly progress: Progress } | { readonly result: unknown } | { readonly problem: string }
);
