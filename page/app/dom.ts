import type { Markup } from '../../src/reports/markup.js';

/** The only way that HTML gets into the page. `Markup` has escaped whatever came from a file. */
export function fill(element: Element, content: Markup): void {
  element.innerHTML = content.source;
}

export function section(className: string, content: Markup): HTMLElement {
  const element = Object.assign(document.createElement('section'), { className });
  fill(element, content);
  return element;
}

export function find<Found extends HTMLElement = HTMLElement>(selector: string, within: ParentNode = document): Found {
  return within.querySelector<Found>(selector)!;
}
