/** Decides which steps write into the memory of donated arguments. The results are those that copies would give. */
import { isShared } from '../core/buffers.js';
import { product } from '../core/numbers.js';
import { isContiguous, type View } from '../kernels/view.js';
import { mayOverwrite } from '../ops/op.js';
import type { Spec } from '../ops/shapes.js';
import { mayOverlap } from '../ops/overlap.js';
import { sameShape } from '../ops/shapes.js';
import { operandsOfStep, type Step } from './fuse.js';
import { isNode, type Node } from './trace.js';

/** The value whose memory a view shows, or may show. */
function shownBy(value: Spec): Spec {
  return isNode(value) && value.op.kind === 'view' ? shownBy(value.inputs[0]) : value;
}

/** For each output that is written in place, the value whose memory it takes: a donated one, or an earlier such output. */
export function planDonation(
  steps: readonly Step[],
  results: readonly Spec[],
  donated: readonly Spec[],
): Map<Spec, Spec> {
  const lastRead = new Map<Spec, number>();
  steps.forEach((step, at) => operandsOfStep(step).forEach((operand) => lastRead.set(shownBy(operand), at)));
  for (const result of results) lastRead.set(shownBy(result), Infinity);

  const returned = new Set(results);
  /** What each donated argument's memory holds by now. */
  const holders = [...donated];
  const inPlace = new Map<Spec, Spec>();
  steps.forEach((step, at) => {
    const { root, members, space, product } = step;
    const isUpdate = root.op.kind === 'kernel' && mayOverwrite(root.op, 0);
    if (root.op.kind === 'view' || !(isUpdate || returned.has(root))) return;
    const reads = [...members].flatMap((member) => (member as Node).inputs);
    /** Whether each element is read only for the element that replaces it. */
    const isReplaced = (holder: Spec): boolean =>
      isUpdate
        ? reads[0] === holder && !reads.slice(1).some((read) => shownBy(read) === holder)
        : root.op.kind === 'map' &&
          !space &&
          !product &&
          reads.every((read) => read === holder || shownBy(read) !== holder);
    const isFree = (holder: Spec): boolean =>
      lastRead.get(holder) === at ? isReplaced(holder) : returned.has(root) && (lastRead.get(holder) ?? -1) < at;
    for (const output of step.outputs) {
      const isAlike = ({ format, shape }: Spec): boolean => format === output.format && sameShape(shape, output.shape);
      const alike = [...holders.keys()].filter((place) => isAlike(holders[place]));
      // State that comes back in the order that it went in keeps its places.
      const own = isUpdate ? holders.indexOf(reads[0]) : alike[results.filter(isAlike).indexOf(output)];
      const place = [own, ...alike].find((each) => each >= 0 && isFree(holders[each]));
      if (place === undefined) continue;
      inPlace.set(output, holders[place]);
      holders[place] = output;
    }
  });
  return inPlace;
}

/** Two SharedArrayBuffer objects can be the same memory. */
const memoryOf = ({ storage: { buffer } }: View): unknown => (isShared(buffer) ? 'shared' : buffer);

function byMemory(views: readonly View[]): Map<unknown, View[]> {
  const groups = new Map<unknown, View[]>();
  for (const view of views) {
    const key = memoryOf(view);
    if (groups.has(key)) groups.get(key)!.push(view);
    else groups.set(key, [view]);
  }
  return groups;
}

function isWhole(view: View): boolean {
  return isContiguous(view) && !view.counts && (product(view.shape) * view.format.storageBits) % 8 === 0;
}

/** Gives the test of whether each donated input has its elements side by side, in bytes that nothing else of a call shares. */
export function donationTest(
  captured: readonly View[],
  donated: readonly number[],
): (inputs: readonly View[]) => boolean {
  const others = byMemory(captured);
  return (inputs) => {
    const own = byMemory(inputs);
    return donated.every((at) => {
      const [view, key] = [inputs[at], memoryOf(inputs[at])];
      const group = own.get(key)!;
      if (group.length === 1 && !others.has(key)) return isWhole(view);
      const rest = [...group.toSpliced(group.indexOf(view), 1), ...(others.get(key) ?? [])];
      return isWhole(view) && !rest.some((other) => mayOverlap(view, other));
    });
  };
}
