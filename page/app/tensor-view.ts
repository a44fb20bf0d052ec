/** One tensor: some of its values, its statistics, and what each format would cost it. */
import { clamp, product } from '../../src/core/numbers.js';
import { dtypeLabel } from '../../src/io/format.js';
import { abridged } from '../../src/io/messages.js';
import { STATISTIC_COLUMNS } from '../../src/reports/contents-text.js';
import { markup, tableOf, type Markup } from '../../src/reports/markup.js';
import type { Statistics } from '../../src/reports/statistics.js';
import { counted, figureColumn, formatBytes, formatShape, type Column } from '../../src/reports/text.js';
import { matrixOf } from '../matrix.js';
import type { Corner, Excerpt, ListedTensor } from '../protocol.js';
import { find, section } from './dom.js';
import { recallOf } from './recall-view.js';
import { Task } from './task.js';
import { costsOf, type Model, type View } from './view.js';

function statisticsList(stats: Statistics): Markup {
  const figures = STATISTIC_COLUMNS.map(
    ({ title, cell }) => markup`<div><dt>${title}</dt><dd>${cell({ stats })}</dd></div>`,
  );
  return markup`<dl>${figures}</dl>`;
}

function excerptTable({ headings, lines }: Excerpt): Markup {
  const columns: Column<Excerpt['lines'][number]>[] = [
    { title: '', cell: ({ label }) => abridged(label) },
    ...headings.map((title, at) => figureColumn<Excerpt['lines'][number]>(title, ({ cells }) => cells[at] ?? '')),
  ];
  return tableOf(columns, lines);
}

function cornerFields(shape: readonly number[]): HTMLElement {
  const { rows, columns } = matrixOf(shape);
  const field = (name: keyof Corner, label: string, size: number): Markup =>
    markup`<label ${size === 1 && 'hidden'}>${label}
<input type="number" name="${name}" value="0" min="0" max="${String(size - 1)}"></label>`;
  return section(
    'corner',
    markup`<h2>Values</h2>${field('row', 'from row', rows)}
${field('column', shape.length > 1 ? 'from column' : 'from index', columns)}`,
  );
}

function cornerIn(fields: HTMLElement): Corner {
  const read = (name: keyof Corner): number => {
    const { valueAsNumber, max } = find<HTMLInputElement>(`[name=${name}]`, fields);
    return clamp(Math.trunc(valueAsNumber) || 0, 0, Number(max));
  };
  return { row: read('row'), column: read('column') };
}

/** A few of the values, under the fields that say which. */
export function valuesOf({ connection }: Model, { index, shape }: ListedTensor): Task {
  const fields = cornerFields(shape);
  const values = new Task('values', 'Read the values', async (watch) =>
    excerptTable(await connection.call('excerpt', { index, corner: cornerIn(fields) }, watch)),
  );
  fields.addEventListener('input', () => void values.start());
  values.element.prepend(fields);
  return values;
}

export function tensorView(model: Model, tensor: ListedTensor): View {
  const { connection } = model;
  const { index, name, shape, byteLength, floating } = tensor;
  const size = product(shape);
  const element = section(
    'tensor',
    markup`<h1>${name}</h1>
<p class="summary">${dtypeLabel(tensor)} ${formatShape(shape)}, ${counted(size, 'value')}, ${formatBytes(byteLength)}</p>`,
  );
  if (size === 0) return { element, measure() {}, close() {} };

  let formats: string;
  const values = valuesOf(model, tensor);
  const statistics = new Task('statistics', 'Work out the statistics', async (watch) =>
    statisticsList(await connection.call('statistics', { index }, watch)),
  );
  const costs = new Task('costs', 'Measure this tensor', async (watch) => {
    if (!floating) return markup`<p>It is not floating, so every format leaves it as it is.</p>`;
    // The quick answers come first.
    await quickAnswers;
    return costsOf(await connection.call('survey', { index, formats }, watch), formats);
  });
  const quickAnswers = Promise.all([values.start(), statistics.start()]);
  const recall = recallOf(model, tensor);
  element.append(statistics.element, values.element, costs.element, recall?.element ?? '');
  return {
    element,
    measure(chosen) {
      formats = chosen;
      void costs.start();
    },
    close: () => [values, statistics, costs, recall].forEach((task) => task?.stop()),
  };
}
