import { INT32, INT64 } from '../../formats/dtypes.js';
import { computeFormat } from '../../formats/promotion.js';
import { valuesAs } from '../codecs/convert.js';
import { inputTerm, type Term } from '../fused/terms.js';
import type { View } from '../view.js';
import { orderedBits } from './ranking.js';

/** Signed integers that order as the values do, or the other way. NaN is above everything, and the zeros are equal. */
export function orderingTerm(input: View, largest: boolean): Term {
  const working = computeFormat(input.format);
  return {
    kind: 'map',
    name: largest ? 'rising' : 'falling',
    format: working.bits === 64 ? INT64 : INT32,
    args: [inputTerm(input)],
    lanes(b, [lanes]) {
      const value = valuesAs(b, lanes, working);
      const highest = (1n << BigInt(working.bits - 1)) - 1n;
      let key = working.signed ? value : b.xor(value, highest + 1n);
      if (working.kind === 'float') key = b.select(b.op('isNaN', value), highest, orderedBits(b, value));
      return largest ? key : b.xor(key, -1);
    },
  };
}
