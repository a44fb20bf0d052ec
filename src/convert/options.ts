/** What `convert` takes, and which options go together. */
import { checkChoice, checkFlag, checkInteger, checkNumber, invalidArgument, readOptions } from '../core/arguments.js';
import { option } from '../core/audience.js';
import { DemitensorError } from '../core/errors.js';
import { OVERFLOWS, ROUNDINGS } from '../formats/rounding.js';
import { findScheme, SCALE_DTYPES } from '../formats/schemes.js';
import { parseType } from '../interop/vespa/type.js';
import type { Source } from '../io/bytes/source.js';
import { checkGlobs } from '../io/globs.js';
import { isRecord } from '../io/json.js';
import { namesOf, WRITER_OPTIONS, type FormatName, type SaveOptions } from '../io/options.js';
import { TBF } from '../io/registry.js';
import { checkText } from '../models/options.js';
import { parseSize, parseTarget, parseTargetOrMixture, SpellingError } from '../reports/planning/spellings.js';
import { idleFlag, TARGET_FLAGS, targetOf, type TargetFlags } from '../reports/planning/target.js';
import { checkCalibration, type CalibrationOptions } from './calibration/options.js';
import { checkInput, INPUT_OPTIONS, type InputOptions } from './input.js';

/** For `convert`. Each is the command's flag of that name, and one that would do nothing is an error. */
export interface ConversionOptions
  extends InputOptions, TargetFlags, Omit<SaveOptions, 'format' | 'metadata' | 'ids' | 'columns'> {
  /** A LoRA adapter to add into a model's weights first: a folder of PEFT's, its name on the hub, or a GGUF file. */
  adapter?: Source;
  /** Writes only the tensors that match these globs. */
  tensor?: string | readonly string[];
  /** Leaves the tensors that match these globs as they are. */
  keep?: string | readonly string[];
  /** Other types for the tensors that match these globs, as in `{ 'output.weight': 'q8_0' }`. A later glob wins. */
  type?: Readonly<Record<string, string>>;
  /** An importance matrix of llama.cpp's, in GGUF or its older format, which tells the encoders what columns matter most. */
  imatrix?: Source;
  /**
   * Runs the model on a text, and rounds each matrix to keep its outputs. `true` has a language model write the text. A budget
   * does that unless this is `false`.
   */
  calibrate?: boolean | CalibrationOptions;
  /** The path to write calibration's importance matrix to, for llama.cpp. */
  saveImatrix?: string;
  /** The most bytes of the output, such as `92e6` or `'92M'`. Each tensor gets the type that loses least within it. */
  size?: number | string;
  /** The same as a mean of so many bits for each value, headers aside. */
  bits?: number;
  /** The output's format, if its name does not show it. */
  outFormat?: FormatName;
  /** Splits the output into files of about so many bytes. */
  splitSize?: number;
  /** Leaves out the rows' ids. */
  dropIds?: boolean;
  /** Leaves out the rows' other columns. */
  dropColumns?: boolean;
  /** Leaves out the file's metadata. */
  dropMetadata?: boolean;
  /** Replaces the output if it exists. */
  force?: boolean;
}

const OPERATION = 'convert';
const SWITCHES = ['pure', 'dropIds', 'dropColumns', 'dropMetadata', 'force'] as const;
const KNOWN = [
  ...new Set([
    ...(['to', 'adapter', 'tensor', 'keep', 'type', 'imatrix', 'outFormat', 'splitSize'] as const),
    ...(['calibrate', 'saveImatrix', 'size', 'bits'] as const),
    ...SWITCHES,
    ...TARGET_FLAGS,
    ...namesOf(WRITER_OPTIONS),
    ...INPUT_OPTIONS,
  ]),
];

/** An error in how options go together. The command takes it for a misuse. */
export const misuse = (problem: string): DemitensorError => new DemitensorError('INVALID_ARGUMENT', problem);

/** Reads what a user may type, as the command does. */
export function spelt<T>(operation: string, name: string, value: unknown, parse: (text: string) => T): T {
  if (typeof value !== 'string') throw invalidArgument(operation, name, 'a string', value);
  try {
    return parse(value);
  } catch (error) {
    if (!(error instanceof SpellingError)) throw error;
    throw misuse(`${operation}: ${option(name, value)} is invalid. ${error.message}`);
  }
}

/** As the target, Vespa's cell type gets one rounding, the options for that, and a report of the loss. */
function floatCellsOf(output: string, { vespaType, vespaField, outFormat }: ConversionOptions): string | undefined {
  // Otherwise the type is the input's.
  const isForVespa = vespaField !== undefined || (outFormat ? outFormat === TBF.name : TBF.extension!.test(output));
  if (vespaType === undefined || !isForVespa) return undefined;
  const { format } = parseType(option('vespaType'), vespaType).cell;
  return format.kind === 'float' ? format.name : undefined;
}

function readTypes(given: unknown): ConversionOptions['type'] {
  if (given === undefined) return undefined;
  if (!isRecord(given) || Object.keys(given).length === 0 || Object.hasOwn(given, ''))
    throw invalidArgument(OPERATION, 'type', 'an object with a type for each of some globs', given);
  return Object.fromEntries(
    Object.entries(given).map(([glob, to]) => [glob, spelt(OPERATION, 'type', to, parseTarget)]),
  );
}

