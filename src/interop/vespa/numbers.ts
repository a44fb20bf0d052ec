/** Cells as decimal text. */

const DECIMAL = /^[+-]?(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const NON_FINITE = /^([+-]?)(?:(nan)|inf(?:inity)?)$/i;
/** Enough for every digit of any double. */
const LONGEST_NUMBER = 1100;

const bits = new DataView(new ArrayBuffer(8));

/**
 * The double nearest to a decimal may fall on a tie, or on a value, of a narrower format, though the decimal does not:
 * 7.038531e-26 does for float32. One step back toward the decimal lets the second rounding see which side it is on.
 */
function awayFromTies(value: number, [, whole, fraction = '', exponent = '0']: RegExpExecArray): number {
  bits.setFloat64(0, value);
  const scale = Number(exponent) - fraction.length;
  const biased = (bits.getUint32(0) >>> 20) & 0x7ff;
  const isExactInteger = scale === 0 && Number.isSafeInteger(value);
  if (bits.getUint32(4) << 4 !== 0 || isExactInteger || biased === 0 || biased === 0x7ff) return value;

  const code = bits.getBigUint64(0);
  const [significand, power] = [BigInt.asUintN(52, code) | (1n << 52n), biased - 1075];
  const tens = (count: number): bigint => 10n ** BigInt(Math.max(count, 0));
  const decimal = (BigInt(whole + fraction) * tens(scale)) << BigInt(Math.max(-power, 0));
  const double = (significand * tens(-scale)) << BigInt(Math.max(power, 0));
  if (decimal !== double) bits.setBigUint64(0, decimal > double ? code + 1n : code - 1n);
  return bits.getFloat64(0);
}

/** `undefined` if it is no number. `narrowed` says that it is on its way to a cell type other than double. */
export function parseNumber(text: string, narrowed: boolean): number | undefined {
  const decimal = text.length <= LONGEST_NUMBER && DECIMAL.exec(text);
  if (decimal) return narrowed ? awayFromTies(Number(text), decimal) : Number(text);
  const word = NON_FINITE.exec(text);
  return !word ? undefined : word[2] ? NaN : word[1] === '-' ? -Infinity : Infinity;
}

/** The shortest text for the exact value: Vespa would truncate a shorter one into the next bfloat16 down. */
export function numberText(value: number): string {
  return Object.is(value, -0) ? '-0.0' : String(value);
}
