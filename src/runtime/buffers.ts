/** Gives each stored intermediate a place in one block of memory, which later ones reuse once it is dead. */
import { Arena, type Block } from '../core/arena.js';
import { roundUp, times } from '../core/numbers.js';
import { CACHE_LINE } from '../ir/builder.js';
import type { View } from '../kernels/view.js';
import { bytesOf, NO_STORAGE, viewOver } from '../ops/buffers.js';
import type { Spec } from '../ops/shapes.js';
import type { Step } from './fuse.js';
import type { Node } from './trace.js';

export interface BufferPlan {
  /** A node that needs memory and is not here is part of a result, and gets memory of its own at each call. */
  readonly offsets: ReadonlyMap<Spec, number>;
  readonly byteLength: number;
}

/** A value needs its memory from one step to another. */
interface LiveRange {
  readonly value: Spec;
  readonly size: number;
  readonly first: number;
  readonly last: number;
}

function place(ranges: readonly LiveRange[], stepCount: number): BufferPlan {
  const arena = new Arena();
  const offsets = new Map<Spec, number>();
  const starting = times(stepCount, (): LiveRange[] => []);
  const deadAfter = times(stepCount, (): Block[] => []);
  for (const range of ranges) starting[range.first].push(range);
  starting.forEach((some, at) => {
    for (const { value, size, last } of some) {
      const block = arena.take(size);
      offsets.set(value, block.start);
      deadAfter[last].push(block);
    }
    for (const block of deadAfter[at]) arena.release(block);
  });
  return { offsets, byteLength: arena.byteLength };
}

/** Which views copy their input. A view of an argument only may, since an argument's strides change from call to call. */
function copyingViews(steps: readonly Step[]): Map<Spec, 'always' | 'maybe'> {
  const layouts = new Map<Spec, View>();
  const copying = new Map<Spec, 'always' | 'maybe'>();
  for (const { root } of steps) {
    const { op, inputs, attrs } = root;
    const input = layouts.get(inputs[0]);
    if (op.kind !== 'view') layouts.set(root, viewOver(NO_STORAGE, root));
    else if (input) {
      const shown = op.view(input, root, attrs);
      if (!shown) copying.set(root, 'always');
      layouts.set(root, shown ?? op.view(viewOver(NO_STORAGE, input), root, attrs)!);
    } else if (op.mayCopy) copying.set(root, 'maybe');
  }
  return copying;
}

/** What is written `inPlace` of an argument needs no memory. */
export function planBuffers(
  steps: readonly Step[],
  results: readonly Spec[],
  inPlace: ReadonlyMap<Spec, Spec>,
): BufferPlan {
  const copying = copyingViews(steps);
  const lastUse = new Map<Spec, number>(results.map((result) => [result, Infinity]));
  const use = (value: Spec, when: number): unknown => lastUse.set(value, Math.max(lastUse.get(value) ?? 0, when));
  for (let at = steps.length - 1; at >= 0; at--) {
    const { root, members } = steps[at];
    // What a view shows must last as long as the view.
    const until = root.op.kind === 'view' && copying.get(root) !== 'always' ? lastUse.get(root)! : at;
    for (const member of members)
      for (const input of (member as Node).inputs) if (!members.has(input)) use(input, until);
  }

  const ranges = steps.flatMap(({ root }, first): LiveRange[] => {
    const last = lastUse.get(root)!;
    if (last === Infinity || inPlace.has(root) || (root.op.kind === 'view' && !copying.has(root))) return [];
    return [{ value: root, size: roundUp(bytesOf(root.op.name, root), CACHE_LINE), first, last }];
  });
  // Going backward leaves fewer holes where some values outlast much else.
  const end = steps.length - 1;
  const mirrored = ranges.map((each) => ({ ...each, first: end - each.last, last: end - each.first }));
  const [forward, backward] = [ranges, mirrored].map((each) => place(each, steps.length));
  return backward.byteLength < forward.byteLength ? backward : forward;
}
