/** Tensors' bytes one after another and nothing else, as nntrainer and NumPy's `tofile` write them. */
import { option } from '../core/audience.js';
import { show } from '../core/errors.js';
import { product } from '../core/numbers.js';
import { formatOf } from '../formats/dtypes.js';
import { byteLengthOf } from '../formats/format.js';
import type { FormatReader, FormatWriter, StoredTensor } from './format.js';
import { fileError } from './messages.js';
import type { LayoutEntry, ReaderOptions } from './options.js';
import { checkDistinct, checkStoredShape, SOLE_NAME } from './stored/entries.js';

type NamedEntry = Required<LayoutEntry>;

/** The layout that the options give, if any, with every tensor named. */
export function layoutIn(
  file: string,
  { layout, dtype, shape }: ReaderOptions,
  soleName: string,
): NamedEntry[] | undefined {
  if (layout && (dtype || shape)) throw fileError('INVALID_ARGUMENT', file, 'a layout gives dtypes and shapes itself');
  if (shape && !dtype) throw fileError('INVALID_ARGUMENT', file, `a shape needs ${option('dtype')} too`);
  if (shape) return [{ name: soleName, dtype: dtype!, shape }];
  let unnamed = 0;
  const entries = layout?.map((entry) => ({ ...entry, name: entry.name ?? `value${unnamed++}` }));
  if (entries) checkDistinct(`${file}: the layout`, entries);
  return entries;
}

function bytesOf(file: string, { dtype, shape }: NamedEntry): number {
  return byteLengthOf(formatOf(file, dtype), product(shape));
}

/** Gives the one size of -1 whatever the other tensors leave. */
function resolved(file: string, layout: readonly NamedEntry[], byteLength: number): readonly NamedEntry[] {
  const unknowns = layout.flatMap((entry) => entry.shape.filter((size) => size === -1).map(() => entry));
  if (unknowns.length === 0) return layout;
  if (unknowns.length > 1) throw fileError('INVALID_ARGUMENT', file, 'only one size of headerless data can be -1');
  const [entry] = unknowns;
  const axis = entry.shape.indexOf(-1);
  const left = layout.reduce((total, other) => total - (other === entry ? 0 : bytesOf(file, other)), byteLength);
  const step = formatOf(file, entry.dtype).storageBits * product(entry.shape.with(axis, 1));
  const size = step > 0 ? Math.max(Math.floor((8 * left) / step), 0) : 0;
  return layout.with(layout.indexOf(entry), { ...entry, shape: entry.shape.with(axis, size) });
}

export const reader: FormatReader = {
  async read(source, { options }) {
    const { name: file, byteLength } = source;
    const layout = layoutIn(file, options.dtype && !options.layout ? { shape: [-1], ...options } : options, SOLE_NAME);
    if (!layout) {
      const advice = `describe it with ${option('layout')}, or with dtype and shape`;
      throw fileError('INVALID_ARGUMENT', file, `has no header that says what it holds; ${advice}`);
    }
    let end = 0;
    const tensors = resolved(file, layout, byteLength).map((entry): StoredTensor => {
      checkStoredShape(file, entry.name, entry.shape);
      const start = end;
      end += bytesOf(file, entry);
      return { ...entry, byteLength: end - start, readInto: (target, at) => source.readInto(target, start + at) };
    });
    if (end !== byteLength) {
      const subject = tensors.length === 1 ? `${tensors[0].dtype} of shape ${show(tensors[0].shape)}` : 'the layout';
      const advice = end < byteLength ? '; to pass over a trailer, end a layout with uint8 of shape [-1]' : '';
      throw fileError('INVALID_FILE', file, `has ${byteLength} bytes, but ${subject} takes ${end}${advice}`);
    }
    return { tensors, metadata: {} };
  },
};

export const writer: FormatWriter = { layOut: (_file, tensors) => [...tensors] };
