import { checkInteger, invalidArgument, isPlainObject, readOptions } from '../../core/arguments.js';
import { checkText } from '../../models/options.js';

/** For calibrating a conversion. */
export interface CalibrationOptions {
  /** The text itself, of at least 1,024 tokens. A language model's own samples are added to it, or stand alone without it. */
  text?: string;
  /** The most tokens to take from the text, from all over it, or to sample if there is none. 16,384 by default. */
  tokens?: number;
}

export const FEWEST_TOKENS = 1024;
/** All their activations are held at once. */
const MOST_TOKENS = 1 << 20;

export function checkCalibration(given: unknown): boolean | CalibrationOptions | undefined {
  if (given === undefined || typeof given === 'boolean') return given;
  if (!isPlainObject(given)) throw invalidArgument('convert', 'calibrate', 'true, false or { text }', given);
  const own = readOptions<CalibrationOptions>('convert: calibrate', given, ['text', 'tokens']);
  checkText('convert', 'the calibration text', own.text ?? '');
  checkInteger('convert', 'the calibration tokens', own.tokens ?? FEWEST_TOKENS, FEWEST_TOKENS, MOST_TOKENS);
  return own;
}
