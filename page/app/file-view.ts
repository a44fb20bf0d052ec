/** The whole file: what it holds, and what each format would cost it. */
import { product, sum } from '../../src/core/numbers.js';
import { dtypeLabel } from '../../src/io/format.js';
import { abridged, quote } from '../../src/io/messages.js';
import { titleOf } from '../../src/reports/coverage.js';
import { markup, type Markup } from '../../src/reports/markup.js';
import { surveyPage } from '../../src/reports/page.js';
import { choicesOf } from '../../src/reports/planning/choices.js';
import type { Survey } from '../../src/reports/survey.js';
import { counted, formatBytes, formatCount, formatShare } from '../../src/reports/text.js';
import type { ListedTensor, Listing } from '../protocol.js';
import { section } from './dom.js';
import { recallOf } from './recall-view.js';
import { Task } from './task.js';
import { valuesOf } from './tensor-view.js';
import { costsOf, type Model, type View } from './view.js';

/** A larger file is read through only when that is asked for. */
const [MOST_BYTES_UNASKED, MOST_TENSORS_UNASKED] = [100e6, 2000];
const MOST_KEYS = 1000;
const MOST_CHARACTERS = 20_000;
const MOST_KEYS_UNFOLDED = 6;

const bytesIn = (tensors: readonly ListedTensor[]): number => sum(tensors.map(({ byteLength }) => byteLength));

function summaryOf({ format, shards, ids, tensors }: Listing): string {
  return [
    format + (shards > 0 ? ` in ${counted(shards, 'shard')}` : ''),
    counted(tensors.length, 'tensor'),
    counted(sum(tensors.map(({ shape }) => product(shape))), 'value'),
    formatBytes(bytesIn(tensors)),
    ...(ids ? [`${counted(ids.count, 'id')} in ${quote(ids.name)}`] : []),
  ].join(', ');
}

function dtypesOf({ tensors }: Listing): Markup {
  const bytes = new Map<string, number>();
  for (const tensor of tensors) bytes.set(dtypeLabel(tensor), (bytes.get(dtypeLabel(tensor)) ?? 0) + tensor.byteLength);
  const total = bytesIn(tensors);
  const largestFirst = [...bytes].sort((a, b) => b[1] - a[1]);
  return markup`<ul class="chips" aria-label="Share of the size, by dtype">${largestFirst.map(
    ([dtype, part]) => markup`<li><b>${dtype}</b> ${formatShare(part, total)}</li>`,
  )}</ul>`;
}

/** A chat template or a licence keeps its lines. */
function linesOf(text: string): Markup[] {
  const shown = text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
  return shown.split(/\r?\n/).map((line, at) => markup`${at > 0 && markup`<br>`}${line}`);
}

function metadataOf({ metadata }: Listing): Markup | false {
  if (metadata.length === 0) return false;
  const pairs = metadata
    .slice(0, MOST_KEYS)
    .map(([key, text]) => markup`<dt>${abridged(key)}</dt><dd>${linesOf(text)}</dd>`);
  const limit = metadata.length > MOST_KEYS && `, of which the first ${formatCount(MOST_KEYS)} are shown`;
  return markup`<details class="metadata" ${metadata.length <= MOST_KEYS_UNFOLDED && 'open'}>
<summary>Metadata: ${counted(metadata.length, 'key')}${limit}</summary><dl>${pairs}</dl></details>`;
}

function saveReport({ name, coverage, notes }: Listing, survey: Survey, formats: string): void {
  const report = surveyPage(titleOf(name, coverage), survey, choicesOf(formats), notes);
  const href = URL.createObjectURL(new Blob([report], { type: 'text/html' }));
  Object.assign(document.createElement('a'), { href, download: `${name}.html` }).click();
  URL.revokeObjectURL(href);
}

export function fileView(model: Model): View {
  const { listing, connection } = model;
  const { name, coverage, notes, tensors } = listing;
  const element = section(
    'file',
    markup`<h1>${titleOf(name, coverage)}</h1><p class="summary">${summaryOf(listing)}</p>${dtypesOf(listing)}
${notes.map((note) => markup`<p class="note">Note: ${note}</p>`)}${metadataOf(listing)}`,
  );
  let formats: string;
  /** What is on show, which stays until the next measurement ends. */
  let shown: { survey: Survey; formats: string };
  const costs = new Task('costs', 'Measure every tensor', async (watch) => {
    shown = { formats, survey: await connection.call('survey', { formats }, watch) };
    return markup`<button type="button" class="save">Save as a report</button>${costsOf(shown.survey, shown.formats)}`;
  });
  costs.element.addEventListener('click', ({ target }) => {
    if ((target as Element).matches('.save')) saveReport(listing, shown.survey, shown.formats);
  });
  const values = tensors.length === 1 && tensors[0].byteLength > 0 ? valuesOf(model, tensors[0]) : undefined;
  void values?.start();
  // A lone matrix is most likely embeddings.
  const recall = tensors.length === 1 ? recallOf(model, tensors[0]) : undefined;
  if (bytesIn(tensors) <= MOST_BYTES_UNASKED) void recall?.start();
  element.append(values?.element ?? '', recall?.element ?? '', costs.element);
  const bytes = bytesIn(tensors.filter(({ floating }) => floating));
  return {
    element,
    measure(chosen) {
      formats = chosen;
      if (bytes <= MOST_BYTES_UNASKED && tensors.length <= MOST_TENSORS_UNASKED) void costs.start();
      else costs.stop(`This reads ${formatBytes(bytes)}, a piece at a time. You can browse meanwhile.`);
    },
    close: () => [values, recall, costs].forEach((task) => task?.stop()),
  };
}
