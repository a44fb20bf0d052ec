/** The list of tensors. Only the rows in sight are in the DOM, so its length does not slow it. */
import { clamp } from '../../src/core/numbers.js';
import { dtypeLabel } from '../../src/io/format.js';
import { abridged } from '../../src/io/messages.js';
import { markup, type Markup } from '../../src/reports/markup.js';
import { counted, formatBytes, formatCount, formatShape } from '../../src/reports/text.js';
import type { ListedTensor } from '../protocol.js';
import { fill, find } from './dom.js';

/** In pixels. */
const ROW_HEIGHT = 46;
const SPARE_ROWS = 5;

const NATURAL = new Intl.Collator('en', { numeric: true });
const ORDERS: Record<string, (a: ListedTensor, b: ListedTensor) => number> = {
  file: (a, b) => a.index - b.index,
  name: (a, b) => NATURAL.compare(a.name, b.name),
  size: (a, b) => b.byteLength - a.byteLength,
};

const idOf = ({ index }: ListedTensor): string => `tensor-${index}`;

export class TensorList {
  readonly #box = find('#tensors');
  readonly #rows = find('#rows');
  readonly #filter = find<HTMLInputElement>('#filter');
  readonly #order = find<HTMLSelectElement>('#order');
  readonly #onPick: (tensor: ListedTensor) => void;
  #sorted: readonly ListedTensor[] = [];
  #shown: readonly ListedTensor[] = [];
  #selected?: ListedTensor;

  constructor(onPick: (tensor: ListedTensor) => void) {
    this.#onPick = onPick;
    this.#order.addEventListener('change', () => this.#sort());
    this.#filter.addEventListener('input', () => this.#narrow());
    this.#filter.addEventListener('keydown', (event) => {
      if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
      event.preventDefault();
      this.#box.focus();
      this.#pick(0);
    });
    this.#box.addEventListener('scroll', () => this.#draw());
    this.#box.addEventListener('keydown', (event) => this.#move(event));
    this.#box.addEventListener('click', ({ target }) => {
      const position = (target as Element).closest('[role=option]')?.ariaPosInSet;
      if (position) this.#pick(Number(position) - 1);
    });
    new ResizeObserver(() => this.#draw()).observe(this.#box);
  }

  show(tensors: readonly ListedTensor[]): void {
    this.#sorted = tensors;
    this.#filter.value = '';
    this.#sort();
  }

  select(tensor: ListedTensor | undefined): void {
    this.#selected = tensor;
    this.#draw();
  }

  #sort(): void {
    this.#sorted = this.#sorted.toSorted(ORDERS[this.#order.value]);
    this.#narrow();
  }

  /** Each word must be somewhere in the name or the dtype. */
  #narrow(): void {
    const words = this.#filter.value.toLowerCase().split(/\s+/);
    this.#shown = this.#sorted.filter((tensor) => {
      const text = `${tensor.name} ${dtypeLabel(tensor)}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const share = this.#shown.length < this.#sorted.length ? `${formatCount(this.#shown.length)} of ` : '';
    find('#count').textContent = share + counted(this.#sorted.length, 'tensor');
    this.#box.scrollTop = 0;
    this.#draw();
  }

  #move(event: KeyboardEvent): void {
    const page = Math.floor(this.#box.clientHeight / ROW_HEIGHT);
    const steps: Record<string, number | undefined> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const step = steps[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const current = this.#selected ? this.#shown.indexOf(this.#selected) : -1;
    this.#pick(clamp(current + step, 0, this.#shown.length - 1));
  }

  #pick(position: number): void {
    const tensor = this.#shown.at(position);
    if (!tensor) return;
    const top = position * ROW_HEIGHT;
    this.#box.scrollTop = clamp(this.#box.scrollTop, top + ROW_HEIGHT - this.#box.clientHeight, top);
    if (tensor !== this.#selected) this.#onPick(tensor);
  }

  #row(tensor: ListedTensor, position: number): Markup {
    const name = abridged(tensor.name);
    return markup`<div role="option" id="${idOf(tensor)}" title="${name}" aria-selected="${String(tensor === this.#selected)}"
aria-posinset="${position + 1}" aria-setsize="${this.#shown.length}"><span class="name"><bdi>${name}</bdi></span>
<small>${dtypeLabel(tensor)} ${formatShape(tensor.shape)}</small><small>${formatBytes(tensor.byteLength)}</small></div>`;
  }

  #draw(): void {
    const { scrollTop, clientHeight } = this.#box;
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const inSight = this.#shown.slice(first, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    Object.assign(this.#rows.style, {
      height: `${this.#shown.length * ROW_HEIGHT}px`,
      paddingTop: `${first * ROW_HEIGHT}px`,
      gridAutoRows: `${ROW_HEIGHT}px`,
    });
    fill(this.#rows, markup`${inSight.map((tensor, at) => this.#row(tensor, first + at))}`);
    const active = inSight.find((tensor) => tensor === this.#selected);
    if (active) this.#box.setAttribute('aria-activedescendant', idOf(active));
    else this.#box.removeAttribute('aria-activedescendant');
  }
}
