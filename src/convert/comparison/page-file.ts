import { outputFor } from '../../io/bytes/sink.js';
import { fileError } from '../../io/messages.js';
import type { OpenContents } from '../../io/reading.js';
import { writeLayouts } from '../../io/writing.js';
import { isPartOf } from '../replacing.js';
import type { FormatsOptions } from './options.js';

/** Measures, and writes any page that is asked for. That is opened first, so that a name that will not do is refused at once. */
export async function withPage<Report>(
  file: OpenContents,
  { html, force = false, signal }: Pick<FormatsOptions, 'html' | 'force' | 'signal'>,
  measure: () => Promise<Report>,
  pageOf: (report: Report) => string,
): Promise<Report> {
  if (html === undefined) return measure();
  const output = outputFor('compare', html, { replace: force });
  if (await isPartOf(file, html))
    throw fileError('FILE_EXISTS', html, 'is the input; name a page, such as report.html');
  let report!: Report;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    report = await measure();
    yield new TextEncoder().encode(pageOf(report));
  }
  await writeLayouts([[output, [{ chunks }]]], signal);
  return report;
}
