/** The fields for the formats to try, and for how a file is read. They take what the command's flags take. */
import { DECIMAL_MARKS, DELIMITERS, MISSING_RULES } from '../../src/io/options.js';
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
import { labelOf, type Settings } from '../protocol.js';
import { fill, find } from './dom.js';

/** From tools/bundle.ts. To import them would bring in a second copy of every reader. */
declare const READABLE_FORMATS: readonly string[];

type Field<Value> = { readonly parse: (text: string) => Value } & (
  { readonly example: string } | { readonly choices: readonly string[] }
);

function oneOf<Choice extends string>(choices: readonly string[]): Field<Choice> {
  return { parse: (text) => text as Choice, choices };
}

const YES_OR_NO: Field<boolean> = { parse: (text) => text === 'yes', choices: ['yes', 'no'] };

const FIELDS: { readonly [Name in keyof Settings]-?: Field<NonNullable<Settings[Name]>> } = {
  format: oneOf(READABLE_FORMATS),
  field: { parse: String, example: 'embedding' },
  id: { parse: String, example: 'doc_id' },
  header: YES_OR_NO,
  delimiter: oneOf(Object.keys(DELIMITERS)),
  decimal: oneOf(DECIMAL_MARKS),
  missing: oneOf(MISSING_RULES),
  dtype: { parse: parseDtype, example: 'bf16' },
  dtypes: { parse: parseDtypes, example: 'w=bf16,v=e4m3' },
  base64Dtype: { parse: parseDtype, example: 'f32' },
  vespaType: { parse: String, example: 'tensor<int8>(x[48])' },
  shape: { parse: parseShape, example: '-1x384' },
  layout: { parse: parseLayout, example: 'w=f16:784x10,b=f32:10' },
  variant: oneOf(['cpu', 'gpu']),
  fromBlock: { parse: parseBlock, example: '128x128' },
  separateScales: YES_OR_NO,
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
  return markup`<label>${labelOf(name)} ${control}</label>`;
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
