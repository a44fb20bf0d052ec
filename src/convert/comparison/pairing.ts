/** Decides, from headers alone, which tensor of one file is compared with which of the other. */
import { option } from '../../core/audience.js';
import type { StoredTensor } from '../../io/format.js';
import { selectTensors } from '../../io/globs.js';
import { checkDecoded, type OpenContents } from '../../io/reading.js';
import { holdsCodes, splitName } from '../../io/checkpoints/layouts.js';

/** It has at least one side. */
export interface Pair {
  readonly name: string;
  readonly sides: readonly [a?: StoredTensor, b?: StoredTensor];
}

type Both<T> = readonly [T, T];

/** The formats in which even a lone tensor has a name of the user's choice. */
const NAMING = ['safetensors', 'gguf', 'npz'];

const isNameless = ({ format, tensors }: OpenContents): boolean => tensors.length === 1 && !NAMING.includes(format);

function selected(files: Both<OpenContents>, globs: string | readonly string[] | undefined): StoredTensor[][] {
  if (!globs) return files.map(({ tensors }) => [...tensors]);
  const name = files.map((file) => file.name).join(' and ');
  const all = { ...files[0], name, tensors: files.flatMap(({ tensors }) => tensors) };
  const chosen = new Set(selectTensors(all, option('tensor'), globs));
  return files.map((file) => file.tensors.filter((stored) => isNameless(file) || chosen.has(stored)));
}

export function pairTensors(files: Both<OpenContents>, globs: string | readonly string[] | undefined): Pair[] {
  const lists = selected(files, globs);
  const lone = files.some(isNameless) && lists.every(({ length }) => length === 1);
  const byName = lists.map((list) => new Map(list.map((stored) => [lone ? lists[0][0].name : stored.name, stored])));
  const names = new Set(byName.flatMap((side) => [...side.keys()]));
  return Array.from(names, (name): Pair => {
    const [a, b] = byName.map((side) => side.get(name));
    // Where both files have the same layout, codes and scales are each compared as they are.
    if (a && b && a.foreign !== b.foreign) {
      for (const [side, stored] of [a, b].entries())
        if (holdsCodes(stored) || splitName(stored.name).leaf === 'weight') checkDecoded(files[side].name, stored);
    }
    return { name, sides: [a, b] };
  });
}
