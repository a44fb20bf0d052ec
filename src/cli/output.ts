/** Reports on stdout. Whatever a file holds reaches the terminal as text. */
import { getBorderCharacters, table } from 'table';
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

export function tableLines<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string[] {
  if (rows.length === 0) return [];
  const cells = rows.map((row) => columns.map(({ cell }) => printable(abridged(cell(row)))));
  const text = table([columns.map(({ title }) => title), ...cells], {
    border: getBorderCharacters('void'),
    columns: columns.map(({ alignment }) => ({ alignment: alignment ?? 'left', paddingLeft: 0, paddingRight: 2 })),
    drawHorizontalLine: () => false,
  });
  return text
    .trimEnd()
    .split('\n')
    .map((line) => line.trimEnd());
}

/** Set off from what goes before. */
export function noteLines(notes: readonly string[]): string[] {
  return notes.length > 0 ? ['', ...notes.map((note) => `Note: ${note}`)] : [];
}
