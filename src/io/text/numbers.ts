/** Numbers as text, both ways. */
import { times } from '../../core/numbers.js';
import type { Format } from '../../formats/format.js';
import { round } from '../../formats/reference.js';
import { defaultRule } from '../../formats/rounding.js';

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const NON_FINITE = /^([+-]?)(?:(nan)|inf|infinity)$/i;

/** Unlike `Number`, it takes neither an empty string nor hexadecimal. */
export function parseNumber(text: string): number | undefined {
  if (DECIMAL.test(text)) return Number(text);
  const match = NON_FINITE.exec(text);
  if (match) return match[2] ? NaN : match[1] === '-' ? -Infinity : Infinity;
  return text.includes('−') ? parseNumber(text.replaceAll('−', '-')) : undefined;
}

/** Gives a function that says why a number would not survive in `format`, beyond rounding. */
export function misfitIn(format: Format): (value: number) => string | undefined {
  if (format.kind === 'float') {
    const [least, rule] = [format.signed ? -format.max : Number.MIN_VALUE, defaultRule(format)];
    return (value) => {
      if (value >= least && value <= format.max) return undefined;
      const rounded = round(value, format, rule);
      const lost = rounded.refused || (Number.isNaN(rounded.value) && !Number.isNaN(value));
      return lost ? `${value} does not fit ${format.name}` : undefined;
    };
  }
  const [min, max] = [Number(format.min), Number(format.max)];
  return (value) => {
    if (!Number.isInteger(value) || value < min || value > max) return `${value} is not a value of ${format.name}`;
    return Number.isSafeInteger(value) ? undefined : `${value} is past 2^53, where text is not read exactly`;
  };
}

/** Those that a double holds exactly. */
const POWERS_OF_TEN = times(23, (exponent) => Number(`1e${exponent}`));
const FLOAT32_DIGITS = 9;

/** The number of fewest digits that reads back as a float32. Dividing two exact doubles rounds as parsing does. */
function shortened(value: number): number {
  const exponent = Math.floor(Math.log10(Math.abs(value)));
  // Rounding to six digits finds a shorter number too, with zeros at its end.
  for (let digits = 6; digits <= FLOAT32_DIGITS; digits++) {
    const scale: number | undefined = POWERS_OF_TEN[digits - 1 - exponent];
    const short = scale ? Math.round(value * scale) / scale : Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}

/** A whole number keeps a point, so that other readers see a float, and -0 its sign. */
export function floatText(value: number): string {
  if (!Number.isInteger(value) || Math.abs(value) >= 1e21) return String(value);
  return Object.is(value, -0) ? '-0.0' : `${value}.0`;
}

export function float32Text(value: number): string {
  return floatText(value === 0 || !Number.isFinite(value) ? value : shortened(value));
}
