/** What is fixed when an index is made. */
import { checkChoice, checkInteger, invalidArgument } from '../core/arguments.js';
import { show } from '../core/errors.js';
import { findFormat } from '../formats/dtypes.js';
import { BINARY, findScheme, SCHEMES } from '../formats/schemes.js';
import { fileError, quote } from '../io/messages.js';
import { DTYPES_BY_TAG } from '../io/safetensors/layout.js';
import { MOST_MAPPED_COLUMNS } from '../kernels/rotation/row-map.js';
import { METRICS } from '../ops/search.js';
import type { IndexOptions } from './options.js';

export type Settings = Readonly<Required<Omit<IndexOptions, 'model'>> & Pick<IndexOptions, 'model'>>;

export const SETTING_NAMES = ['dimensions', 'dtype', 'metric', 'rescore', 'model'] as const;
const LONGEST_MODEL = 1 << 10;

/** A name such as `int8`, which is both a scheme and a plain dtype, means the scheme. */
function checkDType(operation: string, dtype: unknown, dimensions: number): string {
  const schemes = SCHEMES.flatMap(({ name, writable }) => (writable ? [name] : []));
  const plain = [...DTYPES_BY_TAG.values()].filter((name) => findFormat(name)!.storageBits >= 8);
  const name = checkChoice(operation, 'dtype', dtype, [...new Set([...schemes, ...plain])]);
  const multiple = findScheme(name)?.multiple ?? 1;
  if (dimensions % multiple === 0) return name;
  throw invalidArgument(operation, 'dimensions', `a multiple of ${multiple} for ${name}`, dimensions);
}

export function checkModel(operation: string, model: unknown): string | undefined {
  if (model === undefined || (typeof model === 'string' && model !== '' && model.length <= LONGEST_MODEL)) return model;
  throw invalidArgument(operation, 'model', `a name of 1 to ${LONGEST_MODEL} characters`, model);
}

export function readSettings(operation: string, options: IndexOptions): Settings {
  const dimensions = checkInteger(operation, 'dimensions', options.dimensions, 1, MOST_MAPPED_COLUMNS);
  const dtype = checkDType(operation, options.dtype ?? 'rq4', dimensions);
  const metrics = METRICS.filter((name) => name !== 'hamming' || dtype === BINARY.name);
  const metric = checkChoice(operation, `the metric for ${dtype}`, options.metric ?? 'cosine', metrics);
  const countsBits = metric === 'hamming';
  const { rescore = findScheme(dtype) && !countsBits ? 'float16' : false } = options;
  if (rescore !== false && (countsBits || !['float16', 'float32'].includes(rescore))) {
    throw invalidArgument(
      operation,
      'rescore',
      countsBits ? 'false for hamming' : 'float16, float32 or false',
      rescore,
    );
  }
  return { dimensions, dtype, metric, rescore, model: checkModel(operation, options.model) };
}

/** Throws unless the options describe the index that is there. */
export function checkAgreement(place: string, settings: Settings, options: IndexOptions): void {
  const { model } = options;
  if (model !== undefined && model !== (settings.model ?? model)) {
    const problem = `holds vectors of the model ${quote(settings.model!)}, which those of ${quote(model)} cannot be compared with`;
    throw fileError('MODEL_MISMATCH', place, `${problem}; use that model, or make a new index`);
  }
  const name = SETTING_NAMES.find((each) => each !== 'model' && (options[each] ?? settings[each]) !== settings[each]);
  if (name === undefined) return;
  const problem = `was made with ${name} ${show(settings[name])}, not ${show(options[name])}`;
  throw fileError('INVALID_ARGUMENT', place, `${problem}; leave the option out, or make a new index`);
}

/** The variance of the codes' error, for the rotated schemes. Only those have a centre, and a bound on that error. */
export function distortionOf({ dtype }: Settings): number | undefined {
  return findScheme(dtype)?.distortion;
}
