/** HTML and SVG as strings, so that a page can be made with no DOM. Whatever is not markup already stays text. */
import { printable } from '../io/messages.js';
import type { Column } from './text.js';

export class Markup {
  constructor(readonly source: string) {}
}

type Content = Markup | string | number | false | undefined | readonly Content[];

function sourceOf(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (typeof content === 'object') return content.map(sourceOf).join('');
  // Numbers are coordinates.
  if (typeof content === 'number') return String(Number(content.toFixed(1)));
  return printable(content || '').replace(/[&<>"']/g, (unit) => `&#${unit.charCodeAt(0)};`);
}

/** Attributes must be quoted. */
export function markup(parts: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(String.raw({ raw: parts }, ...contents.map(sourceOf)));
}

export function tableOf<Row>(
  columns: readonly Column<Row>[],
  rows: readonly Row[],
  isMarked?: (row: Row) => boolean,
): Markup {
  const line = (tag: string, textOf: (column: Column<Row>) => string, marked?: boolean): Markup =>
    markup`<tr${marked && markup` class="marked"`}>${columns.map(
      (column) => markup`<${tag}${column.alignment && markup` class="figure"`}>${textOf(column)}</${tag}>`,
    )}</tr>\n`;
  const body = rows.map((row) => line('td', ({ cell }) => cell(row), isMarked?.(row)));
  return markup`<div class="scroll"><table>${line('th', ({ title }) => title)}${body}</table></div>`;
}
