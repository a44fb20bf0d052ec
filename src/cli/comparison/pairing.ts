/** Decides, from headers alone, which tensor of one file is compared with which of the other. */
import type { StoredTensor } from '../../io/format.js';
import type { OpenContents } from '../../io/reading.js';
import { scalingsOf, type Block } from '../../reports/planning/scales.js';
import type { Valued } from '../../reports/values.js';
import { selectTensors } from '../globs.js';

/** It has at least one side. */
export interface Pair {
  readonly name: string;
  readonly sides: readonly [a?: Valued, b?: Valued];
}

type Both<T> = readonly [T, T];

/** The formats in which even a lone tensor has a name of the user's choice. */
const NAMING = ['safetensors', 'gguf', 'npz'];

const isNameless = ({ format, tensors }: OpenContents): boolean => tensors.length === 1 && !NAMING.includes(format);

function selected(files: Both<OpenContents>, globs: readonly string[] | undefined): StoredTensor[][] {
  if (!globs) return files.map(({ tensors }) => [...tensors]);
  const name = files.map((file) => file.name).join(' and ');
  const all = { ...files[0], name, tensors: files.flatMap(({ tensors }) => tensors) };
  const chosen = new Set(selectTensors(all, '--tensor', globs));
  return files.map((file) => file.tensors.filter((stored) => isNameless(file) || chosen.has(stored)));
}

export async function pairTensors(
  files: Both<OpenContents>,
  { tensor, fromBlock }: { readonly tensor?: readonly string[]; readonly fromBlock?: Block },
): Promise<Pair[]> {
  const lists = selected(files, tensor);
  const lone = files.some(isNameless) && lists.every(({ length }) => length === 1);
  const byName = lists.map((list) => new Map(list.map((stored) => [lone ? lists[0][0].name : stored.name, stored])));
  const sides = await Promise.all(
    files.map(async (file, side) => {
      // Where both files have the same codes, codes and scales are each compared as they are.
      const unlike = [...byName[side]].flatMap(([name, stored]) => {
        const other = byName[1 - side].get(name);
        return other && (other.dtype !== stored.dtype || other.quantization) ? [stored] : [];
      });
      const scalings = await scalingsOf(file, unlike, fromBlock, 'choose the rest with --tensor');
      const applied = new Set(Array.from(scalings.values(), ({ scale }) => scale));
      const left = [...byName[side]].filter(([, stored]) => !applied.has(stored));
      return new Map(left.map(([name, stored]) => [name, { stored, scaling: scalings.get(stored) }]));
    }),
  );
  const names = new Set(sides.flatMap((side) => [...side.keys()]));
  return Array.from(names, (name) => ({ name, sides: [sides[0].get(name), sides[1].get(name)] }));
}
