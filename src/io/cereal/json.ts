/** cereal's JSON archive. Like cereal, it has NaN and Infinity without quotes, which strict JSON does not allow. */
import { FLOAT16 } from '../../formats/dtypes.js';
import type { FormatReader, FormatWriter } from '../format.js';
import { parseJsonObject, parseWithLongIntegers } from '../json.js';
import { asUtf8, JSON_ARRAYS, nestedText } from '../text/writing.js';
import { contentsOf, readArchive } from './tree.js';
import { cerealCells, cerealFormat } from './values.js';

export const reader: FormatReader = {
  async read(source, { options }) {
    const root = parseJsonObject(await readArchive(source), source.name, 'the archive', parseWithLongIntegers);
    return contentsOf(source.name, root, options.dtype);
  },
};

export const writer: FormatWriter = {
  layOut(file, tensors, { options }) {
    const formats = tensors.map((tensor) => cerealFormat(file, tensor));
    async function* text(): AsyncGenerator<string> {
      yield '{';
      for (const [at, tensor] of tensors.entries()) {
        const wrapped = options.variant === 'gpu' && formats[at] === FLOAT16;
        const cells = cerealCells(tensor, formats[at], String);
        yield `${at > 0 ? ',' : ''}\n    ${JSON.stringify(tensor.name)}: `;
        yield* nestedText(cells, tensor.shape, {
          ...JSON_ARRAYS,
          item: wrapped ? (cell) => `{"value0":${cell}}` : undefined,
        });
        await cells.finish();
      }
      yield '\n}\n';
    }
    return [asUtf8(text)];
  },
};
