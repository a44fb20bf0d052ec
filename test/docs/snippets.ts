/** Finds the fenced code in TSDoc and Markdown. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/setup.js';

export interface Snippet {
  /** From the root of the checkout. */
  path: string;
  /** Of the first line of code, counted from 1. */
  line: number;
  language: string;
  code: string;
}

const FENCE = /^( *)```(\w*)\n([^]*?)^ *```/gm;

function snippetsOf(path: string, text: string): Snippet[] {
  return [...text.matchAll(FENCE)].map(({ index, 2: language, 3: code }) => ({
    path,
    line: text.slice(0, index).split('\n').length + 1,
    language,
    code,
  }));
}

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const filesIn = (folder: string, ending: string) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(ending))
    .map((name) => `${folder}/${name}`)
    .sort();

export const examples = (): Snippet[] =>
  filesIn('src', '.ts').flatMap((path) => snippetsOf(path, read(path).replace(/^ *\*(?: |$)/gm, '')));

export const pageSnippets = (): Snippet[] =>
  ['README.md', ...filesIn('docs', '.md')].flatMap((path) => snippetsOf(path, read(path)));
