/** Draws the README's chart of loss against size, from the table in docs/benchmarks.md. */
import { readFileSync, writeFileSync } from 'node:fs';
import { markup, type Markup } from '../src/reports/markup.js';

const MODEL = 'SmolLM2-135M';
const [LEFT, RIGHT, TOP, BOTTOM] = [64, 620, 56, 270];
const [SIZES, LOSSES] = [
  [90, 95, 100, 105, 110],
  [0, 0.025, 0.05, 0.075, 0.1],
];
const [OURS, THEIRS] = ['#1a6fb5', '#d1600f'];

const share = (value: number, ticks: number[]): number => (value - ticks[0]) / (ticks.at(-1)! - ticks[0]);
const xOf = (size: number): number => Math.round(LEFT + (RIGHT - LEFT) * share(size, SIZES));
const yOf = (loss: number): number => Math.round(BOTTOM - (BOTTOM - TOP) * share(loss, LOSSES));

/** Of each cell's two losses, the first is on the novel. */
function pairOf([, , mixture, ...figures]: string[]): Markup {
  const [size, ours, theirs] = figures.map(parseFloat);
  const x = xOf(size);
  return markup`<path d="M${x} ${yOf(ours)}V${yOf(theirs)}" stroke="#999"/>
<circle cx="${x}" cy="${yOf(ours)}" r="5" fill="${OURS}"/><rect x="${x - 5}" y="${yOf(theirs) - 5}" width="10" height="10" fill="${THEIRS}"/>
<text x="${x + 9}" y="${yOf(theirs) + 4}">${mixture}</text>\n`;
}

const docs = new URL('../docs/', import.meta.url);
const rows = readFileSync(new URL('benchmarks.md', docs), 'utf8')
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim()))
  .filter((cells) => cells[1] === MODEL && cells[4].includes(','));

const sizeTicks = SIZES.map(
  (size) => markup`<text x="${xOf(size)}" y="${BOTTOM + 18}" text-anchor="middle">${`${size} MB`}</text>\n`,
);
const lossTicks = LOSSES.map(
  (loss) =>
    markup`<path d="M${LEFT} ${yOf(loss)}H${RIGHT}" stroke="#ddd"/><text x="${LEFT - 8}" y="${yOf(loss) + 4}" text-anchor="end">${String(loss)}</text>\n`,
);
const chart = markup`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 300" width="660" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="${LEFT}" y="18" font-size="14">${MODEL}: KL divergence from the original, by file size. Lower is better.</text>
<text x="${LEFT}" y="38" fill="${OURS}">● demitensor, calibrated</text><text x="250" y="38" fill="${THEIRS}">■ llama-quantize with an importance matrix</text>
${lossTicks}${sizeTicks}${rows.map(pairOf)}</svg>\n`;
writeFileSync(new URL('loss.svg', docs), chart.source);
