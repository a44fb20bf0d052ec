import picomatch from 'picomatch';
import { invalidArgument } from '../core/arguments.js';
import { times } from '../core/numbers.js';
import { fileError, quote } from './messages.js';

/** Without `posix`, `[!0]` would match 0. */
const OPTIONS = { bash: true, posix: true, flags: 's', windows: false };

/** Names are not paths, so picomatch sees private characters for their dots and slashes. */
const asPlain = (text: string): string => text.replaceAll('.', '\ue000').replaceAll('/', '\ue001');

/** picomatch would take `{0..11}` for the characters `[0-11]`. As in a shell, a leading zero sets the width. */
function withRangesListed(glob: string): string {
  return glob.replace(/\{(\d{1,4})\.\.(\d{1,4})\}/g, (_range, ...bounds: string[]) => {
    const [low, high] = bounds.slice(0, 2).sort((a, b) => Number(a) - Number(b));
    const width = low.startsWith('0') ? low.length : 0;
    const numbers = times(Number(high) - Number(low) + 1, (at) => String(Number(low) + at).padStart(width, '0'));
    return numbers.length > 1 ? `{${numbers.join()}}` : low;
  });
}

/** The tensors that any glob matches, in the file's order. A glob that matches none is probably mistyped, and throws. */
export function selectTensors<T extends { readonly name: string }>(
  file: { readonly name: string; readonly tensors: readonly T[] },
  flag: string,
  globs: string | readonly string[],
): T[] {
  const selected = new Set<T>();
  for (const glob of [globs].flat()) {
    // A tensor's own name means that tensor, whatever brackets it has.
    const named = file.tensors.filter(({ name }) => name === glob);
    const isMatch = picomatch(asPlain(withRangesListed(glob)), OPTIONS);
    const matches = named.length > 0 ? named : file.tensors.filter(({ name }) => isMatch(asPlain(name)));
    if (matches.length === 0) {
      const near = file.tensors.find(({ name }) => name.toLowerCase().includes(glob.replaceAll('*', '').toLowerCase()));
      const hint = near ? `; a glob must match a whole name, in its case, such as ${quote(near.name)}` : '';
      throw fileError('TENSOR_NOT_FOUND', file.name, `${flag} ${quote(glob)} matches no tensor${hint}`);
    }
    for (const match of matches) selected.add(match);
  }
  return file.tensors.filter((tensor) => selected.has(tensor));
}

export function checkGlobs(operation: string, options: Partial<Record<'tensor' | 'keep', unknown>>): void {
  for (const name of ['tensor', 'keep'] as const) {
    if ([options[name] ?? []].flat().some((glob) => typeof glob !== 'string' || glob === ''))
      throw invalidArgument(operation, name, 'a glob or a list of globs', options[name]);
  }
}
