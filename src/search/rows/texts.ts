/** Many short texts in two arrays. As strings, a million would take several times the memory, and slow every collection. */

export interface Texts {
  /** UTF-8, one text after another. */
  readonly bytes: Uint8Array;
  readonly ends: Uint32Array;
}

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

export const startIn = (ends: Uint32Array, at: number): number => (at > 0 ? ends[at - 1] : 0);

export const utf8Length = (text: string): number => encoder.encode(text).length;

/** The texts must be well formed, as JSON is. */
export function packTexts(texts: readonly string[]): Texts {
  const joined = texts.join('');
  const bytes = encoder.encode(joined);
  const isAscii = bytes.length === joined.length;
  let end = 0;
  return { bytes, ends: new Uint32Array(texts.map((text) => (end += isAscii ? text.length : utf8Length(text)))) };
}

/** The value of a text of JSON. An empty one stands for `undefined`. */
export function valueAt({ bytes, ends }: Texts, at: number): unknown {
  const start = startIn(ends, at);
  return start === ends[at] ? undefined : JSON.parse(decoder.decode(bytes.subarray(start, ends[at])));
}

/** The ends that some texts of several lists would have, one after another. */
export function joinedEnds(lists: readonly { ends: Uint32Array; rows: Int32Array }[]): Uint32Array {
  const joined = new Uint32Array(lists.reduce((count, { rows }) => count + rows.length, 0));
  let [at, end] = [0, 0];
  for (const { ends, rows } of lists) for (const row of rows) joined[at++] = end += ends[row] - startIn(ends, row);
  return joined;
}
