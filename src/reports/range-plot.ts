/** Each tensor's magnitudes below each dtype's range, on one axis of powers of two. */
import { clamp, times } from '../core/numbers.js';
import type { FloatFormat } from '../formats/format.js';
import { finfo } from '../formats/info.js';
import { abridged } from '../io/messages.js';
import type { Magnitudes } from './magnitudes.js';
import { markup, type Markup } from './markup.js';
import type { TensorCosts } from './survey.js';

/** Strips are stretched to the page's width. */
const [WIDTH, HEIGHT] = [1000, 24];
/** So that a lone outlier shows. */
const LEAST_BAR = 2.5;
/** The axis always shows the whole of float16's range. */
const [USUAL_LOW, USUAL_HIGH] = [-28, 20];
/** How far below a tensor's largest value its small ones may still widen the axis. */
const MOST_DEPTH = 16;
const COLOURS = 6;

/** Exponents. */
interface Axis {
  readonly low: number;
  readonly high: number;
}

function axisFor(all: readonly Magnitudes[]): Axis {
  let [low, high] = [USUAL_LOW, USUAL_HIGH];
  for (const { lowest, counts } of all) {
    low = Math.min(low, Math.max(lowest, lowest + counts.length - MOST_DEPTH) - 1);
    high = Math.max(high, lowest + counts.length + 1);
  }
  return { low, high };
}

const xOf = ({ low, high }: Axis, exponent: number): number => WIDTH * clamp((exponent - low) / (high - low), 0, 1);

function strip(kind: string, content: Markup): Markup {
  return markup`<svg class="${kind}" viewBox="0 0 ${WIDTH} ${HEIGHT}" preserveAspectRatio="none">${content}</svg>`;
}

function limitsOf(axis: Axis, { name }: FloatFormat): [smallest: number, normal: number, largest: number] {
  const { smallestSubnormal, smallestNormal, max } = finfo(name);
  const at = (value: number): number => xOf(axis, Math.log2(value));
  return [at(smallestSubnormal), at(smallestNormal), at(max)];
}

function rangeRow(axis: Axis, format: FloatFormat, at: number): Markup {
  const [smallest, normal, largest] = limitsOf(axis, format);
  const bars = markup`<path class="subnormal" d="M${smallest} 4H${normal}V20H${smallest}z"/>
<path d="M${normal} 4H${largest}V20H${normal}z"/>`;
  const { smallestSubnormal, max } = finfo(format.name);
  return markup`<div class="row colour${at % COLOURS}"><span><b>${format.name}</b>
<small>${smallestSubnormal.toExponential(1)} to ${max < 1e6 ? String(max) : max.toExponential(1)}</small></span>
${strip('range', bars)}</div>\n`;
}

function guidesOf(axis: Axis, format: FloatFormat, at: number): Markup {
  const [smallest, , largest] = limitsOf(axis, format);
  const lines = [smallest, largest].filter((x) => x > 0 && x < WIDTH).map((x) => markup`M${x} 0V${HEIGHT}`);
  return markup`${lines.length > 0 && markup`<path class="guide colour${at % COLOURS}" d="${lines}"/>`}`;
}

function ticksOf(axis: Axis): Markup {
  const [first, last] = [axis.low + 1, axis.high - 1].map((exponent) => exponent * Math.log10(2));
  const step = Math.ceil((last - first) / 8);
  const decades = times(Math.floor(last / step) - Math.ceil(first / step) + 1, (at) => Math.ceil(first / step) + at);
  const ticks = decades.map((index) => {
    const percent = (100 * xOf(axis, index * step * Math.log2(10))) / WIDTH;
    return markup`<text x="${percent}%" y="9" text-anchor="middle">${index === 0 ? '1' : `1e${index * step}`}</text>
<line x1="${percent}%" x2="${percent}%" y1="17" y2="22"/>`;
  });
  return markup`<div class="row"><span></span><svg class="ticks">${ticks}</svg></div>`;
}

function barsOf(axis: Axis, { lowest, counts }: Magnitudes): Markup {
  const bins = new Map<number, number>();
  counts.forEach((count, at) => {
    const exponent = Math.max(lowest + at, axis.low);
    if (count > 0) bins.set(exponent, (bins.get(exponent) ?? 0) + count);
  });
  const tallest = Math.max(...bins.values());
  const bars = Array.from(bins, ([exponent, count]) => {
    const height = LEAST_BAR + ((HEIGHT - 2 - LEAST_BAR) * count) / tallest;
    return markup`M${xOf(axis, exponent)} ${HEIGHT}v${-height}H${xOf(axis, exponent + 1)}V${HEIGHT}z`;
  });
  return markup`<path d="${bars}"/>`;
}

/** A tensor's row opens to show `detailsOf` it. */
export function rangePlot(
  tensors: readonly TensorCosts[],
  formats: readonly FloatFormat[],
  detailsOf: (tensor: TensorCosts) => Markup,
): Markup {
  const axis = axisFor(tensors.flatMap(({ magnitudes }) => magnitudes ?? []));
  const guides = formats.map((format, at) => guidesOf(axis, format, at));
  const rows = tensors.map((tensor) => {
    const bars = tensor.magnitudes && barsOf(axis, tensor.magnitudes);
    return markup`<details><summary class="row"><span>${abridged(tensor.name)}</span>
${strip('bars', markup`${bars}${guides}`)}</summary>${detailsOf(tensor)}</details>\n`;
  });
  const ranges = formats.map((format, at) => rangeRow(axis, format, at));
  return markup`<div class="magnitudes"><div class="ranges">${ranges}${ticksOf(axis)}</div>\n${rows}</div>`;
}
