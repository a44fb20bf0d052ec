/** The fields for the formats to try, and for how a file is read. They take what the command's flags take. */
import { markup, type Markup } from '../../src/reports/markup.js';
import { USUAL_CHOICES } from '../../src/reports/planning/choices.js';
import {
  parseBlock,
  parseDtype,
  parseDtypes,
  parseLayout,
  parseShape,
  SpellingError,
} from '../../src/reports/planning/spellings.js';
import { collectTargets } from '../../src/reports/planning/target-list.js';
import type { Settings } from '../protocol.js';
import { fill, find } from './dom.js';

/** From tools/bundle.ts. To import them would bring in a second copy of every reader. */
declare const READABLE_FORMATS: readonly string[];

type Field<Value> = { readonly parse: (text: string) => Value } & (
  { readonly example: string } | { readonly choices: readonly string[] }
);

const FIELDS: { readonly [Name in keyof Settings]: Field<Settings[Name]> } = {
  format: { parse: (text) => text as Settings['format'], choices: READABLE_FORMATS },
  field: { parse: String, example: 'embedding' },
  id: { parse: String, example: 'doc_id' },
  header: { parse: (text) => text === 'yes', choices: ['yes', 'no'] },
  dtype: { parse: parseDtype, example: 'bf16' },
  dtypes: { parse: parseDtypes, example: 'w=bf16,v=e4m3' },
  shape: { parse: parseShape, example: '-1x384' },
  layout: { parse: parseLayout, example: 'w=f16:784x10,b=f32:10' },
  variant: { parse: (text) => text as Settings['variant'], choices: ['cpu', 'gpu'] },
  fromBlock: { parse: parseBlock, example: '128x128' },
};

/** Has the browser hold the form back, and say why, while the text cannot be parsed. */
function validate(input: HTMLInputElement, parse: (text: string) => unknown): void {
  input.addEventListener('input', () => {
    try {
      if (input.value !== '') parse(input.value);
      input.setCustomValidity('');
    } catch (error) {
      if (!(error instanceof SpellingError)) throw error;
      input.setCustomValidity(error.message);
    }
  });
}

function onSubmit(form: HTMLFormElement, action: () => void): void {
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    action();
  });
}

function fieldMarkup(name: string, field: Field<unknown>): Markup {
  const control =
    'choices' in field
      ? markup`<select name="${name}"><option value="">automatic</option>
${field.choices.map((choice) => markup`<option>${choice}</option>`)}</select>`
      : markup`<input name="${name}" placeholder="${field.example}" spellcheck="false">`;
  return markup`<label>${name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)} ${control}</label>`;
}

/** Gives a function that empties the form. */
export function listenForSettings(onSettings: (settings: Settings) => void): () => void {
  const form = find<HTMLFormElement>('#settings form');
  const fields = Object.entries(FIELDS);
  fill(find('.fields', form), markup`${fields.map(([name, field]) => fieldMarkup(name, field))}`);
  const controls = fields.map(([name, { parse }]) => ({
    name,
    parse,
    input: find<HTMLInputElement>(`[name=${name}]`, form),
  }));
  for (const { input, parse } of controls) validate(input, parse);
  onSubmit(form, () => {
    const given = controls.filter(({ input }) => input.value !== '');
    onSettings(Object.fromEntries(given.map(({ name, parse, input }) => [name, parse(input.value)])));
  });
  return () => {
    form.reset();
    for (const { input } of controls) input.setCustomValidity('');
  };
}

/** An empty field stands for the usual formats. */
export function listenForFormats(onFormats: (formats: string) => void): void {
  const input = find<HTMLInputElement>('#formats input');
  input.value = USUAL_CHOICES;
  validate(input, collectTargets);
  onSubmit(input.form!, () => onFormats((input.value ||= USUAL_CHOICES)));
}