export const hasBudget = ({ size, bits }: ConversionOptions): boolean => (size ?? bits) !== undefined;

const idleCalibration = (to: string): string => `${option('calibrate')} does nothing with ${option('to', to)}`;

const calibratesNoScheme = (options: ConversionOptions): boolean =>
  Boolean(options.calibrate && options.to && !options.type && !targetOf(options)!.scheme);

/** For an output that is one file, since a folder gives fp8 its scales unasked. */
export function checkScaled(options: ConversionOptions): void {
  if (calibratesNoScheme(options))
    throw misuse(`${idleCalibration(options.to!)} and no scales; give ${option('scale', 'row')}`);
}

function checkTuning(options: ConversionOptions): void {
  const { to, type, calibrate, imatrix, saveImatrix, rounding } = options;
  const [first, second] = (['size', 'bits', 'to'] as const).filter((name) => options[name] !== undefined);
  if (second) throw misuse(`${option(first)} chooses the types itself, so it contradicts ${option(second)}`);
  if (calibrate && !first && !type)
    throw misuse(`${option('calibrate')} does nothing without ${option('to')} or ${option('size')}`);
  if (calibratesNoScheme(options) && !findScheme(to)) throw misuse(idleCalibration(to!));
  if (calibrate && imatrix !== undefined)
    throw misuse(`${option('calibrate')} measures importance itself, so it contradicts ${option('imatrix')}`);
  if (calibrate && rounding !== undefined)
    throw misuse(`${option('calibrate')} chooses how to round, so it contradicts ${option('rounding')}`);
  if (!calibrate && saveImatrix !== undefined)
    throw misuse(`${option('saveImatrix')} does nothing without ${option('calibrate')}`);
}

function checkTogether(options: ConversionOptions): void {
  const { to, type, scale, blockSize, zeroPoint, rounding, seed } = options;
  const others = Object.values(type ?? {});
  const needsType = (['keep', 'imatrix'] as const).find(
    (name) => !to && !type && !hasBudget(options) && options[name] !== undefined,
  );
  const idle = idleFlag(options, others) ?? needsType;
  if (idle) throw misuse(`${option(idle)} does nothing ${to ? `with ${option('to', to)}` : `without ${option('to')}`}`);
  if (blockSize && (scale ?? 'block') !== 'block')
    throw misuse(`${option('blockSize')} contradicts ${option('scale', scale)}`);
  if (zeroPoint && (typeof scale === 'number' || ![to, ...others].some((each) => each?.includes('int'))))
    throw misuse(`${option('zeroPoint')} needs integer codes and a computed scale`);
  if (options.vespaField !== undefined && options.vespaType === undefined)
    throw misuse(`${option('vespaField')} needs ${option('vespaType')}`);
  const stochastic = option('rounding', 'stochastic');
  if (rounding === 'stochastic' && seed === undefined)
    throw misuse(`${stochastic} needs a seed, such as ${option('seed', 1)}`);
  if (rounding !== 'stochastic' && seed !== undefined)
    throw misuse(`${option('seed')} does nothing without ${stochastic}`);
}

/** Checks all that can be checked before anything is read. `output` is what messages call it. */
export function readConversion(output: string, given: ConversionOptions | undefined): ConversionOptions {
  const own = readOptions(OPERATION, given, KNOWN);
  checkInput(OPERATION, own);
  checkGlobs(OPERATION, own);
  for (const name of SWITCHES) checkFlag(OPERATION, name, own[name]);
  if (own.splitSize !== undefined) checkInteger(OPERATION, 'splitSize', own.splitSize, 1);
  if (Array.isArray(own.blockSize) && own.blockSize.length !== 2)
    throw invalidArgument(OPERATION, 'blockSize', "one size, or a tile's rows and columns", own.blockSize);
  for (const each of [own.blockSize ?? []].flat()) checkInteger(OPERATION, 'blockSize', each, 1);
  if (own.rounding !== undefined) checkChoice(OPERATION, 'rounding', own.rounding, ROUNDINGS);
  if (own.scaleDtype !== undefined) checkChoice(OPERATION, 'scaleDtype', own.scaleDtype, SCALE_DTYPES);
  if (own.overflow !== undefined) checkChoice(OPERATION, 'overflow', own.overflow, OVERFLOWS);
  const to = own.to === undefined ? floatCellsOf(output, own) : spelt(OPERATION, 'to', own.to, parseTargetOrMixture);
  const size = typeof own.size === 'string' ? spelt(OPERATION, 'size', own.size, parseSize) : own.size;
  if (size !== undefined) checkInteger(OPERATION, 'size', size, 1);
  if (own.bits !== undefined) checkNumber(OPERATION, 'bits', own.bits, 0, 64);
  if (own.saveImatrix !== undefined) checkText(OPERATION, 'saveImatrix', own.saveImatrix);
  const options = { ...own, to, size, type: readTypes(own.type), calibrate: checkCalibration(own.calibrate) };
  checkTuning(options);
  checkTogether(options);
  return options;
}
