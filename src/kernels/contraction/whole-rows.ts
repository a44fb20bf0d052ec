/** The microkernel for codes against inputs that are already whole numbers up to 127. A whole row is one integer sum. */
import { INT32 } from '../../formats/dtypes.js';
import type { Layout } from '../../formats/layouts.js';
import type { Target } from '../../ir/target.js';
import { Elements } from '../quantize/elements.js';
import type { Encoder } from '../quantize/encode.js';
import { codeWordsOf, elementsOfWords } from './int8-blocks.js';
import { wordByWord, type PackedMicrokernel, type WordMicrokernel } from './microkernels.js';

/** It sums the codes in their `ByteForm`, which must be under 128, and leaves their excess to the epilogue. */
export function wholeRowMicrokernel(
  { dots }: Target,
  layout: Layout,
): { microkernel: PackedMicrokernel; inputs: Encoder } {
  const dot = (['dotU8I8', 'dotI8I8', 'halfDotsU8I8'] as const).find((each) => dots.includes(each));
  const words = elementsOfWords(layout.size, layout.byteStep, dot !== undefined);
  const stepSize = words[0].length;
  const multiplyAdd: WordMicrokernel['multiplyAdd'] = (b, sum, input, codes) =>
    dot === 'halfDotsU8I8'
      ? b.op('dotI16', sum, b.op(dot, b.constant('i32', 0), codes, input), 0x00010001)
      : b.op(dot ?? 'dotI16', sum, codes, input);
  return {
    microkernel: {
      ...wordByWord('wholeRows', INT32, stepSize, multiplyAdd),
      unpack: (b, group) => codeWordsOf(b, group, layout.byteStep, dot !== undefined),
    },
    inputs: {
      name: `wholeInputs.${stepSize}.${layout.byteStep}`,
      size: layout.size,
      bytes: 4 * words.length,
      fit(b, values, block) {
        const [elements, width] = [new Elements(b, values, layout.size), 32 / stepSize];
        for (const [place, element] of words.flat().entries())
          block.put({ fields: [[place * width, width]] }, b.op('truncate', elements.at(element)));
        return undefined;
      },
    },
  };
}
