import { product, times } from '../core/numbers.js';
import type { Format } from '../formats/format.js';
import { round } from '../formats/reference.js';
import { defaultRule } from '../formats/rounding.js';
import { sliced, type View } from '../kernels/view.js';
import { readNested, type TensorElement } from './reading.js';

/** Larger tensors show only the ends of their long axes. */
const MOST_IN_FULL = 200;
const EDGE_ITEMS = 3;
const MOST_SHOWN = 1500;
const LINE_WIDTH = 100;
const GAP = '...';

type Cells = string | Cells[];

/** The value exactly where that is short, and otherwise in the fewest digits that convert back to it. */
export function formatElement(value: TensorElement, format: Format): string {
  if (Object.is(value, -0)) return '-0';
  if (typeof value !== 'number' || format.kind !== 'float' || !Number.isFinite(value)) return String(value);
  if (Number(value.toPrecision(7)) === value) return String(value);
  for (let digits = 4; digits < 17; digits++) {
    const short: number = Number(value.toPrecision(digits));
    if (round(short, format, defaultRule(format)).value === value) return String(short);
  }
  return String(value);
}

function cellsOf(view: View, abridged: boolean, budget: { left: number }): Cells {
  if (view.shape.length === 0) {
    budget.left--;
    return formatElement(readNested('toString', view) as TensorElement, view.format);
  }
  const [size, ...shape] = view.shape;
  const cut = abridged && size > 2 * EDGE_ITEMS;
  const cells: Cells[] = [];
  for (const at of times(cut ? 2 * EDGE_ITEMS : size, (index) => index)) {
    if (budget.left <= 0) return [...cells, GAP];
    if (cut && at === EDGE_ITEMS) cells.push(GAP);
    const start = cut && at >= EDGE_ITEMS ? size - 2 * EDGE_ITEMS + at : at;
    const row = sliced(view, { axis: 0, start, count: 1, step: 1 });
    cells.push(cellsOf({ ...row, shape, strides: row.strides.slice(1) }, abridged, budget));
  }
  return cells;
}

function widthOf(cells: Cells): number {
  return typeof cells === 'string' ? (cells === GAP ? 0 : cells.length) : Math.max(...cells.map(widthOf));
}

function layOut(cells: Cells, width: number, indent: string): string {
  if (typeof cells === 'string') return cells === GAP ? GAP : cells.padStart(width);
  const inner = `${indent} `;
  const perLine = Array.isArray(cells[0]) ? 1 : Math.max(Math.floor((LINE_WIDTH - inner.length) / (width + 2)), 1);
  const items = cells.map((cell) => layOut(cell, width, inner));
  const lines = times(Math.ceil(items.length / perLine), (line) =>
    items.slice(line * perLine, (line + 1) * perLine).join(', '),
  );
  return `[${lines.join(`,\n${inner}`)}]`;
}

/** The values as aligned, nested rows. */
export function formatValues(view: View): string {
  const size = product(view.shape);
  if (size === 0) return '[]';
  const cells = cellsOf(view, size > MOST_IN_FULL, { left: MOST_SHOWN });
  return layOut(cells, widthOf(cells), '');
}
