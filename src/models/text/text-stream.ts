/** Turns generated ids into text as they come. It holds back the bytes of an unfinished character, and what may begin a stop string. */
import type { Tokenizer } from './tokenizer.js';

/** Decoders treat the first token apart, as by dropping its space, so each is decoded after a few earlier ones. */
const EARLIER_TOKENS = 4;
const UNFINISHED = /\ufffd+$/;

export class TextStream {
  /** Whether a stop string has come. Neither it nor what follows it is given. */
  isStopped = false;
  #ids: number[];
  /** How much of the text of `#ids` has been taken. */
  #taken: number;
  #held = '';

  constructor(
    private readonly tokenizer: Pick<Tokenizer, 'decode'>,
    prompt: readonly number[],
    private readonly stops: readonly string[],
  ) {
    this.#ids = prompt.slice(-EARLIER_TOKENS);
    this.#taken = tokenizer.decode(this.#ids).length;
  }

  /** Whether `end` would give more. */
  get isHolding(): boolean {
    return this.#held !== '' || this.#taken < this.tokenizer.decode(this.#ids).length;
  }

  /** The text that is now certain. */
  add(id: number): string {
    this.#ids.push(id);
    const all = this.tokenizer.decode(this.#ids);
    const whole = all.replace(UNFINISHED, '');
    this.#held += whole.slice(this.#taken);
    this.#taken = Math.max(this.#taken, whole.length);
    if (whole === all) {
      this.#ids = this.#ids.slice(-EARLIER_TOKENS);
      this.#taken = this.tokenizer.decode(this.#ids).length;
    }
    const text = this.#held;
    const found = this.stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0);
    this.isStopped = found.length > 0;
    let end = this.isStopped ? Math.min(...found) : 0;
    while (!this.isStopped && end < text.length && !this.stops.some((stop) => stop.startsWith(text.slice(end)))) end++;
    this.#held = text.slice(end);
    return text.slice(0, end);
  }

  /** What was held back. A character that was never finished shows as U+FFFD. */
  end(): string {
    return this.isStopped ? '' : this.#held + this.tokenizer.decode(this.#ids).slice(this.#taken);
  }
}
