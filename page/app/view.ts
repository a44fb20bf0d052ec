import { choicesOf } from '../../src/reports/planning/choices.js';
import type { Markup } from '../../src/reports/markup.js';
import { surveySections } from '../../src/reports/page.js';
import type { Survey } from '../../src/reports/survey.js';
import type { Listing } from '../protocol.js';
import type { Connection } from './connection.js';

export interface Model {
  readonly listing: Listing;
  readonly connection: Connection;
}

/** What stands beside the list: the whole file, or one tensor. */
export interface View {
  readonly element: HTMLElement;
  /** Drops the costs that it shows, for those of these formats. */
  measure(formats: string): void;
  /** Cancels its work. */
  close(): void;
}

/** Fewer than a saved report has, since these are laid out anew each time that the view comes back. */
const MOST_TENSORS = 300;

export function costsOf(survey: Survey, formats: string): Markup {
  return surveySections(survey, choicesOf(formats), MOST_TENSORS);
}
