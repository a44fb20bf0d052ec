/** An open model: the list, and the view of whatever is picked in it. */
import { USUAL_CHOICES } from '../../src/reports/planning/choices.js';
import type { ListedTensor } from '../protocol.js';
import { find } from './dom.js';
import { fileView } from './file-view.js';
import { listenForFormats } from './forms.js';
import { TensorList } from './tensor-list.js';
import { tensorView } from './tensor-view.js';
import type { Model, View } from './view.js';

export class Workspace {
  readonly #element = find('#workspace');
  readonly #wholeButton = find('#whole');
  readonly #list = new TensorList((tensor) => this.#pick(tensor));
  #formats = USUAL_CHOICES;
  #model?: Model;
  /** It goes on measuring while tensors are looked at, since that may take minutes. */
  #file?: View;
  #tensor?: View;

  constructor() {
    this.#wholeButton.addEventListener('click', () => this.#pick(undefined));
    listenForFormats((formats) => {
      if (formats === this.#formats) return;
      this.#formats = formats;
      for (const view of [this.#tensor, this.#file]) view?.measure(formats);
    });
  }

  /** Closes the one before it. */
  open(model: Model): void {
    for (const view of [this.#tensor, this.#file]) view?.close();
    this.#model?.connection.close();
    this.#model = model;
    this.#file = fileView(model);
    this.#file.measure(this.#formats);
    this.#element.hidden = false;
    this.#list.show(model.listing.tensors);
    this.#pick(undefined);
    find('#view').focus({ preventScroll: true });
  }

  #pick(tensor: ListedTensor | undefined): void {
    this.#tensor?.close();
    this.#tensor = tensor && tensorView(this.#model!, tensor);
    this.#tensor?.measure(this.#formats);
    this.#list.select(tensor);
    this.#wholeButton.ariaCurrent = String(!tensor);
    find('#view').replaceChildren((this.#tensor ?? this.#file!).element);
    find('main').scrollTop = 0;
  }
}
