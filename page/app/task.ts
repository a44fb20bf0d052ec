/** A part of the page that the Worker fills: its progress, then its result or what went wrong. */
import { messageOf } from '../../src/core/errors.js';
import { markup, type Markup } from '../../src/reports/markup.js';
import { formatBytes } from '../../src/reports/text.js';
import type { Progress } from '../protocol.js';
import type { Watch } from './connection.js';
import { fill, find, section } from './dom.js';

export class Task {
  readonly element: HTMLElement;
  readonly #work: (watch: Watch) => Promise<Markup>;
  #controller?: AbortController;

  /** `action` is on the button that starts it. */
  constructor(
    className: string,
    readonly action: string,
    work: (watch: Watch) => Promise<Markup>,
  ) {
    this.#work = work;
    this.element = section(
      className,
      markup`<div class="status" hidden><button type="button"></button><progress aria-label="Progress"></progress>
<small></small></div><div class="result" tabindex="-1"></div>`,
    );
    this.#part('button').addEventListener('click', () => (this.#controller ? this.stop() : void this.start()));
  }

  /** Cancels an earlier run. It never rejects. */
  async start(): Promise<void> {
    this.#controller?.abort();
    const { signal } = (this.#controller = new AbortController());
    this.#showStatus('');
    const content = await this.#work({ signal, onProgress: (progress) => this.#showProgress(progress) }).catch(
      (error: unknown) => markup`<p class="problem" role="alert">${messageOf(error)}</p>`,
    );
    if (signal.aborted) return;
    this.#controller = undefined;
    this.element.ariaBusy = null;
    // The focus would fall to the body as its button goes.
    const hadFocus = this.element.querySelector('.status :focus, .result :focus') !== null;
    this.#part('.status').hidden = true;
    fill(this.#part('.result'), content);
    if (hadFocus) this.#part('.result').focus({ preventScroll: true });
  }

  /** Leaves the button that starts it, beside the remark. */
  stop(remark = 'Stopped.'): void {
    this.#controller?.abort();
    this.#controller = undefined;
    this.#showStatus(remark);
    this.#part('.result').replaceChildren();
  }

  #part<Found extends HTMLElement>(selector: string): Found {
    return find<Found>(selector, this.element);
  }

  #showStatus(remark: string): void {
    const running = this.#controller !== undefined;
    this.element.ariaBusy = running ? 'true' : null;
    this.#part('.status').hidden = false;
    this.#part('button').textContent = running ? 'Stop' : this.action;
    this.#part('progress').hidden = !running;
    this.#part('progress').removeAttribute('value');
    this.#part('small').textContent = remark;
  }

  #showProgress({ done, total }: Progress): void {
    this.#part<HTMLProgressElement>('progress').value = done / (total || 1);
    this.#part('small').textContent = `${formatBytes(Math.round(done))} of ${formatBytes(total)}`;
  }
}
