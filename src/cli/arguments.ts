/** Reads the values of flags. */
import { InvalidArgumentError } from 'commander';
import * as spellings from '../reports/planning/spellings.js';
import { collectTargets as collectListed } from '../reports/planning/target-list.js';

/** Commander names the flag only for errors of its own class. */
function forFlag<Given extends unknown[], T>(parse: (...given: Given) => T): (...given: Given) => T {
  return (...given) => {
    try {
      return parse(...given);
    } catch (error) {
      throw error instanceof spellings.SpellingError ? new InvalidArgumentError(error.message) : error;
    }
  };
}

export const parseBlock = forFlag(spellings.parseBlock);
export const parseBlockSize = forFlag(spellings.parseBlockSize);
export const parseCount = forFlag(spellings.parseCount);
export const parseDtype = forFlag(spellings.parseDtype);
export const parseDtypes = forFlag(spellings.parseDtypes);
export const parseLayout = forFlag(spellings.parseLayout);
export const parseSize = forFlag(spellings.parseSize);
export const parseShape = forFlag(spellings.parseShape);
export const parseTarget = forFlag(spellings.parseTarget);
export const parseTargetOrMixture = forFlag(spellings.parseTargetOrMixture);
export const collectTargets = forFlag(collectListed);

export const dtypeAmong = (accepted: readonly string[]): ((text: string) => string) =>
  forFlag((text: string) => spellings.parseAmong(accepted, text));

export function parseScale(text: string): string | number {
  if (['row', 'tensor', 'block'].includes(text)) return text;
  const scale = Math.fround(Number(text));
  if (scale > 0 && Number.isFinite(scale)) return Number(text);
  throw new InvalidArgumentError('Use row, tensor, block or a positive number.');
}

export function parseBits(text: string): number {
  if (Number(text) > 0 && Number(text) <= 64) return Number(text);
  throw new InvalidArgumentError('Use a number of bits, such as 4.5.');
}

export function parseSeed(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError('Use a whole number from 0 to 2^53 - 1.');
}

/** Bounds as in a Python slice. */
export function parseRows(text: string): [start?: number, end?: number] {
  const match = /^(-?\d{1,15})?:(-?\d{1,15})?$/.exec(text.trim());
  if (!match) throw new InvalidArgumentError('Use A:B, such as 0:4 for the first four rows, or -2: for the last two.');
  const [start, end] = match.slice(1).map((bound) => (bound === undefined ? undefined : Number(bound)));
  if (start !== undefined && end !== undefined && start < 0 === end < 0 && start > end) {
    throw new InvalidArgumentError('A must not be past B.');
  }
  return [start, end];
}

export function collectGlob(glob: string, earlier: readonly string[] = []): string[] {
  if (glob === '') throw new InvalidArgumentError('A glob cannot be empty.');
  return [...earlier, glob];
}

/** A glob that is given again moves to the end, where it wins. */
export function collectType(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const [, glob, type] = /^(.+)=([^=]+)$/s.exec(text) ?? [];
  if (!glob) throw new InvalidArgumentError("Use GLOB=TYPE, such as '*.ffn_down.*=q6_k'.");
  return Object.fromEntries([...Object.entries(earlier).filter(([each]) => each !== glob), [glob, parseTarget(type)]]);
}
