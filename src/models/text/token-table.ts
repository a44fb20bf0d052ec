/** A vocabulary in three typed arrays, which take a fraction of what a Map of strings does and are no work for the collector. */
import type { Strings } from '../../io/gguf/stored-strings.js';

const USUAL_LENGTH = 8;

export class TokenTable {
  readonly length: number;
  /** The UTF-16 code units of all tokens, and where each token starts. */
  #units: Uint16Array;
  readonly #starts: Uint32Array;
  /** A hash table of ids. */
  readonly #ids: Int32Array;
  readonly #shift: number;
  /** Unknown to whoever wrote the file, so that none can make them all collide. */
  readonly #factor = (Math.random() * 2 ** 32) | 1;

  /** Of tokens that are the same, the last counts. */
  constructor(tokens: Strings) {
    this.length = tokens.length;
    this.#units = new Uint16Array(USUAL_LENGTH * tokens.length);
    this.#starts = new Uint32Array(tokens.length + 1);
    this.#shift = Math.clz32(2 * tokens.length + 1);
    this.#ids = new Int32Array(2 ** (32 - this.#shift)).fill(-1);
    tokens.forEach((token, id) => this.#add(token, id));
  }

  get(token: string): number | undefined {
    const id = this.#ids[this.#placeOf(token)];
    return id < 0 ? undefined : id;
  }

  at(id: number): string | undefined {
    if (!(id >= 0 && id < this.length)) return undefined;
    let token = '';
    for (let at = this.#starts[id]; at < this.#starts[id + 1]; at++) token += String.fromCharCode(this.#units[at]);
    return token;
  }

  #add(token: string, id: number): void {
    const start = this.#starts[id];
    const end = (this.#starts[id + 1] = start + token.length);
    if (end > this.#units.length) {
      const larger = new Uint16Array(2 * end);
      larger.set(this.#units);
      this.#units = larger;
    }
    for (let at = 0; at < token.length; at++) this.#units[start + at] = token.charCodeAt(at);
    this.#ids[this.#placeOf(token)] = id;
  }

  /** Where its id is, or else would be. */
  #placeOf(token: string): number {
    let hash = token.length;
    for (let at = 0; at < token.length; at++)
      hash = Math.imul((hash ^ (hash >>> 16)) + token.charCodeAt(at), this.#factor);
    const ids = this.#ids;
    let place = Math.imul(hash ^ (hash >>> 16), this.#factor) >>> this.#shift;
    while (ids[place] >= 0 && !this.#spells(ids[place], token)) place = (place + 1) & (ids.length - 1);
    return place;
  }

  #spells(id: number, token: string): boolean {
    const start = this.#starts[id];
    if (this.#starts[id + 1] - start !== token.length) return false;
    for (let at = 0; at < token.length; at++) if (this.#units[start + at] !== token.charCodeAt(at)) return false;
    return true;
  }
}
