/** Reads a list of formats to try. */
import { findScheme } from '../../formats/schemes.js';
import { findMixture } from './mixtures.js';
import { parseCount, parseTargetOrMixture, SpellingError } from './spellings.js';
import type { TargetFlags } from './target.js';

export interface ListedTarget extends TargetFlags {
  readonly label: string;
}

/** A target of `convert`, with `:row` for `--scale row`, `:32` for `--block-size 32` or `:pure` for `--pure`. */
function parseListed(text: string): ListedTarget {
  const [, typed, sharing] = /^([^:]*)(?::(.*))?$/s.exec(text.toLowerCase())!;
  const to = parseTargetOrMixture(typed);
  if (sharing === undefined) return { to, label: to };
  if (sharing === 'pure' && findMixture(to)) return { to, pure: true, label: `${to}:pure` };
  if (findScheme(to)?.family !== 'affine') throw new SpellingError(`${to} has no choice of scales.`);
  if (sharing === 'row') return { to, scale: sharing, label: `${to}:row` };
  if (!/^\d+$/.test(sharing)) throw new SpellingError(`Use ${to}:row, or a block size as in ${to}:32.`);
  const blockSize = parseCount(sharing);
  return { to, blockSize, label: `${to}:${blockSize}` };
}

export function collectTargets(list: string, earlier: readonly ListedTarget[] = []): ListedTarget[] {
  const items = list.split(/[\s,]+/).filter(Boolean);
  if (items.length === 0) throw new SpellingError('Use a list such as f16,int8,q4_0.');
  const targets = items.map((item) => {
    try {
      return parseListed(item);
    } catch (error) {
      if (!(error instanceof SpellingError) || items.length === 1) throw error;
      throw new SpellingError(`'${item}' is at fault. ${error.message}`);
    }
  });
  return [...new Map([...earlier, ...targets].map((target) => [target.label, target])).values()];
}
