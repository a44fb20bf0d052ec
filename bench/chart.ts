/** Each row's speed against its first target's peer, on an axis of powers of two. */
import { clamp, times } from '../src/core/numbers.js';
import { markup, type Markup } from '../src/reports/markup.js';
import { speedOf, type Result } from './measure.js';

const [LABELS, OCTAVE, LINE, TOP] = [420, 62, 15, 46];
/** Exponents. Speeds beyond them are drawn at the edge. */
const [LOW, HIGH] = [-2, 5];
const [MET, MISSED] = ['#1a6fb5', '#d1600f'];

const xOf = (speed: number): number => LABELS + OCTAVE * (clamp(Math.log2(speed), LOW, HIGH) - LOW);

function rowOf(result: Result, at: number): Markup {
  const [y, speed, [target]] = [TOP + LINE * (at + 0.5), speedOf(result), result.row.targets];
  const colour = speed >= target.speed! ? MET : MISSED;
  return markup`<text x="${LABELS - 10}" y="${y + 4}" text-anchor="end">${result.row.name}</text>
<path d="M${xOf(1)} ${y}H${xOf(speed)}" stroke="${colour}" stroke-width="9"/>
<path d="M${xOf(target.speed!)} ${y - 6}v12" stroke="black" stroke-width="2"/>
${result.onAvx2 && markup`<circle cx="${xOf(speedOf(result.onAvx2))}" cy="${y}" r="3" fill="white" stroke="black"/>`}\n`;
}

export function chart(all: readonly Result[]): string {
  const results = all.filter(({ row }) => row.targets[0].speed);
  const [width, height] = [xOf(Infinity) + 24, TOP + LINE * results.length + 8];
  const grid = times(HIGH - LOW + 1, (at) => 2 ** (LOW + at)).map(
    (speed) => markup`<path d="M${xOf(speed)} ${TOP}V${height}" stroke="#ccc"/>
<text x="${xOf(speed)}" y="${TOP - 6}" text-anchor="middle">${`${speed}x`}</text>\n`,
  );
  return markup`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="11">
<rect width="100%" height="100%" fill="white"/>
<text x="50%" y="16" text-anchor="middle" font-size="13">Speed against the target’s peer. A black tick is the target, an orange bar misses it, and a ring is AVX2 alone.</text>
${grid}${results.map(rowOf)}</svg>\n`.source;
}
