/** Each row's speed against its fastest peer, on an axis of powers of two. */
import { clamp, times } from '../src/core/numbers.js';
import { markup, type Markup } from '../src/reports/markup.js';

export interface Bar {
  readonly name: string;
  readonly speed: number;
}

const [LABELS, OCTAVE, LINE, TOP] = [420, 62, 15, 46];
/** Exponents. Speeds beyond them are drawn at the edge. */
const [LOW, HIGH] = [-2, 5];
const [FASTER, SLOWER] = ['#1a6fb5', '#d1600f'];

const xOf = (speed: number): number => LABELS + OCTAVE * (clamp(Math.log2(speed), LOW, HIGH) - LOW);

function rowOf({ name, speed }: Bar, at: number): Markup {
  const y = TOP + LINE * (at + 0.5);
  return markup`<text x="${LABELS - 10}" y="${y + 4}" text-anchor="end">${name}</text>
<path d="M${xOf(1)} ${y}H${xOf(speed)}" stroke="${speed >= 1 ? FASTER : SLOWER}" stroke-width="9"/>\n`;
}

export function chart(bars: readonly Bar[]): string {
  const [width, height] = [xOf(Infinity) + 24, TOP + LINE * bars.length + 8];
  const grid = times(HIGH - LOW + 1, (at) => 2 ** (LOW + at)).map(
    (speed) => markup`<path d="M${xOf(speed)} ${TOP}V${height}" stroke="#ccc"/>
<text x="${xOf(speed)}" y="${TOP - 6}" text-anchor="middle">${`${speed}x`}</text>\n`,
  );
  return markup`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="11">
<rect width="100%" height="100%" fill="white"/>
<text x="50%" y="16" text-anchor="middle" font-size="13">Speed against the fastest peer. Where a bar is orange, the peer is faster.</text>
${grid}${bars.map(rowOf)}</svg>\n`.source;
}
