/**
 * Tokens need not be valid UTF-8. As with Python's `surrogateescape`, a stray byte 0xXY is read as the lone surrogate
 * U+DCXY, which no valid text holds, and is written as that byte again.
 */
const ESCAPES = 0xdc00;
const ESCAPE = /([\udc80-\udcff])/u;
/** A leading U+FEFF is a part of the token. */
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const encoder = new TextEncoder();
const SMALLEST_OF_LENGTH = [0, 0, 0x80, 0x800, 0x10000];
const POINTS_AT_ONCE = 4096;

function pointAt(bytes: Uint8Array, at: number): [point: number, length: number] {
  const lead = bytes[at];
  if (lead < 0x80) return [lead, 1];
  const length = Math.clz32(~lead << 24);
  let valid = length >= 2 && length <= 4;
  let point = lead & (0x7f >> length);
  for (let next = at + 1; valid && next < at + length; next++) {
    valid = (bytes[next] & 0xc0) === 0x80;
    point = (point << 6) | (bytes[next] & 0x3f);
  }
  valid &&= point >= SMALLEST_OF_LENGTH[length] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
  return valid ? [point, length] : [ESCAPES + lead, 1];
}

/** The longest string whose 8 bytes of length read as text: one ASCII character, and `LENGTH_END`. */
export const LONGEST_IN_RUN = 127;
const LENGTH_END = '\0'.repeat(7);

/**
 * Decodes strings with their lengths, none of them empty, in one call, since a call costs more than a token's characters do. It
 * gives nothing if one has stray bytes, or seven zeros of its own.
 */
export function decodeRun(bytes: Uint8Array, count: number): string[] | undefined {
  const text = decoder.decode(bytes);
  if (text.includes('\ufffd')) return undefined;
  // Each piece ends with the next string's length, for which the last is given a stand-in.
  const pieces = `${text} `.split(LENGTH_END).slice(1);
  return pieces.length === count ? pieces.map((piece) => piece.slice(0, -1)) : undefined;
}

export function decodeText(bytes: Uint8Array): string {
  const plain = decoder.decode(bytes);
  if (!plain.includes('\ufffd')) return plain;
  let text = '';
  for (let at = 0; at < bytes.length;) {
    const points: number[] = [];
    while (at < bytes.length && points.length < POINTS_AT_ONCE) {
      const [point, length] = pointAt(bytes, at);
      points.push(point);
      at += length;
    }
    text += String.fromCodePoint(...points);
  }
  return text;
}

/** Up to this length, a loop costs less than a call of the host's encoder. */
const SHORT_TEXT = 24;

/** Gives the number of bytes, at most three a unit, or `undefined` for a lone surrogate that stands for no byte. */
export function encodeText(text: string, target: Uint8Array, start = 0): number | undefined {
  let end = start;
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    if (unit >= 0x800 || at > SHORT_TEXT) return encodeAny(text, target.subarray(start));
    if (unit >= 0x80) target[end++] = 0xc0 | (unit >> 6);
    target[end++] = unit < 0x80 ? unit : 0x80 | (unit & 0x3f);
  }
  return end - start;
}

function encodeAny(text: string, target: Uint8Array): number | undefined {
  if (text.isWellFormed()) return encoder.encodeInto(text, target).written;
  let written = 0;
  for (const piece of text.split(ESCAPE)) {
    if (ESCAPE.test(piece)) target[written++] = piece.charCodeAt(0) - ESCAPES;
    else if (piece.isWellFormed()) written += encoder.encodeInto(piece, target.subarray(written)).written;
    else return undefined;
  }
  return written;
}
