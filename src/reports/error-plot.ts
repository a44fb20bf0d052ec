/** Error against size on logarithmic axes, with a labelled point for each format. */
import { times } from '../core/numbers.js';
import { markup, type Markup } from './markup.js';
import type { Survey } from './survey.js';
import { formatBytes, formatPercent } from './text.js';

const [WIDTH, HEIGHT] = [960, 440];
const [LEFT, RIGHT, TOP, BOTTOM] = [72, 800, 16, 390];
/** Of a label, which is set in a monospaced font. */
const [LETTER_WIDTH, LINE_HEIGHT] = [7.3, 14];
const LABEL_GAP = 16;
/** A logarithmic axis has no zero, so formats that lose nothing get a line below it. */
const LOSSLESS_BAND = 36;
const MOST_TICKS = 8;

interface Box {
  readonly left: number;
  readonly right: number;
  readonly y: number;
}

const overlap = (a: Box, b: Box): boolean => a.left < b.right && b.left < a.right && Math.abs(a.y - b.y) < LINE_HEIGHT;

/** The nearest free place to the right of a point. On both sides, the labels of close points would seem swapped. */
function placeLabel(x: number, y: number, text: string, taken: readonly Box[]): Box {
  const [left, right] = [x + LABEL_GAP, x + LABEL_GAP + text.length * LETTER_WIDTH];
  const places = times(HEIGHT, (at) => ({ left, right, y: y + (at % 2 ? -at - 1 : at) }));
  const isFree = (box: Box): boolean => box.y >= TOP && box.y < BOTTOM && !taken.some((other) => overlap(box, other));
  return places.find(isFree) ?? places[0];
}

export interface Plot {
  /** The size now. */
  readonly byteLength: number;
  readonly points: readonly {
    readonly format: string;
    readonly byteLength: number;
    readonly error: number;
    readonly best: boolean;
  }[];
  /** What that size is called, if not `now`. */
  readonly baseTitle?: string;
  readonly sizeTitle: string;
  readonly errorTitle: string;
  formatError(error: number): string;
}

export function plotAgainstSize(plot: Plot): Markup {
  const { formatError, errorTitle } = plot;
  const costs = plot.points.filter(({ error }) => error < Infinity);
  if (costs.length === 0 || plot.byteLength === 0) return markup`<p>No format has an error to plot.</p>`;

  // Each tick is half or twice the last, and one is the size now.
  const doublingsTo = (bytes: number): number => Math.log2(bytes / plot.byteLength);
  const doublings = costs.map(({ byteLength }) => doublingsTo(byteLength));
  const [least, most] = [Math.floor(Math.min(0, ...doublings) - 0.05), Math.ceil(Math.max(0, ...doublings))];
  const sizes = times(most - least + 1, (at) => plot.byteLength * 2 ** (least + at));
  const xOf = (bytes: number): number => LEFT + ((RIGHT - LEFT) * (doublingsTo(bytes) - least)) / (most - least);

  const logs = costs.flatMap(({ error }) => (error > 0 ? [Math.log10(error)] : []));
  const [low, high] = logs.length > 0 ? [Math.floor(Math.min(...logs)), Math.floor(Math.max(...logs)) + 1] : [-1, 0];
  const lossless = logs.length < costs.length;
  const floor = BOTTOM - (lossless ? 1.5 * LOSSLESS_BAND : 0);
  const yOf = (error: number): number =>
    error === 0 ? floor + LOSSLESS_BAND : floor - ((floor - TOP) * (Math.log10(error) - low)) / (high - low);
  const decadeStep = Math.ceil((high - low) / MOST_TICKS);
  const errors = times(Math.floor((high - low) / decadeStep) + 1, (at) => Number(`1e${high - at * decadeStep}`));

  const points = costs.map((cost) => ({ cost, x: xOf(cost.byteLength), y: yOf(cost.error) }));
  const taken: Box[] = points.map(({ x, y }) => ({ left: x - 5, right: x + 5, y }));
  const marks = points
    .sort((a, b) => a.y - b.y)
    .map(({ cost, x, y }) => {
      const label = placeLabel(x, y, cost.format, taken);
      taken.push(label);
      return markup`<g><title>${cost.format}: ${formatBytes(cost.byteLength)}, ${formatError(cost.error)}</title>
<path class="leader" d="M${x} ${y}L${label.left - 2} ${label.y}"/>
<circle class="${cost.best ? 'best' : 'beaten'}" cx="${x}" cy="${y}" r="4.5"/>
<text class="label" x="${label.left}" y="${label.y}">${cost.format}</text></g>\n`;
    });

  const sizeTicks = sizes.map(
    (size) => markup`<path class="grid" d="M${xOf(size)} ${TOP}V${BOTTOM}"/>
<text x="${xOf(size)}" y="${BOTTOM + 14}" text-anchor="middle">${formatBytes(Math.round(size))}</text>`,
  );
  const errorTicks = [...errors, ...(lossless ? [0] : [])].map(
    (error) => markup`<path class="grid" d="M${LEFT} ${yOf(error)}H${RIGHT}"/>
<text x="${LEFT - 8}" y="${yOf(error)}" text-anchor="end">${formatError(error).replace(/\.0+(?=[e%])|(?<=\.0*1)0+/, '')}</text>`,
  );
  const now = xOf(plot.byteLength);
  return markup`<div class="scroll">
<svg class="errors" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="Error against size, by format">
${sizeTicks}${errorTicks}
<path class="now" d="M${now} ${TOP}V${BOTTOM}"/><text x="${now}" y="${TOP - 9}" text-anchor="middle">${plot.baseTitle ?? 'now'}</text>
<text x="${(LEFT + RIGHT) / 2}" y="${BOTTOM + 38}" text-anchor="middle">${plot.sizeTitle}</text>
<text transform="translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)" text-anchor="middle">${errorTitle}</text>
${marks}</svg></div>`;
}

export function errorPlot({ byteLength, formats, tensors }: Survey): Markup {
  const points = formats
    .filter(({ converted }) => converted > 0)
    .map((cost) => ({ ...cost, error: cost.overallError }));
  const sizeTitle = tensors.length > 1 ? 'size of all tensors' : 'size';
  return plotAgainstSize({ byteLength, points, sizeTitle, errorTitle: 'error', formatError: formatPercent });
}
