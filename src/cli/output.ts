/** Reports on stdout. Whatever a file holds reaches the terminal as text. */
import stringWidth from 'string-width';
import { toJson } from '../io/json.js';
import { abridged, printable } from '../io/messages.js';
import type { Column } from '../reports/text.js';
import { onDisk } from '../io/bytes/disk.js';

export function printLines(lines: readonly string[], stream: NodeJS.WritableStream = process.stdout): void {
  stream.write(`${lines.map(printable).join('\n')}\n`);
}

/** For the pieces of a file that is written to a terminal. */
function shownAsText(): (bytes: Uint8Array) => string {
  const decoder = new TextDecoder();
  return (bytes) => decoder.decode(bytes, { stream: true }).replace(/[^\n\t]+/g, printable);
}

export function standardOutput(): WritableStream<Uint8Array> {
  const shown = process.stdout.isTTY ? shownAsText() : undefined;
  const write = (bytes: Uint8Array): Promise<void> =>
    new Promise((done, fail) =>
      process.stdout.write(shown?.(bytes) ?? bytes, (error) => (error ? fail(error) : done())),
    );
  return new WritableStream({ write: (bytes) => onDisk('write', 'standard output', () => write(bytes)) });
}

/** Fields may be added within a version, but none may go or change its meaning. */
const REPORT_VERSION = 1;

export function printJson(report: object, stream?: NodeJS.WritableStream): void {
  printLines([toJson({ version: REPORT_VERSION, ...report })], stream);
}

/** The cells that it takes in a terminal. */
const widthOf = (text: string): number => (/^[ -~]*$/.test(text) ? text.length : stringWidth(text));

export function tableLines<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string[] {
  if (rows.length === 0) return [];
  const padded = columns.map(({ title, alignment, cell }) => {
    const texts = [title, ...rows.map((row) => printable(abridged(cell(row))))];
    const widths = texts.map(widthOf);
    const widest = widths.reduce((most, width) => Math.max(most, width));
    return texts.map((text, at) => {
      const padding = ' '.repeat(widest - widths[at]);
      return alignment === 'right' ? padding + text : text + padding;
    });
  });
  return padded[0].map((_, line) =>
    padded
      .map((column) => column[line])
      .join('  ')
      .trimEnd(),
  );
}

/** Set off from what goes before. */
export function noteLines(notes: readonly string[]): string[] {
  return notes.length > 0 ? ['', ...notes.map((note) => `Note: ${note}`)] : [];
}
